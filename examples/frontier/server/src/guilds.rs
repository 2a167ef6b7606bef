//! Guilds: the roll, the bank and the talk. A guild is made by its first applicant, and ends with its last member.

use crate::economy::vault;
use crate::talk::{may_speak, notify};
use worldmesh::prelude::*;
use worldmesh_frontier_rules::*;

/// How long a guild stays awake, and so in its members' view, after it was last dealt with.
const AWAKE_S: f64 = 3.0;

fn topic_of(guild: EntityId) -> Topic {
    Topic(guild.to_bits())
}

pub(crate) fn build(game: &mut Game, tithe_s: f64) {
    game.keyed(|_| Guild::default());
    game.park_when_idle::<Guild>(AWAKE_S);
    roll(game);
    bank(game, tithe_s);
    // The guild has no part in this, and can stay parked.
    game.on_rpc::<Confide, (&Name, &Membership, &mut Voice)>(
        |cx, Confide(text), (name, member, mut voice)| {
            if let Some(guild) = member.guild
                && may_speak(cx, &mut voice)
            {
                cx.publish(topic_of(guild), Confided { speaker: name.0, text });
            }
        },
    );
}

/// Starts or stops a player's hearing a guild's talk, and seeing the guild.
fn set_following(topics: &mut Topics, sight: &mut Sight, guild: EntityId, follows: bool) {
    topics.set(topic_of(guild), follows).expect("a player is in one guild at a time");
    sight.set_relevant(guild, follows).expect("a player is in one guild at a time");
}

fn roll(game: &mut Game) {
    game.on_rpc::<Enlist, &mut Membership>(|cx, Enlist(name), mut member| {
        let name = name.trim();
        if !member.name.is_empty() {
            notify(cx, "Leave your guild first.");
        } else if name.is_empty() || name.contains(char::is_control) {
            notify(cx, "That is no name for a guild.");
        } else {
            member.name = Text::truncated(name);
            cx.send(Recipient::keyed::<Guild>(name), Apply);
        }
    });
    game.on::<Apply, &mut Roll>(|cx, _, mut roll| {
        if let Some(player) = cx.sender()
            && roll.0.push(Some(player)).is_ok()
        {
            cx.send(player, Admitted);
        } else {
            cx.refuse();
        }
    });
    game.on_bounce::<Apply, &mut Membership>(|cx, _, mut member| {
        *member = Membership::default();
        notify(cx, "That guild cannot take you now.");
    });

    game.on::<Admitted, (&mut Membership, &mut Topics, &mut Sight)>(
        |cx, _, (mut member, mut topics, mut sight)| {
            member.guild = cx.sender();
            if let Some(guild) = member.guild {
                set_following(&mut topics, &mut sight, guild, true);
            }
            notify(cx, &format!("You are one of the {}.", member.name));
        },
    );
    game.on_rpc::<Resign, (&mut Membership, &mut Topics, &mut Sight)>(
        |cx, _, (mut member, mut topics, mut sight)| {
            if let Some(guild) = member.guild {
                *member = Membership::default();
                set_following(&mut topics, &mut sight, guild, false);
                cx.send(guild, Resigned);
            }
        },
    );
    game.on::<Resigned, (&mut Roll, &Bank)>(|cx, _, (mut roll, bank)| {
        roll.0.retain(|member| *member != cx.sender());
        if let Some(last) = cx.sender()
            && roll.0.is_empty()
        {
            cx.send(last, Gift(bank.gold));
            cx.despawn();
        }
    });
}

/// A member's mail reaches the guild in order, so all that they send before they resign finds them on the roll.
fn bank(game: &mut Game, tithe_s: f64) {
    game.on_rpc::<Deposit, (&Membership, &mut Purse)>(|cx, Deposit(gold), (member, mut purse)| {
        if let Some(guild) = member.guild
            && purse.gold >= gold.into()
        {
            purse.gold -= u32::from(gold);
            cx.send(guild, Gift(gold.into()));
        } else {
            notify(cx, "That takes a guild, and the gold.");
        }
    });
    game.on::<Gift, &mut Bank>(move |cx, Gift(gold), mut bank| {
        let Some(sum) = bank.gold.checked_add(gold) else { return cx.refuse() };
        bank.gold = sum;
        if bank.tithe == Timer::OFF {
            bank.tithe = cx.timer(tithe_s);
        }
    });
    game.on_rpc::<Withdraw, &Membership>(|cx, Withdraw(gold), member| {
        if let Some(guild) = member.guild {
            cx.send(guild, Draft(gold));
        }
    });
    game.on::<Draft, &mut Bank>(|cx, Draft(gold), mut bank| {
        if let Some(member) = cx.sender()
            && bank.gold >= gold.into()
        {
            bank.gold -= u32::from(gold);
            cx.send(member, Gift(gold.into()));
        } else {
            cx.refuse();
        }
    });
    game.on_bounce::<Draft, ()>(|cx, _, ()| notify(cx, "The bank has too little."));

    game.on_timer::<Bank, &mut Bank>(move |cx, mut bank| {
        let tithe = bank.gold / 100;
        if tithe > 0 {
            bank.gold -= tithe;
            bank.tithe = cx.timer(tithe_s);
            cx.send(vault(), Gift(tithe));
        }
    });
    game.count::<Bank>(|bank, sums| sums.add("gold", bank.gold));
}
