# As compose.docker.yaml, for the consumers in compose.team.yaml.
services:
  consumer:
    extends: {file: compose.docker.yaml, service: banto}
