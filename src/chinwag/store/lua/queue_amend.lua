-- uses wake
-- Queues an edit or a deletion where its message went, if we have that message at all.
local target, key, item, deleted = unpack(ARGV)
local conversation = redis.call('GET', P .. 'seen:' .. target) or ''
if deleted == '1' then
  redis.call('SET', P .. 'seen:' .. target, '', 'NX', 'EX', 2 * 86400) -- a late retry must not bring it back
  redis.call('SET', P .. 'deleted:' .. target, '', 'EX', 2 * 86400) -- nor a worker that has already read it
  local running = running_keys(conversation)
  if #running == 1 and running[1] == target then stop(conversation) end
  remove_unless_running(conversation, target)
end
if conversation == '' then
  if redis.call('EXISTS', P .. 'sessions-of:' .. target) == 0 then return 0 end
  conversation = '#' .. key
end
return put(conversation, key, item, deleted == '1' and 0 or '')
