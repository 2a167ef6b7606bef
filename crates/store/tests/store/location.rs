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
fn a_postgres_location_is_printed_without_its_password() {
    for (text, shown) in [
        ("postgres://db", "postgres://db"),
        ("postgres://ada@db/world?", "postgres://ada@db/world"),
        ("postgresql://ada:secret@[::1]:6000,db/world", "postgresql://ada@[::1]:6000,db/world"),
        ("postgres://ada:a/secret:%40#&@db/world", "postgres://ada@db/world"),
        ("postgres://db/world?password=secret&sslmode=require", "postgres://db/world?sslmode=require"),
        ("postgres:///world?host=/run/postgresql&password=secret", "postgres:///world?host=/run/postgresql"),
    ] {
        let location: Location = text.parse().unwrap();
        assert_eq!(location.to_string(), shown);
        assert!(!format!("{location:?}").contains("secret"));
    }
}

#[test]
fn a_mistake_in_a_postgres_location_is_explained_without_repeating_it() {
    for (text, remedy) in [
        ("postgres:secret", "write postgres://"),
        ("postgres://", "write postgres://"),
        ("postgres://ada:secret/world", "write postgres://"),
        ("postgres://ada:a@secret@db/world", "%40"),
        ("postgres://ada:a?secret@db/world", "%3F"),
        ("postgres://db:5432/world?password=a@secret", "%40"),
        ("postgres://db/world?password=a&secret", "%26"),
        ("postgres://db/world?password=a&secret=b", "options are sslmode"),
        ("postgres://db/world?%70assword=secret", "options are sslmode"),
        ("postgres://db/world?sslmode=secret", "disable, prefer"),
        ("postgres://db/world?sslmode=verify-ca", "sslrootcert=FILE"),
        ("postgres://db/world?sslmode=require&sslrootcert=system", "verify-full"),
        ("postgres://a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q/world", "at most 16 hosts"),
        ("postgres://db/world?request_timeout=0", "seconds"),
    ] {
        let error = text.parse::<Location>().unwrap_err();
        assert!(
            error.contains(remedy) && !error.contains("secret") && !error.contains('\n'),
            "{text}: {error}"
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

#[test]
fn opening_an_existing_store_creates_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let empty = folder.path().join("empty.db");
    std::fs::write(&empty, "").unwrap();
    for path in [folder.path().join("a/world.db"), folder.path().join("world.db"), empty.clone()] {
        let error = Location::sqlite(path).open_existing().err().unwrap();
        assert!(
            matches!(&error, StoreError::Refused(why) if why.contains("holds no worldmesh store")),
            "{error}"
        );
    }
    assert_eq!((folder.path().read_dir().unwrap().count(), empty.metadata().unwrap().len()), (1, 0));

    let location = Location::sqlite(empty);
    location.open().unwrap();
    assert_eq!(location.open_existing().unwrap().execute(&Request::ReadWorld), Ok(Reply::World(None)));
}
