# Lets bubblewrap work inside the container, so that commands and coding tasks are kept from banto's keys. In return, the
# container can use more of the kernel. With compose.team.yaml, copy these lines to the `banto` service in compose.yaml.
services:
  banto:
    security_opt: [seccomp=unconfined, apparmor=unconfined, systempaths=unconfined]
