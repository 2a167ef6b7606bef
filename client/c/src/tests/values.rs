//! Every type of field lies where the schema says, in the form that the header gives.

use super::*;
use crate::words::tidy;

#[derive(Field, Clone, Copy, Default)]
enum Mood {
    #[default]
    Calm = 2,
    Cross = 7,
}

#[derive(Field, Clone, Copy, Default)]
struct Pair(i8, Mood);

#[derive(Component, Clone, Copy, Default)]
#[net(id = 2)]
struct All(
    bool,
    #[net(min = -5, max = 5)] i16,
    u64,
    #[net(min = 0, max = 1, step = 0.05)] f32,
    DVec2,
    Angle,
    Quat,
    Option<EntityId>,
    Text<9>,
    Blob<3>,
    [u8; 2],
    List<Pair, 3>,
);

#[derive(Component, Clone, Copy, Default)]
#[net(id = 3)]
struct Secrets(#[net(audience = Autonomous)] Pair, #[net(audience = Authority)] Timer, Teleports);

#[derive(Kind, Default)]
#[net(id = 9, static)]
struct Chest(Place, Option<Marked>, Secrets);

#[derive(Component, Clone, Copy, Default)]
#[net(id = 4)]
struct Marked;

fn engine() -> Engine {
    let all = All(
        true,
        -4,
        u64::MAX,
        0.1,
        DVec2::new(0.1, -2.0),
        Angle(1.5),
        Quat::IDENTITY,
        EntityId::from_bits(77),
        Text::truncated("nine byte"),
        [0, 255][..].try_into().unwrap(),
        [3, 4],
        [Pair(1, Mood::Calm), Pair(-1, Mood::Cross)][..].try_into().unwrap(),
    );
    Engine::of(Schema::of(|schema| schema.constant::<Chest, _>(all)))
}

#[test]
fn each_field_is_read_at_its_offset() {
    let (engine, float) = (engine(), f64::to_bits);
    let all = engine.find(Group::Kinds, "Chest.All");
    // SAFETY: the pointer is to a whole value.
    let words = given(|words: *mut [u64; 26], size| unsafe {
        worldmesh_read_constant(engine.client, all, words.cast(), size)
    });
    let fields: [(&str, Type, &[u64]); 15] = [
        ("0", Type::Bool, &[1]),
        ("1", Type::Int, &[-4i64 as u64]),
        ("2", Type::Uint, &[u64::MAX]),
        ("3", Type::Float, &[float(0.1f32.into())]),
        ("4", Type::Vector, &[float(0.1), float(-2.0)]),
        ("5", Type::Angle, &[float(1.5)]),
        ("6", Type::Quat, &[0, 0, 0, float(1.0)]),
        ("7", Type::Entity, &[77]),
        ("8", Type::Text, &[9, u64::from_le_bytes(*b"nine byt"), b'e'.into()]),
        ("9", Type::Bytes, &[2, 0xff00]),
        ("10", Type::Array, &[3, 4]),
        ("10.item", Type::Uint, &[3]),
        ("11", Type::List, &[2, 1, 2, u64::MAX, 7, 0, 0]),
        ("11.item", Type::Struct, &[1, 2]),
        ("11.item.1", Type::Enum, &[2]),
    ];
    for (path, r#type, wanted) in fields {
        let info = engine.describe(engine.find(Group::Kinds, &format!("Chest.All.{path}")));
        assert_eq!(
            (info.r#type, &words[info.offset as usize / 8..][..info.size as usize / 8]),
            (r#type, wanted),
            "{path}"
        );
    }
}

#[test]
fn the_schema_can_be_listed_and_says_what_the_game_declared() {
    let engine = engine();
    let info = |path| engine.describe(engine.find(Group::Kinds, path));
    let (chest, ItemInfo { id, flags, children, .. }) = (engine.find(Group::Kinds, "Chest"), info("Chest"));
    // SAFETY: the pointer is to a whole value.
    let child = |index| given(|item, _| unsafe { worldmesh_child(engine.client, chest, index, item) });
    let names: Vec<_> = (0..children).map(|index| text(engine.describe(child(index)).name)).collect();
    assert_eq!(names, ["Place", "Marked", "Secrets", "All"]);
    assert_eq!((id, flags, child(0)), (9, ItemFlag::Static as u32, engine.find(Group::Components, "Place")));

    let ItemInfo { min, max, step, width, .. } = info("Chest.All.3");
    assert_eq!((min, max, step, width), (0.0, 1.0, 0.05, 32));
    assert_eq!((info("Chest.All.2").max, info("Chest.All.11").length), (f64::INFINITY, 3));
    assert_eq!(info("Chest.All.11.item.1.Cross").number, 7.0);
    let secrets = ["Chest.Secrets.0.1", "Chest.Secrets.1", "Chest.Secrets.2"]
        .map(|path| (info(path).r#type, info(path).flags));
    assert_eq!(
        secrets,
        [
            (Type::Enum, ItemFlag::Autonomous as u32),
            (Type::Timer, ItemFlag::Hidden as u32),
            (Type::Teleports, 0)
        ]
    );
    assert_eq!(
        (info("Chest.Place").flags, info("Chest.Place.0").r#type),
        (ItemFlag::Predicted as u32, Type::Position)
    );
    let rate = engine.describe(engine.find(Group::Settings, "tick_rate"));
    assert_eq!((rate.number, &*text(rate.text)), (30.0, "30"));
}

#[test]
fn any_words_are_tidied_to_what_the_rust_type_would_hold() {
    #[derive(Component, Clone, Copy, Default)]
    #[net(id = 1)]
    struct Loose(List<[f32; 2], 3>, Blob<11>, Text<3>);

    let (fields, mut rng) = (Loose::def().record.fields, Rng::new(1));
    for _ in 0..200 {
        let mut words: Vec<_> = (0..Loose::WORDS).map(|_| rng.bits()).collect();
        (words[0], words[7], words[10]) = (rng.below(6), rng.below(16), rng.below(6));
        words[1..7].fill_with(|| rng.unit().to_bits());
        let value = Loose::read(&words);
        tidy(&fields, &mut words);
        assert_eq!(words, worldmesh_model::to_words(&Loose(value.0, value.1, Text::truncated(&value.2))));
    }
}

#[test]
fn an_instance_is_never_folded_into_the_open_world_or_the_placeless_space() {
    use crate::api::entities::fold;
    assert_eq!([SpaceId::OPEN, SpaceId(14), SpaceId::PLACELESS].map(fold), [0, 14, u32::MAX]);
    for number in [1 << 33, (1 << 34) - 1, 3 * u64::from(u32::MAX - 1), 3 * u64::from(u32::MAX - 1) - 1] {
        assert!(![0, u32::MAX].contains(&fold(SpaceId(number))), "{number}");
    }
}
