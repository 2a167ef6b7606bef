//! The tagged form: its bytes, what it outlives, and what it refuses.

use crate::declared::*;
use crate::everything::{self, Bag, Everything, Gift, Mood, Motion, Pouch, layout, state};
use crate::seeded;
use proptest::collection::vec;
use proptest::prelude::any;
use proptest::{prop_assert, prop_assert_eq, proptest};
use worldmesh_model::bytes::{Malformed, Reader, put_varint, unzigzag, zigzag};
use worldmesh_model::prelude::*;
use worldmesh_model::{Catalog, Precision, Role, Shape, to_words};

/// Saves `old` as the one field of a component, and loads it where that field has the type `New`.
fn load<Old: Field, New: Field + Default>(old: Old) -> Result<New, String> {
    let catalog = |shape| Catalog::new(thing(vec![field(1, shape)])).unwrap();
    let bytes = catalog(Old::shape())[THING].write_tagged(&[vec![0; 3], to_words(&old)].concat(), false);
    let mut words = [vec![0; 3], to_words(&New::default())].concat();
    catalog(New::shape())[THING].read_tagged(&bytes, &mut words).map_err(|error| error.to_string())?;
    Ok(New::read(&words[3..]))
}

fn list<T: Copy + Default, const N: usize>(items: &[T]) -> List<T, N> {
    items.try_into().unwrap()
}

#[derive(Field, Clone, Copy, Debug, Default, PartialEq)]
struct Sword {
    #[net(id = 1)]
    damage: u8,
    #[net(id = 2)]
    name: Text<4>,
}

#[derive(Field, Clone, Copy, Debug, PartialEq)]
struct LaterSword {
    #[net(id = 3, min = 1, max = 9)]
    level: u8,
    #[net(id = 2)]
    name: Text<20>,
    #[net(id = 4)]
    grip: Quat,
    #[net(id = 5)]
    moods: [Mood; 2],
    #[net(id = 6, min = -2, max = -1, step = 0.5)]
    curse: f32,
    #[net(id = 1)]
    damage: i32,
}

impl Default for LaterSword {
    fn default() -> Self {
        Self {
            level: 5,
            name: Text::default(),
            grip: Quat::IDENTITY,
            moods: [Mood::Angry; 2],
            curse: -2.0,
            damage: 0,
        }
    }
}

fn swords() -> (Sword, LaterSword) {
    let later = LaterSword { damage: 200, name: Text::truncated("Edge"), ..Default::default() };
    (Sword { damage: 200, name: Text::truncated("Edge") }, later)
}

#[test]
fn fields_may_be_reordered_and_added_and_new_ones_keep_their_defaults() {
    let (sword, later) = swords();
    assert_eq!(load(sword), Ok(later));
}

#[test]
fn a_field_added_to_the_items_of_a_list_gets_its_allowed_value_nearest_zero() {
    let (sword, later) = swords();
    let later = LaterSword { level: 1, moods: [Mood::Calm; 2], curse: -1.0, ..later };
    assert_eq!(load(list::<_, 2>(&[sword; 2])), Ok(list::<_, 3>(&[later; 2])));
}

#[test]
fn fields_may_be_widened() {
    assert_eq!(load(u8::MAX), Ok(255i16));
    assert_eq!(load(i8::MIN), Ok(-128i64));
    assert_eq!(load(u32::MAX), Ok(u64::from(u32::MAX)));
    assert_eq!(load(0.1f32), Ok(f64::from(0.1f32)));
    assert_eq!(load(Vec2::new(1.0, 2.0)), Ok(DVec3::new(1.0, 2.0, 0.0)));
    assert_eq!(load([1u8, 2]), Ok([1u16, 2, 0]));
}

