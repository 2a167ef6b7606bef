//! What a caller gets when it falls behind with a queue.

use super::*;
use crate::api::actions::worldmesh_send;
use crate::api::notices::{SkipCause, Skipped, worldmesh_next_skipped};
use crate::notice_queue::{NoticeQueue, QueuedNotice};
use crate::types::NoticeType::{Change, Despawn, Hide, Reset, Show, Spawn};
use worldmesh_replication::wire::{self, EventNumber, Events, Welcome};

#[test]
fn notices_that_overflow_become_a_reset_and_the_scene_as_it_is() {
    let mut notices = NoticeQueue::default();
    let lifecycle = |(r#type, entity)| QueuedNotice::lifecycle(r#type, entity, 7);
    let change = || QueuedNotice { before: Some(vec![0; 4096]), ..lifecycle((Change, 1)) };
    let take_all = |notices: &mut NoticeQueue| -> Vec<_> {
        std::iter::from_fn(|| notices.take().map(|it| (it.r#type, it.entity))).collect()
    };
    // Twice, since what was taken must make room again.
    for _ in 0..2 {
        for _ in 0..500 {
            notices.push(change());
        }
        assert_eq!(take_all(&mut notices), [(Change, 1); 500]);
    }
    for it in [(Spawn, 1), (Spawn, 2), (Hide, 2), (Hide, 1)].map(lifecycle) {
        notices.push(it);
    }
    for _ in 0..520 {
        notices.push(change());
    }
    for it in [(Show, 1), (Despawn, 2), (Spawn, 3), (Hide, 3)].map(lifecycle) {
        notices.push(it);
    }
    assert_eq!(take_all(&mut notices), [(Reset, 0), (Spawn, 1), (Spawn, 3), (Hide, 3)]);
    notices.push(lifecycle((Despawn, 3)));
    assert_eq!(take_all(&mut notices), [(Despawn, 3)]);
}

#[test]
fn an_rpc_past_the_backlog_is_not_sent_and_is_no_error() {
    let test = TestClient::of(schema());
    let rpc = test.find(Group::Rpcs, "TextRpc");
    // SAFETY: the pointer is to that many bytes.
    let send = || unsafe { worldmesh_send(test.client, rpc, [0u64; 3].as_ptr().cast(), 24) };
    assert!((0..256).all(|_| send() == Status::Ok));
    assert_eq!((send(), test.report().unapplied), (Status::Behind, 256));
}

fn welcome(test: &TestClient, epoch: u64) {
    let avatar = EntityId::from_bits(1).unwrap();
    let welcome = Welcome { schema: schema(), avatar, session: Default::default(), tick: Tick(9), epoch };
    with_session(test.client, |session| {
        session.client.resume();
        Ok(Status::Ok)
    });
    test.receive(Frame::Welcome(welcome.into())).unwrap();
}

#[test]
fn a_rollback_is_told_once_and_a_resume_is_none() {
    let test = TestClient::of(schema());
    let next_rollback = || {
        let mut epoch = 0;
        // SAFETY: the pointer is to a whole value.
        (unsafe { worldmesh_next_rollback(test.client, &mut epoch) } == Status::Ok).then_some(epoch)
    };
    welcome(&test, 4);
    welcome(&test, 4);
    assert_eq!((next_rollback(), test.report().epoch), (None, 4));
    welcome(&test, 1 << 50);
    assert_eq!((next_rollback(), next_rollback(), test.report().epoch), (Some(1 << 50), None, 1 << 50));
}

#[test]
fn only_the_last_skipped_rpcs_are_kept() {
    let test = TestClient::of(schema());
    welcome(&test, 1);
    let event = |order: u32| {
        let skipped = wire::Skipped { order, rpc: TextRpc::ID, cause: wire::SkipCause::SwitchedOff };
        (EventNumber { generation: 1, ordinal: order.into() }, skipped.encode())
    };
    let events = Events { after: EventNumber::default(), events: (1..=300).map(event).collect() };
    test.receive(Frame::Events(events.encode())).unwrap();

    let mut skipped = Skipped { item: 0, order: 0, cause: SkipCause::MayHaveRun };
    let mut numbers = Vec::new();
    // SAFETY: the pointer is to a whole value.
    while unsafe { worldmesh_next_skipped(test.client, &mut skipped, 12) } == Status::Ok {
        assert_eq!(
            (skipped.item, skipped.cause),
            (test.find(Group::Rpcs, "TextRpc"), SkipCause::SwitchedOff)
        );
        numbers.push(skipped.order);
    }
    assert_eq!(numbers, Vec::from_iter(45..=300));
}
