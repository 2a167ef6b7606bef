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
            if let Some(guild) = member.guild.filter(|_| may_speak(cx, &mut voice)) {
                cx.publish(topic_of(guild), Confided { speaker: name.0, text });
            }
        },
    );
}

fn roll(game: &mut Game) {
    game.on_rpc::<Enlist, &mut Membership>(|cx, Enlist(name), mut member| match name.trim() {
        _ if !member.name.is_empty() => notify(cx, "Leave your guild first."),
        name if name.is_empty() || name.contains(char::is_control) => {
            notify(cx, "That is no name for a guild.")
        }
        name => {
            member.name = Text::truncated(name);
            cx.send(Recipient::keyed::<Guild>(name), Apply);
        }
    });
    game.on::<Apply, &mut Roll>(|cx, _, mut roll| match cx.sender() {
        Some(player) if roll.0.push(Some(player)).is_ok() => cx.send(player, Admitted),
        _ => cx.refuse(),
    });
    game.on_bounce::<Apply, &mut Membership>(|cx, _, mut member| {
        *member = Membership::default();
        notify(cx, "That guild cannot take you now.");
    });
    let follow = |guild: EntityId, (topics, sight): (&mut Topics, &mut Sight), follows: bool| {
        let changed = topics.set(topic_of(guild), follows).and(sight.set_relevant(guild, follows));
        changed.expect("a player is in one guild at a time");
    };
    game.on::<Admitted, (&mut Membership, &mut Topics, &mut Sight)>(
        move |cx, _, (mut member, mut topics, mut sight)| {
            member.guild = cx.sender().inspect(|guild| follow(*guild, (&mut topics, &mut sight), true));
            notify(cx, &format!("You are one of the {}.", member.name));
        },
    );
    game.on_rpc::<Resign, (&mut Membership, &mut Topics, &mut Sight)>(
        move |cx, _, (mut member, mut topics, mut sight)| {
            if let Some(guild) = member.guild {
                *member = Membership::default();
                follow(guild, (&mut topics, &mut sight), false);
                cx.send(guild, Resigned);
            }
        },
    );
    game.on::<Resigned, (&mut Roll, &Bank)>(|cx, _, (mut roll, bank)| {
        roll.0.retain(|member| *member != cx.sender());
        if let Some(last) = cx.sender().filter(|_| roll.0.is_empty()) {
            cx.send(last, Gift(bank.gold));
            cx.despawn();
        }
    });
}

/// A member's mail reaches the guild in order, so all that they send before they resign finds them on the roll.
fn bank(game: &mut Game, tithe_s: f64) {
    game.on_rpc::<Deposit, (&Membership, &mut Purse)>(|cx, Deposit(gold), (member, mut purse)| match member
        .guild
        .zip(purse.gold.checked_sub(gold.into()))
    {
        Some((guild, left)) => {
            purse.gold = left;
            cx.send(guild, Gift(gold.into()));
        }
        None => notify(cx, "That takes a guild, and the gold."),
    });
    game.on::<Gift, &mut Bank>(move |cx, Gift(gold), mut bank| {
        let Some(sum) = bank.gold.checked_add(gold) else { return cx.refuse() };
        bank.gold = sum;
        if bank.tithe == Timer::OFF {
            bank.tithe = cx.timer(tithe_s);
        }
    });
    game.on_rpc::<Withdraw, &Membership>(|cx, Withdraw(gold), member| {
        member.guild.into_iter().for_each(|guild| cx.send(guild, Draft(gold)))
    });
    game.on::<Draft, &mut Bank>(|cx, Draft(gold), mut bank| {
        match cx.sender().zip(bank.gold.checked_sub(gold.into())) {
            Some((member, left)) => {
                bank.gold = left;
                cx.send(member, Gift(gold.into()));
            }
            None => cx.refuse(),
        }
    });
    game.on_bounce::<Draft, ()>(|cx, _, ()| notify(cx, "The bank has too little."));

    game.on_timer::<Bank, &mut Bank>(move |cx, mut bank| {
        if let tithe @ 1.. = bank.gold / 100 {
            *bank = Bank { gold: bank.gold - tithe, tithe: cx.timer(tithe_s) };
            cx.send(vault(), Gift(tithe));
        }
    });
    game.count::<Bank>(|bank, sums| sums.add("gold", bank.gold));
}
