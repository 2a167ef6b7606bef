//! The code in `generated/` is checked in, so that no game has to build a protobuf compiler. This keeps it current.

use prost::Message;
use std::fs;
use std::path::Path;

const FILES: [&str; 5] = [
    "worldmesh/types/v1/types.proto",
    "worldmesh/control/v1/admin.proto",
    "worldmesh/control/v1/cluster.proto",
    "worldmesh/outside/v1/outside.proto",
    "worldmesh/zone/v1/zone.proto",
];

fn generate(folder: &Path) {
    let descriptors = protox::compile(FILES, [env!("CARGO_MANIFEST_DIR")]).unwrap();
    fs::write(folder.join("descriptors.bin"), descriptors.encode_to_vec()).unwrap();
    tonic_prost_build::configure()
        .bytes(".")
        .btree_map(".worldmesh.zone")
        .boxed(".worldmesh.zone.v1.Transfer.body.handoff")
        .out_dir(folder)
        .compile_fds(descriptors)
        .unwrap();
}

#[test]
fn the_generated_code_matches_the_proto_files() {
    let checked_in = Path::new(env!("CARGO_MANIFEST_DIR")).join("generated");
    if std::env::var_os("WRITE_GENERATED").is_some() {
        generate(&checked_in);
    }
    let fresh = tempfile::tempdir().unwrap();
    generate(fresh.path());
    for file in fresh.path().read_dir().unwrap().map(Result::unwrap) {
        let name = file.file_name();
        assert!(
            fs::read(checked_in.join(&name)).ok() == Some(fs::read(file.path()).unwrap()),
            "{name:?} is stale; run `WRITE_GENERATED=1 cargo test --workspace --test generated`"
        );
    }
}
