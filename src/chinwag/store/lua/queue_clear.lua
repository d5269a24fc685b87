-- uses wake
-- Clears the way for a waiting reset: stops the running turn and drops the questions queued before it.
local conversation, reset = unpack(ARGV)
local inbox = P .. 'inbox:' .. conversation
local rank, running = redis.call('ZRANK', inbox, reset), running_keys(conversation)
if not rank or running[1] == reset then return end
if running[1] then stop(conversation) end
for _, key in ipairs(redis.call('ZRANGE', inbox, 0, rank)) do
  if cjson.decode(redis.call('HGET', P .. 'items:' .. conversation, key)).kind == 'message' then
    remove_unless_running(conversation, key)
  end
end
