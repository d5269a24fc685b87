-- uses wake
-- Makes a worker the owner of the conversation whose stream entry it holds, and pins the items of one turn.
local stream, entry, conversation, worker, token, suspect_at = P .. ARGV[1], unpack(ARGV, 2)
local job, items = P .. 'job:' .. conversation, P .. 'items:' .. conversation
if #redis.call('XPENDING', stream, 'workers', entry, entry, 1, worker) == 0 then return false end
local was = redis.call('HMGET', job, 'entry', 'fence', 'running', 'person', 'channel')
if was[1] ~= entry then
  redis.call('XACK', stream, 'workers', entry)
  redis.call('XDEL', stream, entry)
  return false
end

local waiting = {}
for _, key in ipairs(redis.call('ZRANGE', P .. 'inbox:' .. conversation, 0, 49)) do
  table.insert(waiting, {key, redis.call('HGET', items, key)})
end
if not was[2] then
  local keys, first = {}, nil
  for _, each in ipairs(waiting) do
    local item = cjson.decode(each[2])
    first = first or item
    local piled = item.kind == 'message' and first.kind == 'message' and item.address.person == first.address.person
    if item ~= first and not piled then break end
    table.insert(keys, each[1])
  end
  local turn = string.sub(redis.sha1hex(conversation .. (keys[1] or entry)), 1, 16)
  redis.call('HSET', job, 'items', cjson.encode(keys), 'turn', turn, 'deaths', 0, 'asker', first and first.address.person or '')
  if redis.call('ZREM', P .. 'waiting', conversation) == 1 then
    leave_lane(was[4])
    leave_lane(was[5])
  end
elseif was[2] ~= token then
  redis.call('HINCRBY', job, 'deaths', was[3] and 1 or 0)
  redis.call('HSET', job, 'inherited', 1)
end
redis.call('HSET', job, 'fence', token)
local state = redis.call('HMGET', job, 'turn', 'deaths', 'inherited', 'stop')
-- A suspect is blamed for a further death only once it has had its turn to run alone.
if tonumber(state[2]) < tonumber(suspect_at) then redis.call('HSET', job, 'running', 1) else redis.call('HDEL', job, 'running') end

local pinned, edits = {}, {}
for _, key in ipairs(running_keys(conversation)) do table.insert(pinned, redis.call('HGET', items, key)) end
for _, each in ipairs(waiting) do
  if string.find(each[2], '"kind":"edit"', 1, true) then table.insert(edits, each[2]) end
end
return {
  state[1], state[2], state[3] or '', state[4] or '', pinned, edits,
  redis.call('GET', P .. 'conversation:' .. string.match(conversation, '^[^#]*')) or '',
  redis.call('GET', P .. 'reply:' .. state[1]) or '',
}
