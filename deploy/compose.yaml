# One host: PostgreSQL, the migration and a worker. From your project's root:
#
#   surefoot init
#   docker compose --env-file .env -f deploy/compose.yaml up --build --detach

name: surefoot

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-settings: &settings
  SUREFOOT_DATABASE_URL: postgresql://postgres:5432
  PGUSER: &user ${DB_USERNAME:?run surefoot init, and pass --env-file .env}
  PGPASSWORD: &password ${DB_PASSWORD:?run surefoot init, and pass --env-file .env}
  PGDATABASE: &database ${DB_DATABASE:-${DB_USERNAME}}
  SUREFOOT_FILES: /var/lib/surefoot/files

services:
  postgres:
    <<: *confined
    image: postgres:18
    user: "999:999"
    environment:
      POSTGRES_USER: *user
      POSTGRES_PASSWORD: *password
      POSTGRES_DB: *database
    ports: ["127.0.0.1:${DB_PORT:-5432}:5432"]
    volumes: ["database:/var/lib/postgresql"]
    tmpfs: [/tmp, "/var/run/postgresql:uid=999,gid=999"]
    shm_size: 256m
    healthcheck:
      # Over TCP, since a new database first runs on its socket alone, and then restarts.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, *user, --dbname, *database]
      interval: 2s
      retries: 60
    stop_grace_period: 1m
    restart: unless-stopped

  migrate:
    <<: *confined
    build: { context: .., dockerfile: deploy/Dockerfile, target: migrate }
    env_file: ../.env
    environment:
      <<: *settings
      SUREFOOT_PRIVATE_KEY: ""
    tmpfs: [/tmp]
    depends_on:
      postgres: { condition: service_healthy }

  worker:
    <<: *confined
    build: { context: .., dockerfile: deploy/Dockerfile, target: worker }
    env_file: ../.env # if tasks leak, set such as SUREFOOT_MAX_MEMORY=1GiB there
    environment: *settings
    # /tmp is a volume, since in a tmpfs large files would take memory.
    volumes: ["files:/var/lib/surefoot/files", /tmp]
    depends_on:
      migrate: { condition: service_completed_successfully }
    stop_grace_period: 40s # at least the worker's --grace plus 10 s
    restart: unless-stopped

volumes:
  database:
  files:
