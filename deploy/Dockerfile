# Builds any game's program into one image, which runs every role. The context is the root of a Cargo workspace.
# It uses layers and no cache mounts, so every builder can run it, and a CI cache of layers is enough to speed it up.
ARG RUST_IMAGE=rust:1.95.0-slim-bookworm
ARG BASE_IMAGE=debian:12.13-slim

# Sorts the source by how often it changes:
#   outline   manifests, and an empty file for each target. Packages that are not members are kept whole
#   engine    everything outside GAME_FOLDERS
#   game      GAME_FOLDERS, on which nothing else that is built may depend
FROM ${RUST_IMAGE} AS sort
ARG GAME_FOLDERS="cli examples/asteroids examples/frontier"
WORKDIR /source
COPY . .
RUN set -eu; \
    mkdir -p /parts/outline /parts/game; \
    cargo metadata --no-deps --format-version 1 > /metadata; \
    for file in Cargo.toml Cargo.lock .cargo rust-toolchain.toml; do \
        if [ -e "$file" ]; then cp -R "$file" /parts/outline; fi; \
    done; \
    find . -mindepth 2 -name Cargo.toml -printf '%P\n' | while read -r file; do \
        grep -qF "\"manifest_path\":\"/source/$file\"" /metadata || file=${file%/*}; \
        cp -R --parents "$file" /parts/outline; \
    done; \
    grep -oP '"src_path":"/source/\K[^"]+' /metadata | while read -r file; do \
        printf '//! Empty.\n#![allow(unused)]\nfn main() {}\n' | install -D -m 644 /dev/stdin "/parts/outline/$file"; \
    done; \
    cp -R . /parts/engine; \
    for folder in $GAME_FOLDERS; do \
        if [ -d "$folder" ]; then cp -R --parents "$folder" /parts/game; rm -r "/parts/engine/$folder"; fi; \
    done

FROM ${RUST_IMAGE} AS build
ARG PACKAGE=worldmesh-cli
ARG BINARY=worldmesh
ARG PROFILE=release
# A game may leave out PostgreSQL, telemetry and tokens for quick builds. An image needs them.
ARG FEATURES=worldmesh/default
ENV BUILD="cargo build --locked --package $PACKAGE --bin $BINARY --profile $PROFILE --features=$FEATURES"
WORKDIR /source
COPY --from=sort /parts/outline .
RUN $BUILD
# Cargo goes by the times of files. COPY keeps them, and cp makes them newer than what was built of the outline.
COPY --from=sort /parts/engine /parts/engine
RUN cp -R /parts/engine/. . && $BUILD
COPY --from=sort /parts/game /parts/game
RUN cp -R /parts/game/. . && $BUILD \
    && cp "target/$(echo "$PROFILE" | sed 's/^dev$/debug/')/$BINARY" /program

FROM ${BASE_IMAGE}
# A new volume takes the owner of the folder that it covers, which lets `keys` write without being root.
RUN cd / && install -d -o 65532 -g 65532 keys/all keys/cluster keys/console keys/login keys/signer keys/store
# For a database or a collector that has a public certificate.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /program /usr/local/bin/worldmesh
USER 65532:65532
ENTRYPOINT ["worldmesh"]
CMD ["--help"]
