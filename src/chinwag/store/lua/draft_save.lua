-- uses fence
local conversation, token, id, draft, ended = unpack(ARGV)
check_fence(conversation, token)
local key = P .. 'session:' .. id .. ':draft'
if ended == '1' then redis.call('DEL', key) else redis.call('SET', key, draft, 'EX', 300) end
return redis.call('PUBLISH', key, draft)
