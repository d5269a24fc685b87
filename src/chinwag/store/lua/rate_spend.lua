-- For each request in turn, take one call from each of its limits, or from none. Gives for each the milliseconds to
-- wait, and the limit that is short, if one is.
-- A request's `purpose` is spend, reserve, spare or redeem. Run twice, it spends twice, which errs on the safe side.
-- rate-claims:NAME holds the replies that will need one more call of a limit, each with the time at which it lapses.
-- uses rate_limit
local CLAIM_SECONDS = 120
local SPREAD_SECONDS = 7 -- drafts may use up what a bucket has saved over about the length of a reply
local HEADROOM = {bucket = 0.05, sliding = 0.1, resetting = 0.1} -- the share of a limit that drafts leave alone

local request, claims_key
local claims -- this reply's included

local function wait(seconds, limit)
  return {math.ceil(seconds * 1000), limit and limit.name or ''}
end

-- The calls that a draft must leave for first posts and final edits.
local function kept(limit)
  local headroom = limit.size * HEADROOM[limit.kind]
  if limit.kind == 'bucket' then
    -- Never all of it, or a full bucket's refill would go to waste.
    return math.min(headroom + (limit.name == request.final.name and claims or 0), limit.size * 0.9)
  end
  local resets_soon = limit.kind == 'resetting' and limit.at + limit.span - now < 1.25 / limit.rate
  return resets_soon and 0 or math.ceil(headroom)
end

-- The time between one reply's drafts when all that run share the limit equally.
local function pace(limit)
  if limit.kind == 'bucket' then
    return claims / (limit.rate + math.max(0, limit.size - limit.used - kept(limit)) / SPREAD_SECONDS)
  end
  return claims * limit.seconds / math.max(1, limit.size - (limit.kind == 'sliding' and kept(limit) or 0))
end

local function claim()
  redis.call('ZADD', claims_key, now + CLAIM_SECONDS, request.reply)
  expire(claims_key, CLAIM_SECONDS)
end

local function answer()
  for _, limit in ipairs(request.limits) do read(limit) end

  if request.purpose == 'spare' then
    claim()
    claims = redis.call('ZCOUNT', claims_key, now, '+inf')
    local early = pace(request.limits[1]) - request.waited
    if early > 0 then return wait(early) end
  elseif request.purpose == 'reserve' then
    redis.call('ZREMRANGEBYSCORE', claims_key, '-inf', now)
    claims = redis.call('ZCARD', claims_key) + (redis.call('ZSCORE', claims_key, request.reply) and 0 or 1)
    local final = read(request.final)
    local room = final.size - (final.kind == 'bucket' and final.used or 0)
    if claims > room or final.paused > now or (request.within and pace(final) > request.within) then return wait(1) end
  end

  for _, limit in ipairs(request.limits) do
    local seconds = wait_for(limit, 1 + (request.purpose == 'spare' and kept(limit) or 0))
    if seconds > 0 then return wait(seconds, limit) end
  end
  for _, limit in ipairs(request.limits) do take(limit) end
  if request.purpose == 'reserve' then claim() end
  if request.purpose == 'redeem' then redis.call('ZREM', claims_key, request.reply) end
  return wait(0)
end

local answers = {}
for i, text in ipairs(ARGV) do
  request = cjson.decode(text)
  claims_key = request.final and P .. 'rate-claims:' .. request.final.name
  answers[i] = answer()
end
return answers
