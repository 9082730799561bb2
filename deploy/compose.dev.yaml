# Runs the source as it is now: docker compose --file compose.yaml --file compose.dev.yaml up --build --watch
services:
  banto:
    image: localhost/banto:dev
    build:
      target: dev
    init: true
    environment:
      LOG_LEVEL: debug
    volumes:
      - ../.cargo:/source/.cargo:ro
      - ../Cargo.toml:/source/Cargo.toml:ro
      - ../Cargo.lock:/source/Cargo.lock:ro
      - ../crates:/source/crates:ro
      - ../xtask:/source/xtask:ro
      - cache:/cache
    develop:
      watch:
        - {action: restart, path: ../crates}
    healthcheck:
      disable: true
    restart: "no"

volumes:
  cache:
