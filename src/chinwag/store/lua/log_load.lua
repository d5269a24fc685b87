-- A session's head, and the entries that its latest summary does not cover.
local key = P .. 'session:' .. ARGV[1]
local head = redis.call('HMGET', key, 'agent', 'started_at', 'revision', 'uncovered')
if not head[1] then return false end
return {head[1], head[2], head[3], '[' .. table.concat(redis.call('LRANGE', key .. ':log', head[4] or 0, -1), ',') .. ']'}
