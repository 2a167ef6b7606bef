# One image runs every role.
ARG RUST_IMAGE=rust:1.95.0-slim-bookworm
ARG BASE_IMAGE=debian:12.13-slim@STAGE@

FROM ${RUST_IMAGE} AS build@COPY@
ENV BUILD="cargo build --release --features production --bin my-game"
WORKDIR /source/my-game
# The dependencies have a layer of their own, built with empty crates. A new crate must be added here.
COPY Cargo.* ./
COPY rules/Cargo.toml rules/
COPY server/Cargo.toml server/
RUN mkdir rules/src server/src && touch rules/src/lib.rs server/src/lib.rs \
    && echo 'fn main() {}' > server/src/main.rs && $BUILD
COPY . .
# Cargo goes by the times of files, and COPY keeps them.
RUN touch */src/*.rs && $BUILD && cp target/release/my-game /program

FROM ${BASE_IMAGE}
# A new volume takes the owner of the folder that it covers, which lets `keys` write without being root.
RUN install -d -o 65532 -g 65532 /keys/all
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
# worldmesh's Helm chart expects this name.
COPY --from=build /program /usr/local/bin/worldmesh
USER 65532:65532
ENTRYPOINT ["worldmesh"]
