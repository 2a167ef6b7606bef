//! Generates the gRPC code with protox, so that a build needs no `protoc`.

use prost::Message;
use std::path::PathBuf;

const FILES: [&str; 5] = [
    "worldmesh/types/v1/types.proto",
    "worldmesh/control/v1/admin.proto",
    "worldmesh/control/v1/cluster.proto",
    "worldmesh/outside/v1/outside.proto",
    "worldmesh/zone/v1/zone.proto",
];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=worldmesh");
    let descriptors = protox::compile(FILES, ["."])?;
    std::fs::write(
        PathBuf::from(std::env::var("OUT_DIR")?).join("descriptors.bin"),
        descriptors.encode_to_vec(),
    )?;
    let handoff = ".worldmesh.zone.v1.Transfer.body.handoff";
    tonic_prost_build::configure()
        .bytes(".")
        .btree_map(".worldmesh.zone")
        .boxed(handoff)
        .compile_fds(descriptors)?;
    Ok(())
}
