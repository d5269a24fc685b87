-- Deletes a session and its place in every index.
local id = ARGV[1]
local head = P .. 'session:' .. id
for _, saved in ipairs(redis.call('LRANGE', head .. ':log', 0, -1)) do
  local entry = cjson.decode(saved)
  if entry.speaker then redis.call('SREM', P .. 'sessions-of:' .. entry.speaker.id, id) end
  if entry.platform_id then redis.call('SREM', P .. 'sessions-of:' .. entry.platform_id, id) end
end
redis.call('ZREM', P .. 'sessions', id)
redis.call('UNLINK', head, head .. ':log', head .. ':ids', head .. ':usage', head .. ':draft')
