//! Three versions of one game, in which players post coins to each other.

use std::sync::Arc;
use worldmesh_client::{Behaviour, Client, InputError};
use worldmesh_game::api::{Game, Phase, Recipient, Rules};
use worldmesh_model::prelude::*;

pub const COINS: u16 = 500;
pub const SILVER: u16 = 7;

#[derive(Component, Clone, Copy, Debug, Default, PartialEq)]
#[net(id = 1)]
pub struct Place(pub Position);

/// The number of the account to post a coin to.
#[derive(Rpc, Clone, Copy)]
#[net(id = 1)]
pub struct Tip(pub u8);

fn somewhere(rng: &mut Rng) -> Place {
    Place(Position::new(rng.range(-30.0..30.0), 0.0, rng.range(-30.0..30.0)))
}

fn begin(game: &mut Game, version: u32) {
    let settings = game.settings();
    settings.version = version;
    settings.cell_size_m = 16.0;
    settings.interest_radius_m = 24.0;
    game.system::<&mut Place>(Phase::Act, |_, mut place| place.0.x = (place.0.x + 30.3) % 60.0 - 30.0);
    game.balance("coins", "minted");
}

pub fn rules(build: impl FnOnce(&mut Game)) -> Arc<Rules> {
    Rules::new(build).unwrap()
}

pub struct Tipper(pub Rng);

impl Behaviour for Tipper {
    fn act(&mut self, client: &mut Client) -> Result<(), InputError> {
        if self.0.chance(0.1) { client.call(&Tip(self.0.below(7) as u8)) } else { Ok(()) }
    }
}

pub mod v1 {
    use super::*;

    #[derive(Component, Clone, Copy, Debug, Default, PartialEq)]
    #[net(id = 2, durable)]
    pub struct Purse {
        #[net(id = 1)]
        pub coins: u16,
        #[net(id = 2)]
        pub silver: u16,
        #[net(id = 3)]
        pub motto: Text<8>,
    }

    #[derive(Kind, Default)]
    #[net(id = 1)]
    pub struct Player(pub Place, pub Purse);

    #[derive(Kind, Default)]
    #[net(id = 2)]
    pub struct Weed(pub Place);

    #[derive(Message, Clone, Copy)]
    #[net(id = 1, durable)]
    pub struct Post {
        #[net(id = 1)]
        pub coins: u8,
        #[net(id = 2)]
        pub stamp: u8,
    }

    #[derive(Message, Clone, Copy)]
    #[net(id = 2, durable, outside)]
    pub struct Silver(pub u8);

    #[derive(Message, Clone, Copy)]
    #[net(id = 3, durable, outside)]
    pub struct Advert;

    pub fn build(game: &mut Game) {
        begin(game, 1);
        game.kind::<Weed>();
        game.generate(|world| {
            for _ in 0..5 {
                let place = somewhere(&mut world.rng);
                world.spawn(Weed(place));
            }
        });
        game.avatar(|login| {
            Player(
                somewhere(&mut login.rng),
                Purse { coins: COINS, silver: SILVER, motto: Text::truncated("hi") },
            )
        });
        game.on_rpc::<Tip, &mut Purse>(|cx, Tip(to), mut purse| {
            purse.coins -= 1;
            cx.send(Recipient::account(&format!("bot-{to}")), Post { coins: 1, stamp: 9 });
        });
        game.on::<Post, &mut Purse>(|_, post, mut purse| purse.coins += u16::from(post.coins));
        game.on_bounce::<Post, &mut Purse>(|_, post, mut purse| purse.coins += u16::from(post.coins));
        game.on::<Silver, &mut Purse>(|_, silver, mut purse| purse.silver += u16::from(silver.0));
        game.on::<Advert, ()>(|_, _, ()| {});
        game.count::<Purse>(|purse, sums| {
            sums.add("coins", purse.coins);
            sums.add("minted", COINS);
        });
        game.count_mail::<Post>(|post, sums| sums.add("coins", post.coins));
    }
}

/// Coins are widened and renamed, a title is added, the motto goes, and silver becomes gems in a new component.
pub mod v2 {
    use super::*;

