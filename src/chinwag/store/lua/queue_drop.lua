-- uses wake
-- Drops what a person has waiting in an inbox, commands aside. What is running is stopped, and barred from the log.
local conversation, platform, person = unpack(ARGV)
local items, running = redis.call('HGETALL', P .. 'items:' .. conversation), {}
for _, key in ipairs(running_keys(conversation)) do running[key] = true end
local stopped = false
for i = 1, #items, 2 do
  local key, item = items[i], cjson.decode(items[i + 1])
  if item.address.person == person and item.address.place.platform == platform and item.kind ~= 'command' then
    if item.kind == 'message' then redis.call('SET', P .. 'deleted:' .. key, '', 'EX', 2 * 86400) end
    if running[key] then stopped = true elseif item.kind ~= 'deletion' then remove(conversation, key) end
  end
end
if stopped then stop(conversation) end
return stopped and redis.call('HGET', P .. 'job:' .. conversation, 'turn')
