-- uses wake
-- Moves timed items that are due into their inboxes, and forgets workers that are gone.
-- Gives the first item of each conversation, on the platforms named, that has just waited `long` seconds for a worker.
local long = ARGV[1]
for _, name in ipairs(redis.call('ZRANGEBYSCORE', P .. 'timers', 0, now(), 'LIMIT', 0, 500)) do
  local timer = cjson.decode(redis.call('HGET', P .. 'timer-items', name))
  put(timer[1], timer[2], timer[3], '')
  redis.call('ZREM', P .. 'timers', name)
  redis.call('HDEL', P .. 'timer-items', name)
end

local served = {}
for i = 2, #ARGV do
  served[ARGV[i]] = true
  for _, stream in ipairs({P .. 'ready:' .. ARGV[i], P .. 'urgent:' .. ARGV[i]}) do
    for _, worker in ipairs(redis.call('XINFO', 'CONSUMERS', stream, 'workers')) do
      if worker[4] == 0 and worker[6] > 60000 then redis.call('XGROUP', 'DELCONSUMER', stream, 'workers', worker[2]) end
    end
  end
end

local late = {}
for _, conversation in ipairs(redis.call('ZRANGEBYSCORE', P .. 'waiting', now() - long - 10, now() - long)) do
  local first = served[string.match(conversation, '^[^:]*')] and redis.call('ZRANGE', P .. 'inbox:' .. conversation, 0, 0)[1]
  if first and redis.call('HSETNX', P .. 'job:' .. conversation, 'told', 1) == 1 then
    table.insert(late, redis.call('HGET', P .. 'items:' .. conversation, first))
  end
end
return late
