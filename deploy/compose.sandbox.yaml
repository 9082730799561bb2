# Lets bubblewrap work inside the container, so that commands and coding tasks are kept from banto's keys. In return, the
# container can use more of the kernel. With compose.team.yaml, use compose.team.sandbox.yaml in its place.
services:
  banto:
    security_opt: [seccomp=unconfined, apparmor=unconfined, systempaths=unconfined]
