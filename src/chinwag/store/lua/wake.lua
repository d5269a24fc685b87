-- A conversation with work has one entry on a stream of its platform, which only workers with that platform's token
-- read. So that nobody starves the rest, a person or a channel (a lane) has only a few entries waiting there. Its other
-- conversations are parked, and join at the back as those are taken.
local LANE_WIDTH = 4

local function now()
  local time = redis.call('TIME')
  return time[1] + time[2] / 1e6
end

local function enter(line, conversation)
  local stream = P .. line .. ':' .. string.match(conversation, '^#?([^:]*)')
  redis.call('HSET', P .. 'job:' .. conversation, 'entry', redis.call('XADD', stream, '*', 'conversation', conversation))
end

local function offer(conversation)
  local lanes = redis.call('HMGET', P .. 'job:' .. conversation, 'person', 'channel')
  for _, lane in ipairs(lanes) do
    if tonumber(redis.call('HGET', P .. 'lanes', lane) or 0) >= LANE_WIDTH then
      return redis.call('RPUSH', P .. 'lane:' .. lane, conversation)
    end
  end
  for _, lane in ipairs(lanes) do redis.call('HINCRBY', P .. 'lanes', lane, 1) end
  enter('ready', conversation)
end

local function leave_lane(lane)
  if redis.call('HINCRBY', P .. 'lanes', lane, -1) <= 0 then redis.call('HDEL', P .. 'lanes', lane) end
  while tonumber(redis.call('HGET', P .. 'lanes', lane) or 0) < LANE_WIDTH do
    local parked = redis.call('LPOP', P .. 'lane:' .. lane)
    if not parked then return end
    offer(parked)
  end
end

local function wake(conversation)
  local job = P .. 'job:' .. conversation
  local first = redis.call('ZRANGE', P .. 'inbox:' .. conversation, 0, 0)[1]
  if not first or redis.call('EXISTS', job) == 1 then return end
  if string.find(conversation, '#', 1, true) then return enter('urgent', conversation) end
  local address = cjson.decode(redis.call('HGET', P .. 'items:' .. conversation, first)).address
  redis.call('HSET', job, 'person', address.person, 'channel', 'in:' .. address.place.channel)
  redis.call('ZADD', P .. 'waiting', now(), conversation)
  offer(conversation)
end

-- `order` is a platform's timestamp, or '' to follow whatever is there, since our clock is not the platform's.
local function put(conversation, key, item, order)
  if not redis.call('SET', P .. 'seen:' .. key, conversation, 'NX', 'EX', 2 * 86400) then return 0 end
  local inbox = P .. 'inbox:' .. conversation
  if order == '' then
    order = string.format('%.6f', (redis.call('ZRANGE', inbox, -1, -1, 'WITHSCORES')[2] or 1) + 2e-6)
  end
  redis.call('ZADD', inbox, order, key)
  redis.call('HSET', P .. 'items:' .. conversation, key, item)
  wake(conversation)
  return 1
end

local function remove(conversation, key)
  redis.call('ZREM', P .. 'inbox:' .. conversation, key)
  redis.call('HDEL', P .. 'items:' .. conversation, key)
end

local function running_keys(conversation)
  return cjson.decode(redis.call('HGET', P .. 'job:' .. conversation, 'items') or '[]')
end

local function remove_unless_running(conversation, key)
  for _, running in ipairs(running_keys(conversation)) do
    if running == key then return end
  end
  remove(conversation, key)
end

local function stop(conversation)
  redis.call('HSET', P .. 'job:' .. conversation, 'stop', 1)
  redis.call('PUBLISH', P .. 'stops', redis.call('HGET', P .. 'job:' .. conversation, 'turn'))
end
