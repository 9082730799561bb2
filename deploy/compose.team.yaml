# A producer, consumers, PostgreSQL and RabbitMQ: docker compose --file compose.team.yaml up --detach --build
name: banto-team

x-worker: &worker
  extends: {file: compose.yaml, service: banto}
  environment:
    DATABASE_URL: postgresql://banto@postgres/banto
    DATABASE_PASSWORD: ${DATABASE_PASSWORD:?make one up in .env}
    USE_RABBITMQ: "true"
    RABBITMQ_HOST: rabbitmq
    RABBITMQ_USER: banto
    RABBITMQ_PASSWORD: ${RABBITMQ_PASSWORD:?make one up in .env}
    ENCRYPTION_KEY: ${ENCRYPTION_KEY:?make one up in .env, of 16 characters or more}
    BANTO_API_TOKEN: ${BANTO_API_TOKEN:?make one up in .env}
    NO_PROXY: postgres,rabbitmq,${NO_PROXY:-}
  depends_on:
    postgres: {condition: service_healthy}
    rabbitmq: {condition: service_healthy}

services:
  # The producer.
  banto:
    <<: *worker
    command: [serve, --role, producer]

  consumer:
    <<: *worker
    command: [serve, --role, consumer]
    ports: !reset []
    deploy:
      replicas: ${CONSUMERS:-2}

  postgres:
    image: docker.io/library/postgres:18
    environment:
      POSTGRES_USER: banto
      POSTGRES_PASSWORD: ${DATABASE_PASSWORD:?make one up in .env}
    volumes:
      - postgres:/var/lib/postgresql
    healthcheck:
      # While it sets a new database up, it listens only on its socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=banto]
      interval: 5s
      retries: 12
    restart: unless-stopped

  rabbitmq:
    image: docker.io/library/rabbitmq:4.2
    # It files its data under this name.
    hostname: rabbitmq
    environment:
      RABBITMQ_DEFAULT_USER: banto
      RABBITMQ_DEFAULT_PASS: ${RABBITMQ_PASSWORD:?make one up in .env}
    volumes:
      - rabbitmq:/var/lib/rabbitmq
    healthcheck:
      test: [CMD, gosu, rabbitmq, rabbitmq-diagnostics, --quiet, check_port_connectivity]
      interval: 10s
      retries: 12
    restart: unless-stopped

volumes:
  # The same as in compose.yaml.
  logins: {name: banto_logins}
  postgres:
  rabbitmq:
