-- uses count_once
count_once(ARGV[1], ARGV[2])
