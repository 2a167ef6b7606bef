# The game on one machine, with PostgreSQL and mutual TLS. Every container can read every key, and anyone who
# reaches the port can play as a guest. worldmesh's own compose file keeps the keys apart, and adds monitoring.
# README.md says how to start it.

x-program: &program
  image: ${WORLDMESH_IMAGE:-my-game:local}
  # `keys` builds it, once for all.
  pull_policy: never
  read_only: true
  cap_drop: [ALL]
  environment:
    WORLDMESH_ORCHESTRATOR: https://orchestrator:7000
    WORLDMESH_STORE: postgres://worldmesh@postgres:5432/worldmesh?password_file=/keys/all/store-password
    WORLDMESH_CERT: /keys/all/cert.pem
    WORLDMESH_KEY: /keys/all/key.pem
    WORLDMESH_CA: /keys/all/ca.pem
  volumes: ["keys:/keys/all:ro"]

x-server: &server
  <<: *program
  restart: unless-stopped
  # Longer than a drain, and the last commit after it.
  stop_grace_period: 30s

services:
  keys:
    <<: *program
    build:
      context: .
      args:
        RUST_IMAGE: ${WORLDMESH_RUST_IMAGE:-rust:1.95.0-slim-bookworm}
        BASE_IMAGE: ${WORLDMESH_BASE_IMAGE:-debian:12.13-slim}@ARGUMENTS@
    command: [keys, /keys/all]
    network_mode: none
    volumes: ["keys:/keys/all"]

  postgres:
    image: ${WORLDMESH_POSTGRES_IMAGE:-postgres:17.10-bookworm}
    restart: unless-stopped
    depends_on:
      keys: { condition: service_completed_successfully }
    environment:
      POSTGRES_USER: worldmesh
      POSTGRES_DB: worldmesh
      POSTGRES_PASSWORD_FILE: /keys/all/store-password
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=worldmesh]
      interval: 3s
      start_period: 60s
    volumes: ["world:/var/lib/postgresql/data", "keys:/keys/all:ro"]

  orchestrator:
    <<: *server
    command: [orchestrator, --listen=0.0.0.0:7000]
    depends_on:
      postgres: { condition: service_healthy }

  zone:
    <<: *server
    command: [zone, --listen=0.0.0.0:7000, --drain-seconds=20]
    deploy:
      replicas: 3
    # So that `down` stops the zones first, while they can still save.
    depends_on: [orchestrator]

  gateway:
    <<: *server
    command: [gateway, --listen=0.0.0.0:7777, --allow-guests, --show-zones]
    depends_on: [orchestrator]
    ports:
      - 127.0.0.1:${WORLDMESH_GAME_PORT:-7777}:7777/tcp
      - 127.0.0.1:${WORLDMESH_GAME_PORT:-7777}:7777/udp

  # Any other command, with the cluster's addresses and keys: status, audit, drain and so on.
  admin:
    <<: *program
    profiles: [admin]
    command: [status]@SERVICE@

volumes:
  keys:
  world:
