//! What a store holds for a game: entities' state, letters and the schema. The first byte says which.

use super::Target;
use super::game::{CATALOG, Parcel};
use super::kinds::*;
use worldmesh_model::patch::{StoredState, read_old_letter};
use worldmesh_model::prelude::*;
use worldmesh_model::{Catalog, Layout, Role, to_words};

pub const TARGET: Target = Target { run, seeds };

const WALKER: u8 = 0;
const DRONE: u8 = 1;
const EVERYTHING: u8 = 2;
const LETTER: u8 = 3;
const SCHEMA: u8 = 4;

fn run(input: &[u8]) -> bool {
    match input.split_first() {
        Some((&WALKER, state)) => load::<Walker>(state),
        Some((&DRONE, state)) => load::<Drone>(state),
        Some((&EVERYTHING, state)) => load::<Everything>(state),
        Some((&LETTER, body)) => deliver(body),
        Some((&SCHEMA, json)) => str::from_utf8(json).is_ok_and(compile),
        _ => false,
    }
}

fn load<K: Kind + Default>(state: &[u8]) -> bool {
    // As a migration hook would.
    if let Ok(mut stored) = StoredState::new(state)
        && stored.edit::<Containers>(|containers| containers.0 = Text::truncated("patched")).is_ok()
    {
        assert!(StoredState::new(&stored.to_bytes()).is_ok());
    }
    let layout = &CATALOG[K::ID];
    let mut words = K::default().words();
    let accepted = layout.read_tagged(state, &mut words).is_ok();
    if accepted {
        publish_and_save(layout, &words, K::default().words());
    }
    accepted
}

/// An entity that was loaded must fit its lanes, and load again once it has been saved.
fn publish_and_save(layout: &Layout, words: &[u64], mut defaults: Vec<u64>) {
    for role in Role::ALL {
        let lanes = layout.pack(role, words);
        let widths = layout.view(role).widths();
        assert!(lanes.iter().zip(widths).all(|(lane, width)| u64::from(*lane) >> width == 0));
    }
    for part in layout.parts() {
        std::hint::black_box(part.of(words).map(|words| part.record.def().to_json(words)));
    }
    let saved = layout.write_tagged(words, true);
    layout.read_tagged(&saved, &mut defaults).unwrap();
    assert_eq!(layout.write_tagged(&defaults, true), saved);
}

fn deliver(body: &[u8]) -> bool {
    std::hint::black_box(read_old_letter::<Parcel>(body).is_ok());
    let Ok(words) = CATALOG.read_letter(Parcel::ID, body) else { return false };
    let bounced = CATALOG.write_letter(Parcel::ID, &words).unwrap();
    CATALOG.read_letter(Parcel::ID, &bounced).unwrap();
    true
}

fn compile(json: &str) -> bool {
    let Ok(catalog) = Schema::from_json(json).and_then(Catalog::new) else { return false };
    std::hint::black_box((catalog.schema().to_string(), catalog.schema().difference(CATALOG.schema())));
    for layout in catalog.schema().kinds.iter().map(|def| &catalog[def.id]) {
        let mut words = vec![0; layout.words()];
        for part in layout.parts().iter().filter(|part| !part.optional) {
            words[part.words.clone()].copy_from_slice(&part.record.blank());
        }
        if layout.check(&words).is_ok() {
            for role in Role::ALL {
                _ = layout.pack(role, &words);
            }
        }
    }
    true
}

fn saved<K: Kind>(entity: &K) -> Vec<u8> {
    CATALOG[K::ID].write_tagged(&entity.words(), true)
}

fn seeds() -> Vec<Vec<u8>> {
    let rng = &mut Rng::new(1);
    let mut walker = Walker { stunned: Some(Stunned), quest: Some(Quest::default()), ..Walker::default() };
    walker.sight.set_camera(Some(DVec3::X));
    let flight = Flight { position: Position::new(-1.5, 2.0, 9e6), rotation: rotation(rng) };
    let parcel = Parcel(Integers::any(rng), Floats::any(rng), Containers::any(rng, 9));
    let everything = saved(&Everything(flight, parcel.0, parcel.1, parcel.2, Fuse::default()));
    let mut of_version_1 = everything.clone();
    of_version_1[1] = 1;
    let seeds = [
        (WALKER, saved(&walker)),
        (DRONE, saved(&Drone(Controller(None), flight, Some(Sheet::default())))),
        (EVERYTHING, everything),
        (EVERYTHING, of_version_1),
        (LETTER, CATALOG.write_letter(Parcel::ID, &to_words(&parcel)).unwrap()),
        (SCHEMA, CATALOG.schema().to_json().into_bytes()),
    ];
    seeds.map(|(tag, bytes)| [vec![tag], bytes].concat()).into()
}
