//! The committed header is the one that the code gives.

use std::path::Path;

#[test]
fn it_is_up_to_date() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR"));
    let config = cbindgen::Config::from_file(folder.join("cbindgen.toml")).unwrap();
    let builder = cbindgen::Builder::new().with_config(config).with_src(folder.join("src/lib.rs"));
    let mut wanted = Vec::new();
    let path = folder.join("include/worldmesh.h");
    builder.generate().unwrap().write(&mut wanted);
    if std::env::var_os("WORLDMESH_WRITE_HEADER").is_some() {
        std::fs::write(&path, &wanted).unwrap();
    }
    assert!(
        std::fs::read(&path).unwrap() == wanted,
        "include/worldmesh.h is stale; run `WORLDMESH_WRITE_HEADER=1 cargo test --workspace --lib header`"
    );
}
