-- Gives up unfinished turns through no fault of theirs. Their entries look long abandoned, so they are taken at once.
for i = 2, #ARGV, 3 do
  local stream, conversation, token = unpack(ARGV, i, i + 2)
  local job = P .. 'job:' .. conversation
  redis.call('HDEL', job, 'attempt:' .. token)
  local held = redis.call('HMGET', job, 'fence', 'entry')
  if held[2] and (held[1] or token) == token then -- a failover may have forgotten the fence
    redis.call('XCLAIM', P .. stream, 'workers', ARGV[1], 0, held[2], 'IDLE', 3600000, 'JUSTID')
  end
end
