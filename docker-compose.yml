# The whole stack on one machine. Copy .env.example to .env first; docs/operations.md has the steps.
name: dwh

x-dwh: &dwh
  build: .
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

# All that the UI and the daemon are given. They hold no password to the data.
x-dagster-settings: &dagster-settings
  DWH_DAGSTER_DSN: postgresql://dagster:${DAGSTER_PASSWORD:?set it in .env}@dagster-db:5432/dagster
  CODE_SERVER_HOST: code
  # A sensor that surveys a large source takes longer than Dagster's minute.
  DAGSTER_SENSOR_GRPC_TIMEOUT_SECONDS: "1800"

x-warehouse-settings: &warehouse-settings
  <<: *dagster-settings
  DWH_START_DATE: ${DWH_START_DATE:?set it in .env}
  DWH_TIMEZONE: ${DWH_TIMEZONE:-UTC}
  DWH_BOOKINGS_DSN: ${DWH_BOOKINGS_DSN:-postgresql://dwh_reader:${SOURCE_PASSWORD:?set it in .env}@source:5432/airline}
  DWH_GREENPLUM_DSN: postgresql://dwh:${GREENPLUM_PASSWORD:?set it in .env}@greenplum:5432/warehouse
  DWH_CLICKHOUSE_DSN: http://dwh:${CLICKHOUSE_PASSWORD:?set it in .env}@clickhouse-1:8123
  DWH_CLICKHOUSE_CLUSTER: dwh

x-postgres: &postgres
  image: postgres:17.11-trixie
  restart: unless-stopped
  shm_size: 256m
  healthcheck:
    # Over TCP, because the server that runs the initialization scripts listens on its socket only.
    test: [CMD, pg_isready, -q, -h, 127.0.0.1]
    interval: 5s
    start_period: 5m

x-clickhouse: &clickhouse
  image: clickhouse/clickhouse-server:26.8.36.3-alpine
  restart: unless-stopped
  ulimits:
    nofile: {soft: 262144, hard: 262144}
  depends_on:
    keeper: {condition: service_healthy}
  healthcheck:
    test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8123/ping"]
    interval: 5s
    start_period: 2m

x-clickhouse-user: &clickhouse-user
  CLICKHOUSE_USER: dwh
  CLICKHOUSE_PASSWORD: ${CLICKHOUSE_PASSWORD:?set it in .env}

services:
  source:
    <<: *postgres
    environment:
      POSTGRES_DB: airline
      POSTGRES_PASSWORD: ${SOURCE_ADMIN_PASSWORD:?set it in .env}
      READER_PASSWORD: ${SOURCE_PASSWORD:?set it in .env}
    ports: ["127.0.0.1:${SOURCE_PORT:-15432}:5432"]
    volumes:
      - source:/var/lib/postgresql/data
      - ./deploy/source/reader.sql:/docker-entrypoint-initdb.d/reader.sql:ro

  # A coordinator and two segments. The image is a community build, meant for development and testing.
  greenplum:
    image: woblerr/greenplum:7.1.0
    # The cluster's catalog records the name of its host.
    hostname: greenplum
    restart: unless-stopped
    stop_grace_period: 2m
    shm_size: 1g
    environment:
      GREENPLUM_DATABASE_NAME: warehouse
      GREENPLUM_PASSWORD: ${GREENPLUM_ADMIN_PASSWORD:?set it in .env}
      LOADER_PASSWORD: ${GREENPLUM_PASSWORD:?set it in .env}
    ports: ["127.0.0.1:${GREENPLUM_PORT:-25432}:5432"]
    volumes:
      - greenplum:/data
      - ./deploy/greenplum/loader.sql:/docker-entrypoint-initdb.d/loader.sql:ro
    healthcheck:
      # The first start restarts the cluster on its way. The role exists only after that.
      test:
        - CMD
        - bash
        - -c
        - >-
          source /usr/local/greenplum-db/greenplum_path.sh &&
          PGPASSWORD=$$LOADER_PASSWORD psql -h greenplum -U dwh -d warehouse -c "SELECT 1 FROM gp_dist_random('gp_id')"
      interval: 10s
      start_period: 10m

  keeper:
    image: clickhouse/clickhouse-keeper:26.8.36.3-alpine
    restart: unless-stopped
    environment:
      KEEPER_CONFIG: /etc/clickhouse-keeper/keeper_config.xml
    volumes:
      - keeper:/var/lib/clickhouse
      - ./deploy/clickhouse/keeper.xml:/etc/clickhouse-keeper/keeper_config.xml:ro
    healthcheck:
      test: [CMD-SHELL, "echo mntr | nc -w 2 127.0.0.1 9181 | grep -q zk_server_state"]
      interval: 5s
      start_period: 1m

  clickhouse-1:
    <<: *clickhouse
    hostname: clickhouse-1
    environment: {<<: *clickhouse-user, SHARD: "1", REPLICA: clickhouse-1}
    ports: ["127.0.0.1:${CLICKHOUSE_PORT:-8123}:8123"]
    volumes:
      - clickhouse-1:/var/lib/clickhouse
      - ./deploy/clickhouse/cluster.xml:/etc/clickhouse-server/config.d/cluster.xml:ro

  clickhouse-2:
    <<: *clickhouse
    hostname: clickhouse-2
    environment: {<<: *clickhouse-user, SHARD: "2", REPLICA: clickhouse-2}
    volumes:
      - clickhouse-2:/var/lib/clickhouse
      - ./deploy/clickhouse/cluster.xml:/etc/clickhouse-server/config.d/cluster.xml:ro

  dagster-db:
    <<: *postgres
    environment:
      POSTGRES_USER: dagster
      POSTGRES_PASSWORD: ${DAGSTER_PASSWORD:?set it in .env}
    volumes: ["dagster-db:/var/lib/postgresql/data"]

  migrate:
    <<: *dwh
    restart: "no"
    command: [sh, -c, "dagster instance migrate && dwh migrate"]
    environment: *warehouse-settings
    volumes: ["home:/var/lib/dwh"]
    depends_on:
      dagster-db: {condition: service_healthy}
      greenplum: {condition: service_healthy}
      clickhouse-1: {condition: service_healthy}
      clickhouse-2: {condition: service_healthy}

  # Evaluates the sensors, and every run is a child of it.
  code:
    <<: *dwh
    # Further settings, such as DWH_ALERTS or the DSN of another source.
    env_file: [{path: .env.compose, required: false}]
    command: [dagster, code-server, start, -h, 0.0.0.0, -p, "4000", -m, dwh_assets.definitions.location]
    environment: *warehouse-settings
    volumes: ["home:/var/lib/dwh"]
    depends_on:
      migrate: {condition: service_completed_successfully}
      source: {condition: service_healthy}
    healthcheck:
      test: [CMD, dagster, api, grpc-health-check, -p, "4000"]
      interval: 30s
      timeout: 20s
      start_period: 2m

  webserver:
    <<: *dwh
    command: [dagster-webserver, -h, 0.0.0.0, -p, "3000", -w, workspace.yaml]
    environment: *dagster-settings
    ports: ["127.0.0.1:${UI_PORT:-3000}:3000"]
    depends_on:
      code: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:3000/server_info')"]
      interval: 10s
      start_period: 2m

  daemon:
    <<: *dwh
    command: [dagster-daemon, run, -w, workspace.yaml]
    environment: *dagster-settings
    depends_on:
      code: {condition: service_healthy}
    healthcheck:
      test: [CMD, dagster-daemon, liveness-check]
      interval: 1m
      timeout: 30s
      start_period: 2m

  # docker compose run --rm seed
  seed:
    <<: *dwh
    profiles: [demo]
    restart: "no"
    command: [python, /project/seed.py]
    environment:
      DWH_START_DATE: ${DWH_START_DATE:?set it in .env}
      DWH_BOOKINGS_DSN: postgresql://postgres:${SOURCE_ADMIN_PASSWORD:?set it in .env}@source:5432/airline
    depends_on:
      source: {condition: service_healthy}

volumes:
  source:
  greenplum:
  keeper:
  clickhouse-1:
  clickhouse-2:
  dagster-db:
  home:
