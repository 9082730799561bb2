# As compose.sandbox.yaml, for the consumers in compose.team.yaml.
services:
  consumer:
    security_opt: [seccomp=unconfined, apparmor=unconfined, systempaths=unconfined]
