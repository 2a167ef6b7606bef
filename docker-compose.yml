# A playable, monitored and persistent cluster on one machine. docs/operations/deploy.md has the settings, which go in .env.
#
#   docker compose up -d                   the game at http://127.0.0.1:7777, the console at :7778, Grafana at :3000
#   docker compose up -d --scale zone=6
#   docker compose run --rm admin status
#
# Nothing depends on `zone`, since a command that started its dependencies would put their number back. Nothing
# depends on `telemetry`, so the world runs without it.

x-logging: &logging
  driver: json-file
  options: { max-size: 10m, max-file: "3" }

x-program: &program
  image: ${WORLDMESH_IMAGE:-worldmesh:local}
  # `keys` builds it, once for all.
  pull_policy: never
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: *logging

x-server: &server
  <<: *program
  restart: unless-stopped
  # Longer than a drain, and the last commit after it.
  stop_grace_period: 30s
  healthcheck:
    test:
      - CMD
      - bash
      - -c
      - >-
        exec 3<>/dev/tcp/127.0.0.1/7778 && printf 'GET /readyz HTTP/1.0\r\n\r\n' >&3 &&
        read -r _ status _ <&3 && ((status == 200))
    interval: 3s
    timeout: 3s
    retries: 5
    start_period: 60s

x-member-environment: &member
  WORLDMESH_ORCHESTRATOR: https://orchestrator:7000
  WORLDMESH_CERT: /keys/cluster/cert.pem
  WORLDMESH_KEY: /keys/cluster/key.pem
  WORLDMESH_CA: /keys/cluster/ca.pem

x-store-environment: &store
  WORLDMESH_STORE: postgres://worldmesh@postgres:5432/worldmesh?password_file=/keys/store/store-password

x-game-environment: &game
  WORLDMESH_GAME: ${WORLDMESH_GAME:-}

