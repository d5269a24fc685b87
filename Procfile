web: exec chinwag serve --require-redis
