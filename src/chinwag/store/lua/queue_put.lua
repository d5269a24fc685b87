-- uses wake
-- Queues an item once. If `joined` names a conversation, the item is chatter unless we are in that one.
local conversation, key, item, order, joined = unpack(ARGV)
if joined ~= '' and redis.call('EXISTS', P .. 'conversation:' .. joined, P .. 'job:' .. joined) == 0 then return 0 end
return put(conversation, key, item, order)
