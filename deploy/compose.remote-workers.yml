# Publishes Redis, for workers on other hosts:
#   docker compose -f docker-compose.yml -f deploy/compose.remote-workers.yml up --detach
services:
  redis:
    ports: ["${REDIS_ADDRESS:?set it in .env to this host's address and a port}:6379"]