#[test]
fn a_value_that_no_longer_fits_is_refused_by_name() {
    assert_eq!(load::<_, u8>(256u16).unwrap_err(), "C2.f1 is 256, outside 0 to 255");
    assert_eq!(load::<_, u64>(-1i8).unwrap_err(), "C2.f1 is -1, which its type cannot hold");
    assert_eq!(
        load::<_, i64>(1u64 << 63).unwrap_err(),
        "C2.f1 is 9223372036854775808, which its type cannot hold"
    );
    assert!(load::<_, f32>(1e39f64).unwrap_err().starts_with("C2.f1 is 1000"));
    assert_eq!(load::<_, List<u8, 2>>([1u8; 3]).unwrap_err(), "C2.f1 has more than 2 items");
    #[derive(Field, Clone, Copy)]
    struct LongName(u8, Text<9>);
    let error = load::<_, [Sword; 1]>([LongName(0, Text::truncated("Excalibur"))]).unwrap_err();
    assert_eq!(error, "C2.f1.name has length 9, above its capacity of 4");
}

#[test]
fn what_the_schema_lacks_is_refused_rather_than_lost() {
    let error = load::<_, Sword>(LaterSword::default()).unwrap_err();
    assert_eq!(error, "malformed data: it has a field that the schema lacks");
    let error = layout().read_tagged(&[1, 1, 99, 0], &mut Everything::default().words());
    assert_eq!(error, Err(Malformed("it has a component that its kind lacks").into()));
}

#[test]
fn earlier_versions_are_read_and_later_ones_refused() {
    let mut schema = thing(vec![of::<u8>(Precision::default())]);
    schema.settings.version = 5;
    let catalog = Catalog::new(schema).unwrap();
    let read = |bytes: &[u8]| catalog[THING].read_tagged(bytes, &mut [0; 4]);
    assert_eq!([read(&[1, 4]), read(&[1, 5])], [Ok(()), Ok(())]);
    assert_eq!(read(&[1, 6]), Err(Malformed("it was written by a later version of the game").into()));
    assert_eq!(read(&[2, 5]), Err(Malformed("it was written by a later version of worldmesh").into()));
}

