-- uses wake
local conversation, turn = unpack(ARGV)
if redis.call('HGET', P .. 'job:' .. conversation, 'turn') == turn then stop(conversation) end
