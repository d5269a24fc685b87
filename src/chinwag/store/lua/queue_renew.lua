-- Renews a worker's leases. Gives, for each, 'held', 'stopped' or 'lost'.
local outcomes = {}
for i = 2, #ARGV, 3 do
  local stream, conversation, token = unpack(ARGV, i, i + 2)
  local job = redis.call('HMGET', P .. 'job:' .. conversation, 'fence', 'entry', 'stop')
  local held = job[1] == token and #redis.call('XCLAIM', P .. stream, 'workers', ARGV[1], 0, job[2], 'JUSTID') == 1
  table.insert(outcomes, not held and 'lost' or job[3] and 'stopped' or 'held')
end
return outcomes
