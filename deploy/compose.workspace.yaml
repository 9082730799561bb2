# Has banto work in a folder of the host, with the host's git config.
services:
  banto:
    volumes:
      # At the same path, which compose.docker.yaml needs.
      - type: bind
        source: ${WORKSPACE_PATH:?put the folder's full path in .env}
        target: ${WORKSPACE_PATH}
        bind: {create_host_path: false}
      - {type: bind, source: ~/.gitconfig, target: /home/banto/.gitconfig, read_only: true, bind: {create_host_path: false}}
