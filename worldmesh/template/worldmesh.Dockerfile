# Cargo.toml takes worldmesh from a folder outside this one, which the game's build cannot reach.
# `docker compose build worldmesh` copies that folder into an image, which it can.
FROM scratch
COPY . /source
