-- Replaces a conversation's state for someone who does not own it, and gives 1, unless it has changed since it was read.
-- Deletes the ledgers of its replies, but for those named.
local conversation, was, state, seconds, spared = unpack(ARGV)
local key, replies = P .. 'conversation:' .. conversation, P .. 'replies:' .. conversation
if redis.call('GET', key) ~= was then return 0 end
redis.call('SET', key, state)
if seconds ~= '0' then redis.call('EXPIRE', key, seconds) end
spared = cjson.decode(spared)
for _, ledger in ipairs(redis.call('ZRANGE', replies, 0, -1)) do
  if not spared[ledger] then
    redis.call('DEL', P .. ledger)
    redis.call('ZREM', replies, ledger)
  end
end
return 1
