# Stands in for rust:slim-bookworm, which also has only a C compiler, authorities and the toolchain.
ARG BASE
FROM ${BASE}
RUN apt-get update && apt-get install --yes --no-install-recommends gcc libc6-dev && rm -rf /var/lib/apt/lists/*
COPY ca-certificates.crt /etc/ssl/certs/
COPY toolchain /usr/local/rust
COPY cargo /usr/local/cargo
ENV CARGO_HOME=/usr/local/cargo PATH=/usr/local/rust/bin:$PATH
