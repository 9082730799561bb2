# One container, on SQLite. Copy env.example to .env, make the folder `data`, and run: docker compose up --detach --build
name: banto

services:
  banto:
    image: localhost/banto:${BANTO_IMAGE:-banto}
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      target: ${BANTO_IMAGE:-banto}
    user: "${UID:?put the output of id -u in .env}:${GID:?put the output of id -g in .env}"
    env_file: .env
    environment:
      DATA_DIR: /data
      BIND_ADDRESS: 0.0.0.0
      PORT: "3000"
      PUBLIC_URL: ${PUBLIC_URL:-http://127.0.0.1:${PORT:-3000}}
    ports:
      - ${BIND_ADDRESS:-127.0.0.1}:${PORT:-3000}:3000
    volumes:
      # Docker would make a missing folder for root, and banto could not write to it.
      - {type: bind, source: ./data, target: /data, bind: {create_host_path: false}}
      - logins:/home/banto
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    healthcheck:
      test: [CMD, banto, health]
      interval: 30s
      timeout: 10s
      start_period: 30s
    restart: unless-stopped
    stop_grace_period: 15s

volumes:
  logins:
