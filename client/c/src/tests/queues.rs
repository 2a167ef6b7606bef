//! What a caller gets when it falls behind with a queue.

use super::*;
use crate::api::notices::NoticeType::{Change, Despawn, Hide, Reset, Show, Spawn};
use crate::api::notices::{SkipCause, Skipped, worldmesh_next_skipped};
use crate::api::orders::worldmesh_send;
use crate::notices::{Happening, Notices};
use worldmesh_replication::wire::{self, EventNumber, Events, Welcome};

#[test]
fn notices_that_overflow_become_a_reset_and_the_scene_as_it_is() {
    let (mut notices, life) = (Notices::default(), |(r#type, entity)| Happening::of_life(r#type, entity, 7));
    let change = || Happening { values: [Some(vec![0; 4096]), None], ..life((Change, 1)) };
    let take_all = |notices: &mut Notices| -> Vec<_> {
        std::iter::from_fn(|| notices.take().map(|it| (it.r#type, it.entity))).collect()
    };
    // Twice, since what was taken must make room again.
    for _ in 0..2 {
        (0..500).for_each(|_| notices.push(change()));
        assert_eq!(take_all(&mut notices), [(Change, 1); 500]);
    }
    [(Spawn, 1), (Spawn, 2), (Hide, 2), (Hide, 1)].map(life).into_iter().for_each(|it| notices.push(it));
    (0..520).for_each(|_| notices.push(change()));
    [(Show, 1), (Despawn, 2), (Spawn, 3), (Hide, 3)].map(life).into_iter().for_each(|it| notices.push(it));
    assert_eq!(take_all(&mut notices), [(Reset, 0), (Spawn, 1), (Spawn, 3), (Hide, 3)]);
    notices.push(life((Despawn, 3)));
    assert_eq!(take_all(&mut notices), [(Despawn, 3)]);
}

#[test]
fn an_rpc_past_the_backlog_is_not_sent_and_is_no_error() {
    let engine = Engine::of(schema());
    let say = engine.find(Group::Rpcs, "Say");
    // SAFETY: the pointer is to that many bytes.
    let send = || unsafe { worldmesh_send(engine.client, say, [0u64; 3].as_ptr().cast(), 24) };
    assert!((0..256).all(|_| send() == Status::Ok));
    assert_eq!((send(), engine.report().unapplied), (Status::Behind, 256));
}

fn welcome(engine: &Engine, epoch: u64) {
    let avatar = EntityId::from_bits(1).unwrap();
    let welcome = Welcome { schema: schema(), avatar, session: Default::default(), tick: Tick(9), epoch };
    with(engine.client, |session| {
        session.client.resume();
        Ok(Status::Ok)
    });
    engine.receive(Frame::Welcome(welcome.into())).unwrap();
}

#[test]
fn a_rollback_is_told_once_and_a_resume_is_none() {
    let engine = Engine::of(schema());
    let next_rollback = || {
        let mut epoch = 0;
        // SAFETY: the pointer is to a whole value.
        (unsafe { worldmesh_next_rollback(engine.client, &mut epoch) } == Status::Ok).then_some(epoch)
    };
    welcome(&engine, 4);
    welcome(&engine, 4);
    assert_eq!((next_rollback(), engine.report().epoch), (None, 4));
    welcome(&engine, 1 << 50);
    assert_eq!((next_rollback(), next_rollback(), engine.report().epoch), (Some(1 << 50), None, 1 << 50));
}

#[test]
fn only_the_last_skipped_rpcs_are_kept() {
    let engine = Engine::of(schema());
    welcome(&engine, 1);
    let event = |order: u32| {
        let skipped = wire::Skipped { order, rpc: Say::ID, cause: wire::SkipCause::SwitchedOff };
        (EventNumber { generation: 1, ordinal: order.into() }, skipped.encode())
    };
    let events = Events { after: EventNumber::default(), events: (1..=300).map(event).collect() };
    engine.receive(Frame::Events(events.encode())).unwrap();

    let mut skipped = Skipped { item: 0, order: 0, cause: SkipCause::MayHaveRun };
    let mut orders = Vec::new();
    // SAFETY: the pointer is to a whole value.
    while unsafe { worldmesh_next_skipped(engine.client, &mut skipped, 12) } == Status::Ok {
        assert_eq!((skipped.item, skipped.cause), (engine.find(Group::Rpcs, "Say"), SkipCause::SwitchedOff));
        orders.push(skipped.order);
    }
    assert_eq!(orders, Vec::from_iter(45..=300));
}
