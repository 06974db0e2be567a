# Set POSTGRES_PASSWORD and DATASTATION_SECRET_KEY in .env beside this file, then: docker compose up -d
name: datastation

x-datastation: &datastation
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  init: true
  restart: unless-stopped
  stop_grace_period: 15m # runs under way may finish
  environment:
    DATASTATION_SECRET_KEY: ${DATASTATION_SECRET_KEY:?make one with datastation key new}
    PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
  volumes:
    - ./config.toml:/etc/datastation/config.toml:ro
    - files:/var/lib/datastation/files
  depends_on:
    postgres:
      condition: service_healthy
    redis:
      condition: service_healthy

services:
  serve:
    <<: *datastation
    ports:
      - 127.0.0.1:8080:8080 # put a proxy with TLS in front

  worker:
    <<: *datastation
    command: [worker]
    healthcheck:
      disable: true # the image's asks the web app

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: datastation
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=datastation]
      interval: 5s
      retries: 12

  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --save, ""] # the database holds the queue
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s

volumes:
  postgres:
  files:
