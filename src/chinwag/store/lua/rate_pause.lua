-- Hold a limit's callers back after a 429, and trust its size less for a while.
-- uses rate_limit
local SHRINK, SMALLEST, SHRUNK_SECONDS = 0.7, 0.1, 300
local limit, seconds = read(cjson.decode(ARGV[1])), tonumber(ARGV[2])

-- Calls that were in flight together are refused together, and count as one refusal.
local share = limit.paused > now and limit.share or math.max(SMALLEST, limit.share * SHRINK)
local paused = math.max(limit.paused, now + seconds)
redis.call('HSET', limit.key, 'paused', paused, 'share', share, 'shrunk', paused + SHRUNK_SECONDS)
read(limit)
if limit.kind == 'bucket' then limit.used, limit.at = limit.size - 1, paused end
save(limit)
