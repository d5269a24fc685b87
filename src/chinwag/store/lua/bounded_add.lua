-- Adds a field to a hash of at most `most` fields, unless it is there. Gives 0 if the hash is full.
local key, field, value, most = P .. ARGV[1], unpack(ARGV, 2)
if redis.call('HEXISTS', key, field) == 0 and redis.call('HLEN', key) >= tonumber(most) then return 0 end
redis.call('HSETNX', key, field, value)
return 1
