//! What an export and an import leave on the disk.

use super::*;
use std::fs;
use std::io::Write as _;
use tempfile::TempDir;
use worldmesh_store::backup::{BackupError, Replacement};

fn names(folder: &TempDir) -> Vec<String> {
    let name = |entry: std::io::Result<fs::DirEntry>| entry.unwrap().file_name().into_string().unwrap();
    fs::read_dir(folder).unwrap().map(name).collect()
}

#[test]
fn a_backup_is_replaced_only_once_the_next_is_finished() {
    let folder = TempDir::new().unwrap();
    let earlier = small_backup();
    let path = folder.path().join("backup");
    fs::write(&path, &earlier).unwrap();
    for (finishes, left) in [(false, &earlier[..]), (true, b"later")] {
        let replacement = Replacement::of(&path).unwrap();
        replacement.file().write_all(b"later").unwrap();
        if finishes {
            replacement.finish().unwrap();
        } else {
            drop(replacement);
        }
        assert_eq!((&fs::read(&path).unwrap()[..], names(&folder)), (left, vec!["backup".into()]));
    }
}

#[test]
fn a_file_that_appears_during_an_export_is_kept() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("notes");
    let replacement = Replacement::of(&path).unwrap();
    fs::write(&path, "notes").unwrap();
    assert!(matches!(replacement.finish(), Err(BackupError::BadFile(_))));
    assert_eq!((fs::read_to_string(&path).unwrap(), names(&folder).len()), ("notes".into(), 1));
}

#[test]
fn a_new_sqlite_store_appears_only_once_it_is_whole() {
    let folder = TempDir::new().unwrap();
    let file = small_backup();
    let location = Location::sqlite(folder.path().join("world.db"));
    backup::import_to(&location, &file[..file.len() - 1], |_| {}).unwrap_err();
    assert_eq!(names(&folder), [""; 0]);
    backup::import_to(&location, &file[..], |_| {}).unwrap();
    assert_eq!(names(&folder), ["world.db"]);
    assert_eq!(Fixture::open(&location).rows().len(), 7);
}

#[test]
fn a_world_that_is_generated_during_an_import_is_kept() {
    let folder = TempDir::new().unwrap();
    let mut original = Fixture::memory();
    let location = Location::sqlite(folder.path().join("world.db"));
    let [] = original.start((1..=300).map(generated));
    let generate = |_: &_| _ = Fixture::open(&location).create(world(2), vec![]);
    assert!(matches!(
        backup::import_to(&location, &original.export()[..], generate),
        Err(BackupError::NotEmpty)
    ));
    assert_eq!(names(&folder), ["world.db"]);
    assert_eq!(
        Fixture::open(&location).contents(),
        Contents { world: Some(world(2)), ..Contents::default() }
    );
}

#[test]
fn the_log_of_a_deleted_store_is_not_played_over_an_import() {
    let [old, new] = [(); 2].map(|()| TempDir::new().unwrap());
    let mut running = Fixture::open(&Location::sqlite(old.path().join("world.db")));
    let [] = running.start((1..=300).map(generated));
    fs::copy(old.path().join("world.db-wal"), new.path().join("world.db-wal")).unwrap();

    let location = Location::sqlite(new.path().join("world.db"));
    backup::import_to(&location, &small_backup()[..], |_| {}).unwrap();
    assert_eq!(Fixture::open(&location).rows().len(), 7);
}
