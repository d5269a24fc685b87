-- Makes a leaving worker's entries look long abandoned, so that another takes them at once and blames no turn.
for _, stream in ipairs({P .. 'ready', P .. 'urgent'}) do
  for _, pending in ipairs(redis.call('XPENDING', stream, 'workers', '-', '+', 100000, ARGV[1])) do
    for _, entry in ipairs(redis.call('XCLAIM', stream, 'workers', ARGV[1], 0, pending[1], 'IDLE', 3600000)) do
      redis.call('HDEL', P .. 'job:' .. entry[2][2], 'running')
    end
  end
end
