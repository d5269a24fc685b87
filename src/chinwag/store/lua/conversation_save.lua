-- uses fence
-- Saves a conversation's state, and lists it as recent in each further key for as many seconds as follow that key.
local conversation, token, state, now = unpack(ARGV, 1, 4)
check_fence(conversation, token)
redis.call('SET', P .. 'conversation:' .. conversation, state)
for i = 5, #ARGV, 2 do
  local recent, seconds = P .. ARGV[i], ARGV[i + 1]
  redis.call('ZADD', recent, now, conversation)
  redis.call('ZREMRANGEBYSCORE', recent, 0, now - seconds)
  redis.call('EXPIRE', recent, seconds)
end
