-- uses fence
-- Appends entries and figures, each once. Gives the revision and the refused ids, or nothing if the session was erased.
local conversation, token, id, agent, started, revision, now, tallies = unpack(ARGV, 1, 8)
check_fence(conversation, token)
local head = P .. 'session:' .. id
local log, ids = head .. ':log', head .. ':ids'
local stored = redis.call('HGET', head, 'revision')
if not stored then
  if revision ~= '0' then return false end
  redis.call('HSET', head, 'agent', agent, 'started_at', started, 'revision', 1, 'conversation', conversation)
end
if revision == '0' then revision = '1' end
local changed = stored and stored ~= revision

local refused = {}
for i = 9, #ARGV, 5 do
  local entry_id, entry, covers, speaker, platform_id = unpack(ARGV, i, i + 4)
  local position = redis.call('HGET', ids, entry_id)
  if position then
    if redis.call('LINDEX', log, position) ~= entry then table.insert(refused, entry_id) end
  elseif (covers ~= '' and changed) or (platform_id ~= '' and redis.call('EXISTS', P .. 'deleted:' .. platform_id) == 1) then
    table.insert(refused, entry_id)
  else
    redis.call('HSET', ids, entry_id, redis.call('RPUSH', log, entry) - 1)
    if covers ~= '' then redis.call('HSET', head, 'uncovered', redis.call('HGET', ids, covers) + 1) end
    if speaker ~= '' then redis.call('SADD', P .. 'sessions-of:' .. speaker, id) end
    if platform_id ~= '' then redis.call('SADD', P .. 'sessions-of:' .. platform_id, id) end
  end
end
for tally_id, figures in pairs(cjson.decode(tallies)) do
  if redis.call('HSETNX', ids, tally_id, '') == 1 then
    for name, amount in pairs(figures) do redis.call('HINCRBYFLOAT', head .. ':usage', name, amount) end
  end
end
redis.call('ZADD', P .. 'sessions', now, id)
return {revision, refused}
