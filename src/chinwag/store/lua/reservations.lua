-- What running model calls may yet spend. `reserved` holds a sum for each account, and each conversation's one call.
local reserved, deadlines = P .. 'reserved', P .. 'reserved-until'

local function release(conversation)
  local held = redis.call('HGET', reserved, 'call:' .. conversation)
  for account, amount in pairs(held and cjson.decode(held).amounts or {}) do
    local left = tonumber(redis.call('HINCRBYFLOAT', reserved, account, -amount))
    if left < 1e-9 then redis.call('HDEL', reserved, account) end
  end
  redis.call('HDEL', reserved, 'call:' .. conversation)
  redis.call('ZREM', deadlines, conversation)
end
