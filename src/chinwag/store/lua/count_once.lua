-- Adds amounts to the fields of hashes that expire, once for each id.
local function count_once(id, additions)
  if not redis.call('SET', P .. 'counted:' .. id, '', 'NX', 'EX', 300) then return end
  for _, each in ipairs(cjson.decode(additions)) do
    for field, amount in pairs(each.amounts) do redis.call('HINCRBYFLOAT', P .. each.key, field, amount) end
    redis.call('EXPIRE', P .. each.key, each.seconds)
  end
end