x-monitoring-environment: &monitoring
  WORLDMESH_HTTP: 0.0.0.0:7778
  WORLDMESH_LOG_FORMAT: ${WORLDMESH_LOG_FORMAT:-plain}
  RUST_LOG: ${WORLDMESH_LOG:-info}
  # Not taken from the standard variable, whose value in a shell is seldom an address that a container can reach.
  OTEL_EXPORTER_OTLP_ENDPOINT: ${WORLDMESH_OTLP_ENDPOINT-http://telemetry:4318}
  OTEL_EXPORTER_OTLP_PROTOCOL: http/protobuf

services:
  # Makes what is missing, and copies each secret to a volume that only those who need it mount.
  keys:
    <<: *program
    build:
      context: .
      dockerfile: deploy/Dockerfile
      args:
        RUST_IMAGE: ${WORLDMESH_RUST_IMAGE:-rust:1.95.0-slim-bookworm}
        BASE_IMAGE: ${WORLDMESH_BASE_IMAGE:-debian:12.13-slim}
        PACKAGE: ${WORLDMESH_PACKAGE:-worldmesh-cli}
        BINARY: ${WORLDMESH_BINARY:-worldmesh}
        PROFILE: ${WORLDMESH_PROFILE:-release}
    entrypoint:
      - sh
      - -euc
      - |
        worldmesh keys /keys/all "$$@"
        for copy in cluster/ca.pem cluster/cert.pem cluster/key.pem console/admin-token console/api-token \
            login/token-public.pem signer/ca.pem signer/token-key.pem store/store-password; do
          cmp -s "/keys/all/$${copy#*/}" "/keys/$$copy" && continue
          # Running servers must never read half a file.
          cp "/keys/all/$${copy#*/}" "/keys/$$copy.new"
          mv "/keys/$$copy.new" "/keys/$$copy"
        done
      - keys
    network_mode: none
    volumes:
      - all-keys:/keys/all
      - cluster-keys:/keys/cluster
      - console-keys:/keys/console
      - login-keys:/keys/login
      - signer-keys:/keys/signer
      - store-keys:/keys/store

  postgres:
    image: ${WORLDMESH_POSTGRES_IMAGE:-postgres:17.10-bookworm}
    restart: unless-stopped
    stop_grace_period: 60s
    shm_size: 256m
    logging: *logging
    depends_on:
      keys: { condition: service_completed_successfully }
    environment:
      POSTGRES_USER: worldmesh
      POSTGRES_DB: worldmesh
      POSTGRES_PASSWORD_FILE: /keys/store/store-password
    healthcheck:
      # By TCP, since the server that sets up a new database answers on the Unix socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=worldmesh]
      interval: 3s
      timeout: 3s
      retries: 5
      start_period: 60s
    volumes:
      - world:/var/lib/postgresql/data
      - store-keys:/keys/store:ro

  orchestrator:
    <<: *server
    command: [orchestrator, --listen=0.0.0.0:7000, --admin-token-file=/keys/console/admin-token]
    depends_on:
      postgres: { condition: service_healthy }
    environment:
      <<: [*member, *store, *monitoring]
    ports:
      - 127.0.0.1:${WORLDMESH_CONSOLE_PORT:-7778}:7778
    volumes:
      - cluster-keys:/keys/cluster:ro
      - console-keys:/keys/console:ro
      - store-keys:/keys/store:ro

  zone:
    <<: *server
    command: [zone, --listen=0.0.0.0:7000, --drain-seconds=20]
    deploy:
      replicas: ${WORLDMESH_ZONES:-3}
    # Zones would wait by themselves. This makes `down` stop them first, while they can still save.
    depends_on: [orchestrator]
    environment:
      <<: [*member, *store, *game, *monitoring]
    volumes:
      - cluster-keys:/keys/cluster:ro
      - store-keys:/keys/store:ro

  gateway:
    <<: *server
    command: [gateway, --listen=0.0.0.0:7777, --token-key=/keys/login/token-public.pem]
    depends_on: [orchestrator]
    environment:
      <<: [*member, *monitoring]
      # Anyone who reaches the port may play, under a name of their choice. With false, a player needs a token.
      WORLDMESH_ALLOW_GUESTS: ${WORLDMESH_ALLOW_GUESTS:-true}
      WORLDMESH_SHOW_ZONES: ${WORLDMESH_SHOW_ZONES:-true}
    ports:
      - ${WORLDMESH_GAME_ADDRESS:-127.0.0.1}:${WORLDMESH_GAME_PORT:-7777}:7777/tcp
      - ${WORLDMESH_GAME_ADDRESS:-127.0.0.1}:${WORLDMESH_GAME_PORT:-7777}:7777/udp
    volumes:
      - cluster-keys:/keys/cluster:ro
      - login-keys:/keys/login:ro

  # The Collector, Prometheus, Tempo, Loki and Grafana. The image has its own health check.
  telemetry:
    image: ${WORLDMESH_TELEMETRY_IMAGE:-grafana/otel-lgtm:0.31.0}
    restart: unless-stopped
    logging: *logging
    environment:
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /worldmesh/dashboards/overview.json
      # The image would take every visitor for an administrator. Here they may look and explore, and save nothing.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_USERS_VIEWERS_CAN_EDIT: "true"
      # Nobody can log in, since the user `admin` has a password that everybody knows.
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      # A web page could otherwise point a name of its own at this port, and read from it.
      GF_SERVER_DOMAIN: ${WORLDMESH_GRAFANA_HOST:-127.0.0.1}
      GF_SERVER_ENFORCE_DOMAIN: "true"
      GF_SERVER_ROOT_URL: http://${WORLDMESH_GRAFANA_HOST:-127.0.0.1}:${WORLDMESH_GRAFANA_PORT:-3000}/
    ports:
      - 127.0.0.1:${WORLDMESH_GRAFANA_PORT:-3000}:3000
    volumes:
      - telemetry:/data
      - ./deploy/grafana/dashboards:/worldmesh/dashboards:ro
      - ./deploy/grafana/dashboards.yml:/otel-lgtm/grafana/conf/provisioning/dashboards/worldmesh.yaml:ro
      - ./deploy/prometheus/alerts.yml:/worldmesh/alerts.yml:ro
      - ./deploy/prometheus/otel-lgtm.yml:/otel-lgtm/prometheus.yaml:ro

  bots:
    <<: *program
    profiles: [bots]
    entrypoint: [worldmesh, bots]
    environment:
      <<: *game
      WORLDMESH_GATEWAY: gateway:7777
      WORLDMESH_COUNT: ${WORLDMESH_BOTS:-20}
      WORLDMESH_SECONDS: "3600"
      WORLDMESH_CA: /keys/signer/ca.pem
      WORLDMESH_TOKEN_KEY: /keys/signer/token-key.pem
    depends_on: [gateway]
    volumes:
      - signer-keys:/keys/signer:ro

  # Any other command, with the cluster's addresses and keys: status, audit, token, drain and so on.
  admin:
    <<: *program
    profiles: [admin]
    command: [status]
    environment:
      <<: [*member, *store, *game]
      WORLDMESH_TOKEN_KEY: /keys/signer/token-key.pem
    volumes:
      - signer-keys:/keys/signer:ro
      - cluster-keys:/keys/cluster:ro
      - store-keys:/keys/store:ro

volumes:
  world:
  telemetry:
  all-keys:
  cluster-keys:
  console-keys:
  login-keys:
  signer-keys:
  store-keys:
