-- Sets the timer of this name, or with no item cancels it.
local name, due, item = unpack(ARGV)
if item then
  redis.call('HSET', P .. 'timer-items', name, item)
  redis.call('ZADD', P .. 'timers', due, name)
else
  redis.call('ZREM', P .. 'timers', name)
  redis.call('HDEL', P .. 'timer-items', name)
end
