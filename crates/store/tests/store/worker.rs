//! Running a store beside async code.

use crate::fixture::*;
use std::ops::ControlFlow;
use std::sync::{Arc, mpsc};
use std::time::Duration;
use worldmesh_model::ZoneId;
use worldmesh_store::*;

/// A store that says when it starts a request, and finishes it only once its gate is dropped.
struct Gated {
    started: mpsc::Sender<Option<String>>,
    gate: mpsc::Receiver<()>,
}

impl Store for Gated {
    fn execute_stamped(&mut self, _: Option<WriteStamp>, _: &Request) -> Result<Reply, StoreError> {
        self.started.send(std::thread::current().name().map(String::from)).unwrap();
        _ = self.gate.recv();
        Ok(Reply::World(None))
    }

    fn unix_us(&self) -> u64 {
        unreachable!("a worker never asks the time")
    }

    fn simulate(&mut self, _: Host) {}

    fn forget(&mut self, _: ZoneId) {}

    fn erase(&mut self) -> Result<(), StoreError> {
        unreachable!("a worker never erases")
    }

    fn dump(&mut self, _: &mut dyn FnMut(DumpItem) -> ControlFlow<()>) -> Result<(), StoreError> {
        unreachable!("a worker never dumps")
    }

    fn restore(&mut self, _: &WorldRecord, _: &mut DumpItems<'_>) -> Result<bool, StoreError> {
        unreachable!("a worker never restores")
    }
}

fn gated<Tag: Send + 'static>() -> (Worker<Tag>, mpsc::Receiver<Option<String>>, mpsc::Sender<()>) {
    let (started, starts) = mpsc::channel();
    let (opener, gate) = mpsc::channel();
    (Worker::spawn(Box::new(Gated { started, gate })).unwrap(), starts, opener)
}

fn read() -> Arc<Request> {
    Arc::new(Request::ReadWorld)
}

#[tokio::test]
async fn replies_and_errors_come_in_submit_order_with_their_tags() {
    let mut worker = Worker::spawn(Box::new(MemoryStore::default())).unwrap();
    worker.submit("early", None, Arc::new(Request::Register)).unwrap();
    worker.submit("create", None, Arc::new(Request::CreateWorld(world(1), vec![]))).unwrap();
    worker.submit("register", None, Arc::new(Request::Register)).unwrap();

    assert!(matches!(worker.next().await, ("early", Err(StoreError::Refused(_)))));
    assert_eq!(worker.next().await, ("create", Ok(Reply::World(Some(world(1))))));
    assert!(matches!(worker.next().await, ("register", Ok(Reply::Registered(ZoneId(1), _, _)))));
}

#[tokio::test]
async fn a_full_queue_gives_the_tag_back_and_loses_nothing() {
    let (mut worker, starts, gate) = gated();
    worker.submit(0, None, read()).unwrap();
    assert_eq!(starts.recv().unwrap().as_deref(), Some("worldmesh-store"));
    for tag in 1..=1024 {
        worker.submit(tag, None, read()).unwrap();
    }
    assert_eq!(worker.submit(1025, None, read()), Err(1025));

    drop(gate);
    for tag in 0..=1024 {
        assert_eq!(worker.next().await.0, tag);
    }
    assert_eq!(worker.submit(1025, None, read()), Ok(()));
}

#[tokio::test]
async fn a_cancelled_wait_loses_no_reply() {
    let (mut worker, _starts, gate) = gated();
    worker.submit(7, None, read()).unwrap();
    assert!(tokio::time::timeout(Duration::from_millis(10), worker.next()).await.is_err());
    drop(gate);
    assert_eq!(worker.next().await.0, 7);
}

#[tokio::test]
#[should_panic(expected = "the store's thread panicked")]
async fn a_panic_in_the_store_reaches_whoever_waits() {
    let (mut worker, starts, _gate) = gated();
    // The store panics when it has nobody to tell that it has started.
    drop(starts);
    worker.submit((), None, read()).unwrap();
    _ = worker.next().await;
}

#[tokio::test]
async fn dropping_a_worker_with_both_queues_full_abandons_what_has_not_started() {
    let (worker, starts, gate) = gated();
    drop(gate);
    // With nobody collecting, the thread gets stuck on the reply after the 1,024th.
    for _ in 0..=1024 {
        worker.submit((), None, read()).unwrap();
        starts.recv().unwrap();
    }
    while worker.submit((), None, read()).is_ok() {}

    drop(worker);
    assert_eq!(starts.try_recv(), Err(mpsc::TryRecvError::Disconnected));
}

#[tokio::test]
async fn dropping_an_idle_worker_closes_the_database() {
    let folder = tempfile::tempdir().unwrap();
    let log = folder.path().join("world.db-wal");
    let worker =
        Worker::<()>::spawn(Location::sqlite(folder.path().join("world.db")).open().unwrap()).unwrap();
    assert!(log.exists());
    drop(worker);
    assert!(!log.exists());
}
