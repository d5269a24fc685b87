-- uses fence
-- Sets a field of the running job and, given a value, the key of the same name.
local conversation, token, field, value = unpack(ARGV)
check_fence(conversation, token)
redis.call('HSET', P .. 'job:' .. conversation, field, 1)
if value then redis.call('SET', P .. field, value) end
