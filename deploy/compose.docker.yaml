# Runs commands and coding tasks in containers of their own, on the host's Docker engine. Whoever has its socket is root on the host.
# With compose.team.yaml, use compose.team.docker.yaml in its place.
services:
  banto:
    group_add: ["${DOCKER_GID:?put the output of stat -c %g /var/run/docker.sock in .env}"]
    environment:
      # The engine mounts a checkout by its path on the host, so the home has the same path here.
      DATA_DIR: ${DATA_PATH:?put the full path of the folder data in .env}
      SANDBOX: docker
    volumes:
      - /var/run/docker.sock:/var/run/docker.sock
      - {type: bind, source: "${DATA_PATH}", target: "${DATA_PATH}", bind: {create_host_path: false}}
