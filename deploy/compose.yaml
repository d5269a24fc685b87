# From the repository's root, with the tokens in .env: docker compose -f deploy/compose.yaml up -d
name: chinwag

services:
  chinwag:
    build: {context: .., dockerfile: deploy/Dockerfile}
    env_file: ../.env
    environment:
      REDIS_URL: redis://valkey:6379
    # volumes: [../config.yaml:/etc/chinwag/config.yaml:ro]
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:9464:9464"]
    depends_on:
      valkey: {condition: service_healthy}
    restart: unless-stopped
    stop_grace_period: 30s
    init: true
    mem_limit: 1g
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  valkey:
    image: valkey/valkey:9-alpine
    command: [valkey-server, --appendonly, "yes", --maxmemory-policy, noeviction]
    volumes: [data:/data]
    restart: unless-stopped
    healthcheck:
      test: [CMD-SHELL, valkey-cli ping | grep -q PONG]
      interval: 2s
      start_period: 60s

volumes:
  data:
