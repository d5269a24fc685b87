-- uses wake
-- Ends a turn. A conversation with more work goes to the back of the queue.
local stream, conversation, token, keep_seconds = P .. ARGV[1], unpack(ARGV, 2)
local job = P .. 'job:' .. conversation
if redis.call('HGET', job, 'fence') ~= token then return 0 end
local entry = redis.call('HGET', job, 'entry')
redis.call('XACK', stream, 'workers', entry)
redis.call('XDEL', stream, entry)
for _, key in ipairs(running_keys(conversation)) do remove(conversation, key) end

-- Ledgers stay a while, for repaints and approval cards. The conversation lists them so that erasure finds them.
local replies = P .. 'replies:' .. conversation
for _, field in ipairs(redis.call('HKEYS', job)) do
  if string.sub(field, 1, 6) == 'reply:' then
    redis.call('EXPIRE', P .. field, keep_seconds)
    redis.call('ZREMRANGEBYSCORE', replies, 0, now() - keep_seconds)
    redis.call('ZADD', replies, now(), field)
    redis.call('EXPIRE', replies, keep_seconds)
  end
end
redis.call('DEL', job)
wake(conversation)
return 1
