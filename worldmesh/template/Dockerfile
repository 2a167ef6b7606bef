# One image runs every role. It needs BuildKit, Docker's default builder.
ARG RUST_IMAGE=rust:1.95.0-slim-bookworm
ARG BASE_IMAGE=debian:12.13-slim

FROM ${RUST_IMAGE} AS build@COPY@
WORKDIR /source/my-game
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/git \
    --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/my-game/target \
    cargo build --release --bin my-game && cp target/release/my-game /program

FROM ${BASE_IMAGE}
# A new volume takes the owner of the folder that it covers, which lets `keys` write without being root.
RUN install -d -o 65532 -g 65532 /keys/all
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
# worldmesh's Helm chart expects this name.
COPY --from=build /program /usr/local/bin/worldmesh
USER 65532:65532
ENTRYPOINT ["worldmesh"]
