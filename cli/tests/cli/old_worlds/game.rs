//! The game of the kept worlds. Its names, ids and settings are in those worlds, so they must never change.

use worldmesh::prelude::*;

/// Of the two generated stones.
pub const STONES: [[f64; 3]; 2] = [[0.125, 0.0, -64.0], [-9_000_000.5, 12.0, 9_000_000.25]];

#[derive(Component, Clone, Copy, Default)]
#[net(id = 1)]
struct Place(#[net(id = 1)] Position);

#[derive(Kind, Default)]
#[net(id = 2, static)]
struct Stone(Place);

fn at([x, y, z]: [f64; 3]) -> Place {
    Place(Position::new(x, y, z))
}

fn begin(game: &mut Game, version: u32) {
    let settings = game.settings();
    settings.name = "keepsake".into();
    settings.version = version;
    settings.tick_rate = 20;
    game.setting("greeting", "Grüß dich".to_owned(), ..);
    game.kind::<Stone>();
    game.generate(|world| _ = STONES.map(|place| world.spawn(Stone(at(place)))));
}

pub mod v1 {
    use super::*;

    #[derive(Component, Clone, Copy, Default)]
    #[net(id = 2, durable)]
    pub struct Purse {
        #[net(id = 1)]
        coins: u16,
        #[net(id = 2)]
        pub silver: u16,
        #[net(id = 3)]
        motto: Text<8>,
    }

    #[derive(Kind, Default)]
    #[net(id = 1)]
    struct Hero(Place, Purse);

    #[derive(Message, Clone, Copy)]
    #[net(id = 1, durable, outside)]
    pub struct Silver(pub u16);

    pub fn build(game: &mut Game) {
        begin(game, 1);
        game.avatar(|_| {
            Hero(at([3.0, 0.0, 4.0]), Purse { coins: 100, silver: 7, motto: Text::truncated("Onward") })
        });
        game.message::<Silver>();
    }
}

pub mod v2 {
    use super::*;

    #[derive(Component, Clone, Copy, Default)]
    #[net(id = 2, durable)]
    struct Purse {
        #[net(id = 1)]
        coins: u32,
    }

    #[derive(Component, Clone, Copy, Default)]
    #[net(id = 3, durable)]
    struct Gems(u32);

    #[derive(Component, Clone, Copy, Default)]
    #[net(id = 4, durable)]
    struct Alarm(Timer);

    #[derive(Field, Clone, Copy, Default)]
    enum Metal {
        #[default]
        Tin = 0,
        Gold = 70_000,
    }

    #[derive(Field, Clone, Copy, Default)]
    struct Stack {
        #[net(id = 1)]
        metal: Metal,
        #[net(id = 2, min = -9, max = 9)]
        count: i8,
    }

    /// A field of each type that no other component has.
    #[derive(Component, Clone, Copy, Default)]
    #[net(id = 5, durable)]
    struct Hoard {
        #[net(id = 1)]
        locked: bool,
        #[net(id = 2, audience = Authority)]
        highest: u64,
        #[net(id = 3, audience = Server)]
        lowest: i64,
        #[net(id = 4, min = 0, max = 10, step = 1)]
        weight: f32,
        #[net(id = 5)]
        worth: f64,
        #[net(id = 6)]
        size: Vec3,
        #[net(id = 7)]
        facing: Angle,
        #[net(id = 8)]
        tilt: Quat,
        #[net(id = 9)]
        stone: Option<EntityId>,
        #[net(id = 10)]
        label: Text<16>,
        #[net(id = 11)]
        seal: Blob<4>,
        #[net(id = 12)]
        dials: [u8; 3],
        #[net(id = 13)]
        stacks: List<Stack, 4>,
        #[net(id = 300)]
        jumps: Teleports,
    }

    #[derive(Component, Clone, Copy, Default)]
    #[net(id = 6, transient)]
    struct Glint(u8);

    #[derive(Kind, Default)]
    #[net(id = 1)]
    struct Hero(Place, Purse, Gems, Sight, Topics);

    #[derive(Kind, Default)]
    #[net(id = 3, range = 10)]
    struct Chest(Place, Purse, Hoard, Glint, Groups, Controller, Option<Gems>, Option<Alarm>);

    #[derive(Kind, Default)]
    #[net(id = 4, range = 10)]
    struct Lid(Place, Purse, Attachment);

    #[derive(Kind, Default)]
    #[net(id = 5, placeless)]
    struct Guild(Purse, Alarm);

    #[derive(Kind, Default)]
    #[net(id = 6)]
    struct Vault(Place, Purse);

    #[derive(Message, Clone, Copy)]
    #[net(id = 2, durable, outside)]
    struct Pay(u32);

    #[derive(Message, Clone, Copy)]
    #[net(id = 3, durable)]
    struct Parcel(u32);

    /// Has its receiver pay Ada.
    #[derive(Message, Clone, Copy)]
    #[net(id = 4, durable, outside)]
    struct Tip(u32);

    #[derive(Message, Clone, Copy)]
    #[net(id = 5, durable, outside)]
    struct Build(u32);

    /// Parks its receiver, which earns a coin when it wakes after this many seconds.
    #[derive(Message, Clone, Copy)]
    #[net(id = 6, durable, outside)]
    struct Sleep(u32);

    #[derive(Event, Clone, Copy)]
    #[net(id = 1, outside)]
    struct Built {
        #[net(id = 1)]
        chest: Option<EntityId>,
        #[net(id = 2)]
        lid: Option<EntityId>,
    }

    #[derive(Event, Clone, Copy)]
    #[net(id = 2, outside)]
    struct Woke;

    fn chest(coins: u32) -> Chest {
        let mut hoard = Hoard {
            locked: true,
            highest: u64::MAX,
            lowest: i64::MIN,
            weight: 2.25,
            worth: -0.1,
            size: Vec3::new(1.0, 0.5, 0.75),
            facing: Angle(1.5),
            tilt: Quat::from_xyzw(0.5, -0.5, 0.5, 0.5),
            stone: EntityId::from_bits(2),
            label: Text::truncated("Zoë's \"宝\""),
            seal: Blob::try_from(&[0, 0xff, 0][..]).unwrap(),
            dials: [0, 128, 255],
            ..Hoard::default()
        };
        hoard.stacks.push(Stack { metal: Metal::Gold, count: -9 }).unwrap();
        hoard.stacks.push(Stack::default()).unwrap();
        hoard.jumps.flag();
        let mut groups = Groups::none();
        groups.set(77, true).unwrap();
        Chest(
            at([-200.0, 1.0, 30.0]),
            Purse { coins },
            hoard,
            Glint(1),
            groups,
            Controller(None),
            Some(Gems(4)),
            None,
        )
    }

    /// With `has_bug`, a payment of 13 panics.
    pub fn build(game: &mut Game, has_bug: bool) {
        begin(game, 2);
        game.retire(2, "Purse.motto");
        game.migrate::<v1::Purse, Gems>(2, |old, gems| gems.0 = 10 * u32::from(old.silver));
        game.migrate_mail::<v1::Silver, Parcel>(2, |silver| Parcel(10 * u32::from(silver.0)));

        game.kind::<Chest>();
        game.kind::<Lid>();
        game.event::<Built>();
        game.event::<Woke>();
        game.constant::<Stone, _>(Gems(9));
        game.avatar(|_| Hero::default());
        game.keyed(|_| Guild::default());
        game.instance(Instancing::pinned().closes_after(f64::INFINITY), |new| {
            new.spawn(Stone(at([500.0, 0.0, 0.0])));
            Vault(at([1.0, 2.0, 3.0]), Purse::default())
        });

        game.on::<Pay, &mut Purse>(move |_, Pay(coins), mut purse| {
            assert!(!has_bug || coins != 13, "thirteen is unlucky");
            purse.coins += coins;
        });
        game.on::<Parcel, &mut Gems>(|_, Parcel(count), mut gems| gems.0 += count);
        game.on::<Tip, ()>(|cx, Tip(coins), ()| cx.send(Recipient::account("ada"), Pay(coins)));
        game.on::<Build, ()>(|cx, Build(coins), ()| {
            let chest = Some(cx.spawn(chest(coins)));
            let hinge = Attachment { parent: chest, offset: Vec3::Y };
            let lid = Some(cx.spawn(Lid(at([-200.0, 2.0, 30.0]), Purse::default(), hinge)));
            cx.emit(Built { chest, lid });
        });
        game.on::<Sleep, &mut Alarm>(|cx, Sleep(seconds), mut alarm| {
            alarm.0 = cx.timer(seconds.into());
            cx.park();
        });
        game.on_timer::<Alarm, &mut Purse>(|cx, mut purse| {
            purse.coins += 1;
            cx.emit(Woke);
        });
    }
}
