-- uses reservations
-- Reserves a call's estimate and gives 0, or gives the number of a cap that is spent, or -1 while reservations fill one.
-- What a dead worker reserved is released by the next call in its conversation, or else at its deadline.
local conversation, call, caps, seconds = unpack(ARGV)
local now = redis.call('TIME')[1]
release(conversation)
for _, overdue in ipairs(redis.call('ZRANGEBYSCORE', deadlines, 0, now)) do release(overdue) end

local verdict = 0
for number, cap in ipairs(cjson.decode(caps)) do
  local spent = tonumber(redis.call('HGET', P .. 'spent:' .. cap.period, cap.account) or 0)
  if spent >= cap.amount then return number end
  if spent + tonumber(redis.call('HGET', reserved, cap.account) or 0) >= cap.amount then verdict = -1 end
end
if verdict == 0 then
  for account, amount in pairs(cjson.decode(call).amounts) do redis.call('HINCRBYFLOAT', reserved, account, amount) end
  redis.call('HSET', reserved, 'call:' .. conversation, call)
  redis.call('ZADD', deadlines, now + seconds, conversation)
  redis.call('EXPIRE', reserved, seconds + 86400)
  redis.call('EXPIRE', deadlines, seconds + 86400)
end
return verdict