    #[derive(Component, Clone, Copy, Debug, PartialEq)]
    #[net(id = 2, durable)]
    pub struct Wallet {
        #[net(id = 4)]
        pub title: u8,
        #[net(id = 1)]
        pub money: i64,
    }

    impl Default for Wallet {
        fn default() -> Self {
            Self { title: 3, money: 0 }
        }
    }

    #[derive(Component, Clone, Copy, Debug, Default, PartialEq)]
    #[net(id = 3, durable)]
    pub struct Gems(pub u32);

    #[derive(Kind, Default)]
    #[net(id = 1)]
    pub struct Player(pub Gems, pub Place, pub Wallet);

    #[derive(Message, Clone, Copy)]
    #[net(id = 1, durable)]
    pub struct Post {
        #[net(id = 3, min = 1, max = 5)]
        pub class: u8,
        #[net(id = 1)]
        pub coins: u32,
    }

    #[derive(Message, Clone, Copy)]
    #[net(id = 4, durable)]
    pub struct Parcel(pub u32);

    /// All that the hook needs of the old purse.
    #[derive(Component, Clone, Copy, Default)]
    #[net(id = 2)]
    pub struct OldPurse {
        #[net(id = 2)]
        silver: u16,
    }

    pub fn provide(game: &mut Game) {
        for name in ["Purse.motto", "Post.stamp", "Advert", "Weed"] {
            game.retire(2, name);
        }
        game.migrate::<OldPurse, Gems>(2, |old, gems| gems.0 = 10 * u32::from(old.silver));
        game.migrate_mail::<v1::Silver, Parcel>(2, |silver| Parcel(10 * u32::from(silver.0)));
    }

    pub fn post(game: &mut Game) {
        game.on_rpc::<Tip, &mut Wallet>(|cx, Tip(to), mut wallet| {
            wallet.money -= 1;
            cx.send(Recipient::account(&format!("bot-{to}")), Post { coins: 1, class: 2 });
        });
        game.on::<Post, &mut Wallet>(|_, post, mut wallet| wallet.money += i64::from(post.coins));
        game.on_bounce::<Post, &mut Wallet>(|_, post, mut wallet| wallet.money += i64::from(post.coins));
        game.count::<Wallet>(|wallet, sums| {
            sums.add("coins", wallet.money);
            sums.add("minted", COINS);
        });
        game.count_mail::<Post>(|post, sums| sums.add("coins", post.coins));
    }

    /// With nothing said of version 1.
    pub fn bare(game: &mut Game) {
        begin(game, 2);
        game.settings().cell_size_m = 20.0;
        post(game);
        game.avatar(|login| {
            Player(Gems(70), somewhere(&mut login.rng), Wallet { title: 1, money: COINS.into() })
        });
        game.on::<Parcel, &mut Gems>(|_, parcel, mut gems| gems.0 += parcel.0);
        game.count::<Gems>(|gems, sums| sums.add("gems", gems.0));
        game.count_mail::<Parcel>(|parcel, sums| sums.add("gems", parcel.0));
    }

    pub fn build(game: &mut Game) {
        bare(game);
        provide(game);
    }
}

/// Gems become shards, a hundred to each.
pub mod v3 {
    use super::*;

    #[derive(Component, Clone, Copy, Debug, Default, PartialEq)]
    #[net(id = 4, durable)]
    pub struct Shards(pub u64);

    #[derive(Kind, Default)]
    #[net(id = 1)]
    pub struct Player(pub Place, pub v2::Wallet, pub Shards);

    #[derive(Message, Clone, Copy)]
    #[net(id = 5, durable)]
    pub struct Sack(pub u64);

    /// With nothing said of version 1.
    pub fn forgetful(game: &mut Game) {
        begin(game, 3);
        v2::post(game);
        game.avatar(|_| Player::default());
        game.on::<Sack, &mut Shards>(|_, sack, mut shards| shards.0 += sack.0);
        game.migrate::<v2::Gems, Shards>(3, |gems, shards| shards.0 = 100 * u64::from(gems.0));
        game.migrate_mail::<v2::Parcel, Sack>(3, |parcel| Sack(100 * u64::from(parcel.0)));
    }

    pub fn build(game: &mut Game) {
        forgetful(game);
        v2::provide(game);
    }
}
