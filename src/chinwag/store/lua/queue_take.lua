-- uses wake
-- Makes a worker the owner of the conversation whose stream entry it holds, and pins the items of one turn.
local stream, entry, conversation, worker, token, suspect_at = P .. ARGV[1], unpack(ARGV, 2)
local job, items = P .. 'job:' .. conversation, P .. 'items:' .. conversation
if #redis.call('XPENDING', stream, 'workers', entry, entry, 1, worker) == 0 then return false end
local was = redis.call('HMGET', job, 'entry', 'fence', 'person', 'channel')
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
  redis.call('HSET', job, 'items', cjson.encode(keys), 'turn', turn, 'asker', first and first.address.person or '')
  if redis.call('ZREM', P .. 'waiting', conversation) == 1 then
    leave_lane(was[3])
    leave_lane(was[4])
  end
elseif was[2] ~= token then
  redis.call('HSET', job, 'inherited', 1)
end
redis.call('HSET', job, 'fence', token)
local state = redis.call('HMGET', job, 'turn', 'inherited', 'stop')

-- Each attempt leaves a mark, which its worker takes back if it lives to release the turn. The rest were deaths.
local deaths, mark = 0, 'attempt:' .. token
for _, field in ipairs(redis.call('HKEYS', job)) do
  if string.sub(field, 1, 8) == 'attempt:' and field ~= mark then deaths = deaths + 1 end
end
-- A suspect sets its own mark, once it is its turn to run alone.
if deaths < tonumber(suspect_at) then redis.call('HSET', job, mark, 1) end

local pinned, edits = {}, {}
for _, key in ipairs(running_keys(conversation)) do table.insert(pinned, redis.call('HGET', items, key)) end
for _, each in ipairs(waiting) do
  if string.find(each[2], '"kind":"edit"', 1, true) then table.insert(edits, each[2]) end
end
return {
  state[1], deaths, state[2] or '', state[3] or '', pinned, edits,
  redis.call('GET', P .. 'conversation:' .. string.match(conversation, '^[^#]*')) or '',
  redis.call('GET', P .. 'reply:' .. state[1]) or '',
}
