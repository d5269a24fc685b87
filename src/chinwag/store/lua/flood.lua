-- Counts items, by the time they were sent, against a person's allowance for a minute. Gives how many of them fit.
local key, allowed = P .. 'flood:' .. ARGV[1], tonumber(ARGV[2])
local fit = 0
for i = 3, #ARGV, 2 do
  local id, at = ARGV[i], ARGV[i + 1]
  if not redis.call('ZSCORE', key, id) then
    redis.call('ZREMRANGEBYSCORE', key, 0, at - 3600)
    if redis.call('ZCOUNT', key, at - 60, at) >= allowed then break end
    redis.call('ZADD', key, at, id)
    redis.call('EXPIRE', key, 3600)
  end
  fit = fit + 1
end
return fit
