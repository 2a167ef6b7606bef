//! Files that must be refused, with the store left as it was.

use super::*;
use flate2::{Compression, read::DeflateDecoder, write::DeflateEncoder};
use std::io::{self, Read, Write as _};
use worldmesh_model::Rng;
use worldmesh_store::backup::BackupError;

const HEADER_BYTES: usize = 20;

/// Returns the cause.
#[track_caller]
fn assert_import_refused(s: &mut Fixture, file: &[u8]) -> String {
    let error = s.import(file).expect_err("it is refused");
    assert!(matches!(error, BackupError::BadFile(_) | BackupError::Store(StoreError::Refused(_))), "{error}");
    assert_eq!(s.execute(Request::ReadWorld), Ok(Reply::World(None)));
    error.to_string()
}

/// Anything that a refused import had left behind would be in the way, or show in the dump.
#[track_caller]
fn assert_untouched(mut s: Fixture) {
    assert_eq!(s.cluster_state(), ClusterState::default());
    let mut fresh = Fixture::memory();
    for store in [&mut s, &mut fresh] {
        store.import(&small_backup()).unwrap();
    }
    assert_eq!(s.dump(), restored(fresh.dump(), &mut s));
}

/// The small backup's records, each with its length.
fn records() -> Vec<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut records = Vec::new();
    DeflateDecoder::new(&small_backup()[HEADER_BYTES..]).read_to_end(&mut bytes).unwrap();
    while let Some(length) = bytes.first_chunk() {
        records.push(bytes.drain(..4 + u32::from_le_bytes(*length) as usize).collect());
    }
    records
}

/// A file of these records, with the right checksum.
fn sealed(records: &[Vec<u8>]) -> Vec<u8> {
    let mut encoder = DeflateEncoder::new(b"worldmesh backup\x01\0\0\0".to_vec(), Compression::fast());
    encoder.write_all(&records.concat()).unwrap();
    let file = encoder.finish().unwrap();
    [&file, ring::digest::digest(&ring::digest::SHA256, &file).as_ref()].concat()
}

fn every_truncation_is_refused(mut s: Fixture) {
    let file = small_backup();
    for length in 1..file.len() {
        let cause = assert_import_refused(&mut s, &file[..length]);
        assert!(cause.contains("cut short"), "{length}: {cause}");
    }
    assert_untouched(s);
}

fn a_change_to_any_byte_is_refused(mut s: Fixture) {
    let file = small_backup();
    let mut rng = Rng::new(1);
    for at in 0..file.len() {
        let mut changed = file.clone();
        match rng.bits() % 8 {
            0 => _ = changed.remove(at),
            1 => changed.insert(at, rng.bits() as u8),
            _ => changed[at] ^= 1 << (rng.bits() % 8),
        }
        assert_import_refused(&mut s, &changed);
    }
    assert_untouched(s);
}

fn each_kind_of_wrong_file_is_named(mut s: Fixture) {
    let file = small_backup();
    let records = records();
    let edited = |edit: &dyn Fn(&mut Vec<Vec<u8>>)| {
        let mut records = records.clone();
        edit(&mut records);
        sealed(&records)
    };
    for (file, cause) in [
        (vec![], "is empty"),
        (b"SQLite format 3\0 and so on".to_vec(), "is not a worldmesh backup"),
        ([&file[..16], &[3], &file[17..]].concat(), "backup version 3; this build reads up to 2"),
        ([&file[..], b"\n"].concat(), "goes on after its checksum"),
        (edited(&|records| _ = records.remove(0)), "does not begin with a world"),
        (edited(&|records| _ = records.pop()), "ends early"),
        (edited(&|records| records.swap(1, 2)), "out of order"),
        (edited(&|records| records.insert(1, records[0].clone())), "out of order"),
        (edited(&|records| records.push(records[1].clone())), "goes on after its last record"),
        (edited(&|records| records[3] = vec![0xff; 4]), "claims 4294967295 bytes"),
        (edited(&|records| records[3] = vec![0; 4]), "cannot be read"),
        // An entity with the id 0.
        (edited(&|records| records[1] = vec![2, 0, 0, 0, 0x12, 0]), "what no store can"),
        // Entity 9, with the key "bob".
        (
            edited(&|records| records.insert(5, b"\x09\0\0\0\x12\x07\x08\x09\x62\x03bob".to_vec())),
            "one id or key",
        ),
    ] {
        let found = assert_import_refused(&mut s, &file);
        assert!(found.contains(cause), "{found:?} does not say {cause:?}");
    }
    assert_untouched(s);
}

fn a_read_that_fails_is_not_taken_for_damage(mut s: Fixture) {
    struct Broken;
    impl Read for Broken {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::Error::other("a bad sector"))
        }
    }
    let file = small_backup();
    for length in [0, 30, file.len() - 40, file.len() - 1, file.len()] {
        let outcome = backup::import(&mut *s.store, file[..length].chain(Broken), |_| {});
        assert!(matches!(outcome, Err(BackupError::Io(error)) if error.to_string() == "a bad sector"));
    }
    assert_untouched(s);
}

#[test]
fn records_that_are_changed_under_a_right_checksum_give_a_refusal_or_a_world_that_runs() {
    let records = records();
    let mut rng = Rng::new(2);
    let mut imported = 0;
    for _ in 0..2000 {
        let mut records = records.clone();
        let mut s = Fixture::memory();
        let index = rng.bits() as usize % records.len();
        let at = rng.bits() as usize % records[index].len();
        records[index][at] = rng.bits() as u8;
        if s.import(&sealed(&records)).is_ok() {
            imported += 1;
            let (zone, _) = s.register();
            let orphans = s.see_deaths(zone, 0);
            assert_eq!(s.claim(zone, orphans.clone()).len(), orphans.len());
            s.emit(zone, 1, 1);
            backup::verify(&s.export()[..], |_| {}).unwrap();
        }
    }
    assert!((100..1900).contains(&imported), "{imported} were imported");
}

#[test]
fn counters_are_raised_to_cover_what_the_backup_holds() {
    let mut records = records();
    let mut s = Fixture::memory();
    *records.last_mut().unwrap() = vec![2, 0, 0, 0, 0x3a, 0];
    s.import(&sealed(&records)).unwrap();
    let Some(DumpItem::Counters(highest)) = s.dump().pop() else { panic!("a dump ends with the counters") };
    assert_eq!((highest.world_serial, highest.mail, highest.position), (4, MailId(4097), 5));
}

against_every_store! {
    every_truncation_is_refused,
    a_change_to_any_byte_is_refused,
    each_kind_of_wrong_file_is_named,
    a_read_that_fails_is_not_taken_for_damage,
}
