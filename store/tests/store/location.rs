//! Naming a store on the command line.

use worldmesh_store::*;

#[test]
fn an_sqlite_location_is_printed_as_it_was_written() {
    for path in ["world.db", "/var/lib/a world.db", "///srv/world.db", r"C:\world.db"] {
        let text = format!("sqlite:{path}");
        let location: Location = text.parse().unwrap();
        assert_eq!(location, Location::sqlite(path.into()));
        assert_eq!(location.to_string(), text);
    }
}

#[test]
fn postgresql_is_declined_without_repeating_the_url() {
    for text in ["postgres://ada:secret@db/world", "postgresql://ada:secret@db/world"] {
        assert_eq!(
            text.parse::<Location>().unwrap_err(),
            "this build has no PostgreSQL store; use sqlite:PATH"
        );
    }
}

#[test]
fn anything_else_is_told_what_is_accepted() {
    for text in ["", "world.db", "sqlite:", "sqlite::memory:", "sqlite://world.db", "mysql://ada:secret@db"] {
        let error = text.parse::<Location>().unwrap_err();
        assert!(
            error.contains("sqlite:PATH") && !error.contains("secret") && !error.contains('\n'),
            "{error}"
        );
    }
}

#[test]
fn opening_creates_the_file_and_its_folders() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a/b/world.db");
    let mut store = Location::sqlite(path.clone()).open().unwrap();
    assert_eq!(store.execute(&Request::ReadWorld), Ok(Reply::World(None)));
    assert!(path.is_file());
}