/// Saved worlds hold these bytes. A change here needs a new format number.
#[test]
fn the_format_is_fixed() {
    #[derive(Field, Clone, Copy)]
    struct Sample(bool, u16, u8, i8, f32, Text<4>, Pouch, Option<EntityId>, #[net(id = 300)] Blob<200>);
    let Shape::Struct { fields } = Sample::shape() else { unreachable!() };
    let catalog = Catalog::new(thing(fields)).unwrap();
    let pouch = Pouch { mood: Mood::Angry, coins: list(&[7, 0]) };
    let blob = [9; 128][..].try_into().unwrap();
    let sample =
        Sample(true, 0x1234, 0, -2, 1.5, Text::truncated("hé"), pouch, EntityId::from_bits(0x10000), blob);
    let words = [to_words(&Position::new(1.0, 0.0, -2.0)), to_words(&sample)].concat();
    let bytes = [
        &[1, 1][..],
        &[1, 29, 1, 27],
        &[8, 0, 0, 0, 0, 0, 0, 0xF0, 0x3F],
        &[8, 0, 0, 0, 0, 0, 0, 0, 0],
        &[8, 0, 0, 0, 0, 0, 0, 0, 0xC0],
        &[2, 0xB2, 1],
        &[1, 1, 1],
        &[2, 2, 0x34, 0x12],
        &[3, 0],
        &[4, 9, 2, 0, 0, 0, 0, 0, 0, 0, 1],
        &[5, 4, 0, 0, 0xC0, 0x3F],
        &[6, 3, b'h', 0xC3, 0xA9],
        &[7, 8, 1, 1, 5, 2, 3, 1, 7, 0],
        &[8, 3, 0, 0, 1],
        &[0xAC, 2, 0x80, 1],
        &[9; 128],
    ]
    .concat();
    assert_eq!(catalog[THING].write_tagged(&words, false), bytes);
    let mut read = vec![0; words.len()];
    assert_eq!((catalog[THING].read_tagged(&bytes, &mut read), read), (Ok(()), words));
}

#[test]
fn a_varint_beyond_its_type_is_refused() {
    let too_large = Malformed("a number is too large");
    assert_eq!(Reader::new(&[0x80, 2]).varint::<u8>(), Err(too_large));
    assert_eq!(Reader::new(&[&[0xFF; 9][..], &[2]].concat()).varint::<u64>(), Err(too_large));
    assert_eq!(Reader::new(&[0x80; 11]).varint::<u64>(), Err(too_large));
    assert_eq!(Reader::new(&[0xFF, 0xFF, 0xFF, 0xFF, 0x0F, 1]).prefixed(), Err(Malformed("it ends early")));
}

/// Whether `bytes` are accepted as an entity. If so, it can be saved again without loss.
fn accepted(bytes: &[u8]) -> bool {
    let mut words = Everything::default().words();
    let mut again = Everything::default().words();
    let accepted = layout().read_tagged(bytes, &mut words).is_ok();
    if accepted {
        assert_eq!(layout().read_tagged(&layout().write_tagged(&words, true), &mut again), Ok(()));
        assert_eq!(layout().pack(Role::Server, &again), layout().pack(Role::Server, &words));
    }
    accepted
}

proptest! {
    #![proptest_config(seeded(32))]

    #[test]
    fn a_truncated_entity_is_refused_unless_it_ends_between_components(state in state()) {
        let bytes = layout().write_tagged(&state.words(), true);
        prop_assert_eq!((0..bytes.len()).filter(|len| accepted(&bytes[..*len])).count(), layout().parts().len());
    }

    #[test]
    fn a_damaged_entity_is_refused_or_sound(state in state(), changes in vec(any::<(usize, u8)>(), 100)) {
        let bytes = layout().write_tagged(&state.words(), true);
        let refused = changes.into_iter().filter(|(at, byte)| {
            let mut damaged = bytes.clone();
            damaged[at % bytes.len()] = *byte;
            !accepted(&damaged)
        });
        prop_assert!(refused.count() > 0);
    }

    #[test]
    fn arbitrary_bytes_are_refused_or_sound(samples in vec(vec(0u8..12, 0..24), 100)) {
        let catalog = everything::catalog();
        let mut refused = 0;
        let (gift, _) = catalog.message(Gift::ID).unwrap();
        for bytes in samples {
            refused += usize::from(!accepted(&[&[1, 1], &bytes[..]].concat()));
            let mut words = vec![0; gift.words()];
            prop_assert!(gift.read_tagged(&bytes, &mut words).is_err() || gift.check(&words).is_ok());
            prop_assert!(catalog.read_action(&bytes).is_err());
        }
        prop_assert!(refused > 0);
    }

    #[test]
    fn arbitrary_lanes_give_values_within_capacity(noise in vec(any::<u32>(), 300)) {
        for role in Role::ALL {
            let lanes = &noise[..layout().view(role).widths().len()];
            let bag: Bag = layout().get(role, lanes).unwrap();
            let motion: Motion = layout().get(role, lanes).unwrap();
            prop_assert!(bag.name.len() <= 13 && bag.pouches.len() <= 3 && motion.cooldowns.len() <= 2);
        }
    }

    #[test]
    fn varints_and_zigzags_come_back(signed in any::<i32>()) {
        for value in (0..64).flat_map(|shift| [1 << shift, u64::MAX >> shift]) {
            let mut bytes = Vec::new();
            put_varint(&mut bytes, value);
            prop_assert_eq!(Reader::new(&bytes).varint(), Ok(value));
        }
        prop_assert_eq!(unzigzag(zigzag(signed)), signed);
        prop_assert_eq!([0, -1, 1, i32::MIN].map(zigzag), [0, 1, 2, u32::MAX]);
    }
}
