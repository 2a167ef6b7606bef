//! Every type of field lies where the schema says, in the form that the header gives.

use super::*;
use crate::normalise::normalise;

#[derive(Field, Clone, Copy, Default)]
enum Choice {
    #[default]
    First = 2,
    Second = 7,
}

#[derive(Field, Clone, Copy, Default)]
struct Pair(i8, Choice);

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
struct Fixture(Place, Option<Marked>, Secrets);

#[derive(Component, Clone, Copy, Default)]
#[net(id = 4)]
struct Marked;

fn test_client() -> TestClient {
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
        [Pair(1, Choice::First), Pair(-1, Choice::Second)][..].try_into().unwrap(),
    );
    TestClient::of(Schema::of(|schema| schema.constant::<Fixture, _>(all)))
}

#[test]
fn each_field_is_read_at_its_offset() {
    let test = test_client();
    let float = f64::to_bits;
    let all = test.find(Group::Kinds, "Fixture.All");
    // SAFETY: the pointer is to a whole value.
    let words = output_of(|words: *mut [u64; 26], size| unsafe {
        worldmesh_read_constant(test.client, all, words.cast(), size)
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
        let info = test.describe(test.find(Group::Kinds, &format!("Fixture.All.{path}")));
        assert_eq!(
            (info.r#type, &words[info.offset as usize / 8..][..info.size as usize / 8]),
            (r#type, wanted),
            "{path}"
        );
    }
}

#[test]
fn the_schema_can_be_listed_and_says_what_the_game_declared() {
    let test = test_client();
    let info = |path| test.describe(test.find(Group::Kinds, path));
    let fixture = test.find(Group::Kinds, "Fixture");
    let ItemInfo { id, flags, children, .. } = info("Fixture");
    // SAFETY: the pointer is to a whole value.
    let child = |index| output_of(|item, _| unsafe { worldmesh_child(test.client, fixture, index, item) });
    let names: Vec<_> = (0..children).map(|index| text(test.describe(child(index)).name)).collect();
    assert_eq!(names, ["Place", "Marked", "Secrets", "All"]);
    assert_eq!((id, flags, child(0)), (9, ItemFlag::Static as u32, test.find(Group::Components, "Place")));

    let ItemInfo { min, max, step, width, .. } = info("Fixture.All.3");
    assert_eq!((min, max, step, width), (0.0, 1.0, 0.05, 32));
    assert_eq!((info("Fixture.All.2").max, info("Fixture.All.11").length), (f64::INFINITY, 3));
    assert_eq!(info("Fixture.All.11.item.1.Second").number, 7.0);
    let secrets = ["Fixture.Secrets.0.1", "Fixture.Secrets.1", "Fixture.Secrets.2"]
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
        (info("Fixture.Place").flags, info("Fixture.Place.0").r#type),
        (ItemFlag::Predicted as u32, Type::Position)
    );
    let rate = test.describe(test.find(Group::Settings, "tick_rate"));
    assert_eq!((rate.number, &*text(rate.text)), (30.0, "30"));
}

#[test]
fn any_words_are_normalised_to_what_the_rust_type_would_hold() {
    #[derive(Component, Clone, Copy, Default)]
    #[net(id = 1)]
    struct Loose(List<[f32; 2], 3>, Blob<11>, Text<3>);

    let fields = Loose::def().record.fields;
    let mut rng = Rng::new(1);
    for _ in 0..200 {
        let mut words: Vec<_> = (0..Loose::WORDS).map(|_| rng.bits()).collect();
        // The three lengths, some of which are above their capacities.
        words[0] = rng.below(6);
        words[7] = rng.below(16);
        words[10] = rng.below(6);
        words[1..7].fill_with(|| rng.unit().to_bits());
        let value = Loose::read(&words);
        normalise(&fields, &mut words);
        assert_eq!(words, worldmesh_model::to_words(&Loose(value.0, value.1, Text::truncated(&value.2))));
    }
}

#[test]
fn an_instance_is_never_folded_into_the_open_world_or_the_placeless_space() {
    use crate::api::entities::fold_space;
    assert_eq!([SpaceId::OPEN, SpaceId(14), SpaceId::PLACELESS].map(fold_space), [0, 14, u32::MAX]);
    for number in [1 << 33, (1 << 34) - 1, 3 * u64::from(u32::MAX - 1), 3 * u64::from(u32::MAX - 1) - 1] {
        assert!(![0, u32::MAX].contains(&fold_space(SpaceId(number))), "{number}");
    }
}
