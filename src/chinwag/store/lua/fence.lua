-- Refuses a worker that no longer owns the conversation. An empty token is a writer outside the queue.
local function check_fence(conversation, token)
  if token ~= '' and redis.call('HGET', P .. 'job:' .. conversation, 'fence') ~= token then
    error({err = 'FENCED'})
  end
end
