# Build from the repository's root: docker build -f deploy/Dockerfile [--target docker|clis] .

FROM docker.io/library/rust:1.95-bookworm AS toolchain
WORKDIR /source

FROM toolchain AS build
COPY . .
RUN cargo build --release --locked --package banto && cp target/release/banto /banto && rm -rf target

# Builds the source that is mounted at /source each time that it starts.
FROM toolchain AS dev
RUN apt-get update && apt-get install --yes --no-install-recommends bubblewrap && rm -rf /var/lib/apt/lists/* \
    && install --directory --mode=1777 /cache /data /home/banto
ENV CARGO_HOME=/cache/cargo CARGO_TARGET_DIR=/cache/target HOME=/home/banto DATA_DIR=/data HF_HOME=/data/huggingface BIND_ADDRESS=0.0.0.0
ENTRYPOINT ["cargo", "run", "--locked", "--package", "banto", "--"]
CMD ["serve"]

FROM docker.io/library/debian:bookworm-slim AS system
# Both folders are open to any user, so that the container can run with the host's own ids.
RUN apt-get update && apt-get install --yes --no-install-recommends bubblewrap ca-certificates git tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --user-group --home-dir /home/banto banto \
    && install --directory --mode=1777 /data /home/banto
ENV HOME=/home/banto DATA_DIR=/data HF_HOME=/data/huggingface BIND_ADDRESS=0.0.0.0
EXPOSE 3000
HEALTHCHECK --interval=30s --timeout=10s --start-period=30s CMD ["banto", "health"]
# tini reaps what commands leave behind.
ENTRYPOINT ["tini", "--", "banto"]
CMD ["serve"]

# With Docker's client, for compose.docker.yaml.
FROM system AS docker
COPY --from=docker.io/library/docker:29-cli /usr/local/bin/docker /usr/local/bin/docker
COPY --from=docker.io/library/docker:29-cli /usr/local/libexec/docker/cli-plugins/docker-buildx /usr/local/libexec/docker/cli-plugins/
COPY --from=build /banto /usr/local/bin/banto
USER banto
VOLUME ["/data"]

# Logins and the git config are all below /home/banto.
FROM system AS clis
COPY --from=docker.io/library/node:24-bookworm-slim /usr/local /usr/local
COPY --from=ghcr.io/astral-sh/uv:0.9 /uv /uvx /usr/local/bin/
COPY --from=docker /usr/local/bin/docker /usr/local/bin/docker
COPY --from=docker /usr/local/libexec/docker /usr/local/libexec/docker
RUN apt-get update && apt-get install --yes --no-install-recommends curl gh procps ripgrep \
    && rm -rf /var/lib/apt/lists/* \
    && HOME=/root UV_PYTHON_INSTALL_DIR=/opt/python UV_PYTHON_BIN_DIR=/usr/local/bin uv python install --default 3.12 \
    && HOME=/root npm install --global @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3 @google/gemini-cli@0.72.0 \
    && rm -rf /root/.npm /root/.cache
COPY --from=build /banto /usr/local/bin/banto
USER banto
VOLUME ["/data", "/home/banto"]

FROM system AS banto
COPY --from=build /banto /usr/local/bin/banto
USER banto
VOLUME ["/data"]
