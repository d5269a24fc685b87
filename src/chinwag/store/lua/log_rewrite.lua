-- Replaces entries, and gives 1, unless the log has changed since it was read. `stale` names indexes to leave.
local id, revision, length, uncovered, stale = unpack(ARGV, 1, 5)
local head = P .. 'session:' .. id
if redis.call('HGET', head, 'revision') ~= revision or redis.call('LLEN', head .. ':log') ~= tonumber(length) then
  return 0
end
for i = 6, #ARGV, 2 do redis.call('LSET', head .. ':log', ARGV[i], ARGV[i + 1]) end
for _, index in ipairs(cjson.decode(stale)) do redis.call('SREM', P .. 'sessions-of:' .. index, id) end
redis.call('HSET', head, 'revision', revision + 1, 'uncovered', uncovered)
return 1
