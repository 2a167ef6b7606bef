//! An orchestrator, with the test in the place of its gateways and of its connection for logins.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;
use worldmesh_model::Schema;
use worldmesh_orchestrator::{Event, MemberKey, Orchestrator, Output, StoreTag};
use worldmesh_proto::control::v1::{self as control, LoginResult, member_frame, orchestrator_frame};
use worldmesh_proto::{LinkEvent, PROTOCOL};
use worldmesh_store::{MAX_LOGINS, MemoryStore, Request, Store, StoreError, WorldRecord};

const NOW: Duration = Duration::ZERO;
const GATEWAYS: [MemberKey; 2] = [MemberKey(1), MemberKey(2)];

struct LoneOrchestrator {
    orchestrator: Orchestrator,
    store: MemoryStore,
    /// The batches that the store has yet to answer.
    batches: VecDeque<Arc<Request>>,
    /// Each frame of results.
    answers: Vec<(MemberKey, Vec<LoginResult>)>,
}

impl LoneOrchestrator {
    fn new() -> Self {
        let mut store = MemoryStore::default();
        let schema = Schema::default().to_json();
        let world = WorldRecord { id: 7, epoch: 1, created_unix_us: 0, schema, history: String::new() };
        store.execute(&Request::CreateWorld(world, Vec::new())).unwrap();
        let mut sim = Self {
            orchestrator: Orchestrator::new(NOW, 1),
            store,
            batches: VecDeque::new(),
            answers: Vec::new(),
        };
        sim.orchestrator.handle_timeout(NOW);
        sim.take_outputs();
        assert!(sim.orchestrator.leads());
        for gateway in GATEWAYS {
            let hello = control::Hello { protocol: PROTOCOL, ..Default::default() };
            sim.send(gateway, member_frame::Body::Hello(hello));
        }
        sim
    }

    fn take_outputs(&mut self) {
        while let Some(output) = self.orchestrator.poll_output() {
            match output {
                Output::Store(StoreTag::Logins, _, request) => self.batches.push_back(request),
                Output::Store(tag, _, request) => {
                    self.orchestrator.handle(NOW, Event::Store(tag, self.store.execute(&request)));
                }
                Output::Member(gateway, frame) => {
                    if let Some(orchestrator_frame::Body::Logins(answer)) = frame.body {
                        self.answers.push((gateway, answer.results));
                    }
                }
                _ => {}
            }
        }
    }

    fn handle(&mut self, event: Event) {
        self.orchestrator.handle(NOW, event);
        self.take_outputs();
    }

    fn send(&mut self, gateway: MemberKey, body: member_frame::Body) {
        self.handle(Event::Member(gateway, LinkEvent::Frame(control::MemberFrame { body: Some(body) })));
    }

    /// Each client plays the account that has its number.
    fn ask(&mut self, gateway: MemberKey, clients: Range<u64>) {
        let login = |client: u64| control::Login {
            client,
            account: client.to_string(),
            token: gateway.0,
            ..Default::default()
        };
        let logins = clients.map(login).collect();
        self.send(gateway, member_frame::Body::Logins(control::Logins { logins }));
    }

    /// Returns the size of the batch.
    fn store_batch(&mut self) -> usize {
        assert_eq!(self.batches.len(), 1);
        let request = self.batches.pop_front().unwrap();
        let outcome = self.store.execute(&request);
        self.handle(Event::Store(StoreTag::Logins, outcome));
        let Request::Login(logins) = &*request else { panic!("{request:?}") };
        logins.len()
    }

    /// For each frame since the last call: its gateway, its clients, and whether they all got sessions or none did.
    fn take_answers(&mut self) -> Vec<(MemberKey, Range<u64>, bool)> {
        let mut answers = Vec::new();
        for (gateway, results) in self.answers.drain(..) {
            let clients = results[0].client..results[0].client + results.len() as u64;
            let is_granted = results[0].avatar != 0;
            assert!(results.iter().map(|result| result.client).eq(clients.clone()));
            assert!(results.iter().all(|result| (result.avatar != 0) == is_granted));
            answers.push((gateway, clients, is_granted));
        }
        answers
    }
}

#[test]
fn all_that_wait_go_in_one_batch_and_each_gateway_gets_one_frame_for_it() {
    let mut sim = LoneOrchestrator::new();
    let [a, b] = GATEWAYS;
    sim.ask(a, 0..1);
    sim.ask(a, 1..601);
    sim.ask(b, 1000..1600);
    assert_eq!([(); 3].map(|()| sim.store_batch()), [1, MAX_LOGINS, 176]);
    let answers = [(a, 0..1, true), (a, 1..601, true), (b, 1000..1424, true), (b, 1424..1600, true)];
    assert_eq!((sim.take_answers(), sim.batches.len()), (answers.into(), 0));
}

#[test]
fn two_logins_of_one_account_in_a_batch_apply_in_order() {
    let mut sim = LoneOrchestrator::new();
    let [a, b] = GATEWAYS;
    sim.ask(a, 0..1);
    sim.ask(b, 5..6);
    sim.ask(a, 5..6);
    assert_eq!([(); 2].map(|()| sim.store_batch()), [1, 2]);
    let [at_a, at_b] = [1, 2].map(|frame| sim.answers[frame].1[0]);
    assert_eq!((at_a.avatar, at_b.session, at_a.session), (at_b.avatar, 1, 2));
}

#[test]
fn nobody_overtakes_a_batch_that_failed() {
    let mut sim = LoneOrchestrator::new();
    let [a, b] = GATEWAYS;
    sim.ask(a, 0..10);
    sim.ask(a, 10..20);
    sim.ask(b, 20..30);
    sim.batches.clear();
    sim.handle(Event::Store(StoreTag::Logins, Err(StoreError::Unavailable("too soon".to_owned()))));
    assert_eq!((sim.take_answers(), sim.batches.len()), (vec![(a, 0..20, false), (b, 20..30, false)], 0));
}

#[test]
fn logins_past_the_bound_are_deferred_and_those_of_a_lost_link_are_dropped() {
    let mut sim = LoneOrchestrator::new();
    let [a, b] = GATEWAYS;
    sim.ask(a, 0..1);
    sim.ask(b, 1..4001);
    sim.ask(a, 5000..5100);
    assert_eq!(sim.take_answers(), [(a, 5096..5100, false)]);
    sim.handle(Event::Member(b, LinkEvent::Down));
    assert_eq!([(); 2].map(|()| sim.store_batch()), [1, 96]);
}
