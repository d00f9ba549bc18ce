# The migration and both workers, for a database that you run. Put the README's settings in .env beside this file, then:
#
#   docker compose -f examples/translations/compose.yaml up --build --detach

name: translations

x-process: &process
  build: { context: ../.., dockerfile: examples/translations/Dockerfile }
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-worker: &worker
  <<: *process
  depends_on:
    migrate: { condition: service_completed_successfully }
  healthcheck:
    test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:9400/health/ready', trust_env=False).raise_for_status()"]
    start_period: 1m
  stop_grace_period: 40s # at least the worker's --grace plus 10 s
  restart: unless-stopped

x-application: &application
  TRANSLATIONS_DATABASE_URL: ${TRANSLATIONS_DATABASE_URL:?see the README}
  TRANSLATIONS_SECRET: ${TRANSLATIONS_SECRET:?see the README}

x-queue: &queue
  SUREFOOT_DATABASE_URL: ${SUREFOOT_DATABASE_URL:?see the README}

services:
  migrate:
    <<: *process
    command: [examples.translations.admin.migrate]
    environment:
      <<: *application
      TRANSLATIONS_OWNER_URL: ${TRANSLATIONS_OWNER_URL:?see the README}
    tmpfs: [/tmp]

  content:
    <<: *worker
    command: [examples.translations.queues, content, --health=0.0.0.0:9400, --grace=25, --log-format=json]
    environment:
      <<: [*application, *queue]
      SUREFOOT_FILES: /stores/temporary
      TRANSLATIONS_IMAGES: /stores/images
      TRANSLATIONS_RELEASES: /stores/releases
      TRANSLATIONS_DELIVERY: ${TRANSLATIONS_DELIVERY:?see the README}
      TRANSLATIONS_SENDER: ${TRANSLATIONS_SENDER:?see the README}
      SUREFOOT_SMTP_URL: ${SUREFOOT_SMTP_URL:?see the README}
      TRANSLATIONS_TRANSFER_CONCURRENCY:
    volumes: ["stores:/stores", /tmp]

  assistance:
    <<: *worker
    command: [examples.translations.queues, assistance, --health=0.0.0.0:9400, --grace=25, --log-format=json]
    environment:
      <<: [*application, *queue]
      TRANSLATIONS_PROVIDER: ${TRANSLATIONS_PROVIDER:?see the README}
      # The first, or the other three.
      SUREFOOT_PRIVATE_KEY:
      SUREFOOT_VAULT_KEY:
      VAULT_ADDR:
      VAULT_TOKEN:
    tmpfs: [/tmp]

volumes:
  stores: # the API, delivery and readiness mount it too
