-- One rate limit, by Redis's clock. Times are in seconds.
-- rate:NAME is a hash of `used` (as of `at`), `paused` (until when) and `share` (of its size, until `shrunk`).
-- rate-calls:NAME holds the times of a sliding window's calls.
local clock = redis.call('TIME')
local now = clock[1] + clock[2] / 1e6

local function expire(key, seconds)
  redis.call('PEXPIRE', key, math.ceil(seconds * 1000) + 1000)
end

local function read(limit)
  limit.key, limit.log = P .. 'rate:' .. limit.name, P .. 'rate-calls:' .. limit.name
  local saved = redis.call('HMGET', limit.key, 'used', 'at', 'paused', 'share', 'shrunk')
  limit.used, limit.at = tonumber(saved[1]) or 0, tonumber(saved[2]) or now
  limit.paused, limit.shrunk = tonumber(saved[3]) or 0, tonumber(saved[5]) or 0
  limit.share = limit.shrunk > now and tonumber(saved[4]) or 1
  limit.rate = limit.calls / limit.seconds
  -- The platform counts a call a little later than we do, and not always by as much.
  limit.margin = math.min(0.15, limit.seconds * 0.13)
  limit.span = limit.seconds + limit.margin
  limit.size = math.max(1, math.floor(limit.calls * limit.share))
  if limit.kind == 'bucket' then
    limit.size = math.max(1, limit.burst * limit.share - limit.margin * limit.rate)
    limit.used = math.max(0, limit.used - math.max(0, now - limit.at) * limit.rate)
    limit.at = math.max(now, limit.at)
  elseif limit.kind == 'sliding' then
    redis.call('ZREMRANGEBYSCORE', limit.log, '-inf', now - limit.span)
    limit.used = redis.call('ZCARD', limit.log)
  elseif limit.used == 0 or now >= limit.at + limit.span then
    limit.used, limit.at = 0, now
  end
  return limit
end

-- How long until there is room for `calls`.
local function wait_for(limit, calls)
  local short, ready = limit.used + math.min(calls, limit.size) - limit.size, now
  if limit.kind == 'resetting' then
    -- A call close to the reset could be counted in either window.
    if short > 0 or now > limit.at + limit.seconds - limit.margin then ready = limit.at + limit.span end
  elseif short > 0 and limit.kind == 'bucket' then
    ready = limit.at + short / limit.rate
  elseif short > 0 then
    local nth = math.ceil(short) - 1
    ready = redis.call('ZRANGE', limit.log, nth, nth, 'WITHSCORES')[2] + limit.span
  end
  return math.max(ready, limit.paused) - now
end

local function save(limit)
  redis.call('HSET', limit.key, 'used', limit.used, 'at', limit.at)
  expire(limit.key, math.max(limit.span, limit.used / limit.rate, limit.shrunk - now))
end

local function take(limit)
  limit.used = limit.used + 1
  if limit.kind ~= 'sliding' then return save(limit) end
  redis.call('ZADD', limit.log, now, clock[1] .. '.' .. clock[2] .. ':' .. limit.used)
  expire(limit.log, limit.span)
end
