FROM docker.io/library/rust:1-bookworm
RUN rustup component add clippy rustfmt
