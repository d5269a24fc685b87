-- uses reservations
-- uses count_once
-- Swaps a call's reservation for what it used. Gives the numbers of the caps of which `reader` is now to be warned.
local conversation, id, additions, caps, reader, warn_at = unpack(ARGV)
local held = redis.call('HGET', reserved, 'call:' .. conversation)
if held and cjson.decode(held).id == id then release(conversation) end
count_once(id, additions)

local near = {}
for number, cap in ipairs(reader ~= '' and cjson.decode(caps) or {}) do
  local key = P .. 'spent:' .. cap.period
  local is_near = tonumber(redis.call('HGET', key, cap.account) or -1) >= cap.amount * warn_at
  if is_near and redis.call('HSETNX', key, 'warned:' .. reader .. ':' .. cap.account, 1) == 1 then
    table.insert(near, number)
  end
end
return near
