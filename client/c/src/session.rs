//! One client from connecting to closed: it takes in what the network's thread has received, resumes, and leaves.

use crate::items::Items;
use crate::network::NetworkThread;
use crate::notice_queue::{NoticeQueue, QueuedNotice};
use crate::status::{CallResult, Failure, Status, c_string};
use crate::types::{End, Group, Item, NoticeType, State};
use std::collections::BTreeSet;
use std::ffi::CString;
use std::sync::Arc;
use std::time::Duration;
use worldmesh_client::untyped::{self, Arrival, Lifecycle};
use worldmesh_client::{Client, Close, Error, Scene};
use worldmesh_model::EntityId;

/// How long a client that leaves waits for its last inputs and RPCs to be applied.
const LEAVE_WITHIN: Duration = Duration::from_secs(3);
/// The most that one frame counts as waiting. The time that an engine takes over a level is not the gateway's fault.
const LONGEST_FRAME: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Live,
    /// It waits for its last inputs and RPCs to be applied.
    Finishing,
    /// It waits for the gateway to be told.
    LoggingOut,
    Closed,
}

pub(crate) struct Session {
    pub(crate) client: Client,
    pub(crate) scene: Scene<NoticeQueue>,
    pub(crate) notices: NoticeQueue,
    pub(crate) network: NetworkThread,
    /// The schema, once it is known.
    pub(crate) items: Option<Items>,
    /// The components that give notices.
    pub(crate) watched: BTreeSet<Item>,
    /// Each kind, component and input that has a step.
    pub(crate) predicted: BTreeSet<[Item; 3]>,
    /// The last event taken, to which the caller has a pointer.
    pub(crate) event: Vec<u64>,
    /// From the first time that it is in the world.
    pub(crate) avatar: Option<EntityId>,
    pub(crate) resumes: u32,
    pub(crate) end: End,
    pub(crate) reason: CString,
    phase: Phase,
    loading: bool,
    /// Whether the present connection has brought a frame.
    has_received_frame: bool,
    /// Why the last connection was given up, until the client is served again.
    last_failure: Option<Error>,
    now: Option<Duration>,
    /// How long it has waited to be let in, or to finish.
    waited: Duration,
    join_timeout: Duration,
}

/// The schema, or the error for a call that comes before it.
pub(crate) fn require_schema(items: &Option<Items>) -> CallResult<&Items> {
    items.as_ref().ok_or_else(|| Failure::new(Status::State, "the gateway has not sent the schema yet"))
}

impl Session {
    pub(crate) fn new(
        network: NetworkThread,
        mut client: Client,
        loading: bool,
        join_timeout: Duration,
    ) -> Self {
        network.send(&mut client);
        Self {
            client,
            scene: Scene::default(),
            notices: NoticeQueue::default(),
            network,
            items: None,
            watched: BTreeSet::new(),
            predicted: BTreeSet::new(),
            event: Vec::new(),
            avatar: None,
            resumes: 0,
            end: End::None,
            reason: CString::default(),
            phase: Phase::Live,
            loading,
            has_received_frame: false,
            last_failure: None,
            now: None,
            waited: Duration::ZERO,
            join_timeout,
        }
    }

    pub(crate) fn state(&self) -> State {
        match self.phase {
            Phase::Closed => State::Closed,
            Phase::Finishing | Phase::LoggingOut => State::Leaving,
            Phase::Live if self.items.is_none() => State::Connecting,
            Phase::Live if self.loading => State::Loading,
            Phase::Live if self.client.is_welcomed() && self.client.avatar().is_some() => State::Playing,
            Phase::Live if self.avatar.is_some() => State::Resuming,
            Phase::Live => State::Joining,
        }
    }

    /// Whether it is neither leaving nor closed.
    pub(crate) fn is_live(&self) -> bool {
        self.phase == Phase::Live
    }

    pub(crate) fn queue_position(&self) -> Option<u32> {
        self.client.queue_position().filter(|_| self.is_live())
    }

    pub(crate) fn loaded(&mut self) {
        self.loading = false;
        self.client.loaded();
        self.flush();
    }

    pub(crate) fn leave(&mut self) {
        if self.is_live() {
            self.phase = Phase::Finishing;
            self.waited = Duration::ZERO;
            self.flush();
        }
    }

    pub(crate) fn flush(&mut self) {
        if let Phase::Live | Phase::Finishing = self.phase {
            self.network.send(&mut self.client);
        }
    }

    pub(crate) fn poll(&mut self, now: Duration) {
        // Asked first, so that whatever the thread did before it ended has been received.
        let has_ended = self.network.has_ended();
        if let Phase::Live | Phase::Finishing = self.phase
            && let Err(error) = self.receive()
        {
            self.handle_failure(error);
        }
        let frame = self.now.replace(now).map_or(Duration::ZERO, |last| now.saturating_sub(last));
        self.check_timeouts(frame.min(LONGEST_FRAME), has_ended);
        self.client.update(now);
        self.scene.update(&mut self.client, &mut self.notices);
        self.flush();
    }

    fn receive(&mut self) -> Result<(), Error> {
        let received = self.network.receive();
        for arrival in received.arrivals {
            self.handle_arrival(arrival)?;
        }
        received.failure.map_or(Ok(()), Err)
    }

    pub(crate) fn handle_arrival(&mut self, arrival: Arrival) -> Result<(), Error> {
        let observe = |change: worldmesh_client::Change<'_>| self.scene.observe(change);
        match arrival {
            Arrival::Datagram(datagram) => self.client.handle_datagram(&datagram, observe)?,
            Arrival::Frame(frame) => {
                self.client.handle_frame(&frame, observe)?;
                self.has_received_frame = true;
                // A queue position can come before the schema.
                if self.client.knows_world() {
                    self.update_items()?;
                }
            }
        }
        if let Some(avatar) = self.client.avatar() {
            self.avatar = Some(avatar.id());
        }
        Ok(())
    }

    fn update_items(&mut self) -> Result<(), Error> {
        let catalog = untyped::catalog(&self.client);
        if let Some(Items { catalog: first, .. }) = &self.items {
            // The caller has read the settings and constants, and would not know to read them again.
            if !Arc::ptr_eq(first, catalog)
                && let Some(difference) = first.schema().difference(catalog.schema())
            {
                return Err(Error::Mismatch(difference));
            }
            return Ok(());
        }
        let items = Items::new(catalog.clone());
        for def in &catalog.schema().kinds {
            let kind = items.by_id(Group::Kinds, def.id.0);
            for (lifecycle, r#type) in [
                (Lifecycle::Spawn, NoticeType::Spawn),
                (Lifecycle::Hide, NoticeType::Hide),
                (Lifecycle::Show, NoticeType::Show),
                (Lifecycle::Despawn, NoticeType::Despawn),
            ] {
                untyped::on_lifecycle(&mut self.scene, def.id, lifecycle, move |notices, shown| {
                    notices.push(QueuedNotice::lifecycle(r#type, shown.id().to_bits(), kind));
                });
            }
        }
        self.items = Some(items);
        Ok(())
    }

    fn handle_failure(&mut self, error: Error) {
        if !(error.is_passing() && self.network.has_connected()) {
            return match error {
                Error::Kicked(reason) => self.close(End::Kicked, &reason),
                error => self.close(End::of(&error), &error.to_string()),
            };
        }
        let redirect = match &error {
            Error::Redirected(address) if !address.is_empty() => Some(address.clone()),
            _ => None,
        };
        self.network.reopen(redirect, self.client.is_welcomed());
        if self.state() == State::Playing {
            self.resumes += 1;
        }
        self.client.resume();
        self.has_received_frame = false;
        self.last_failure = Some(error);
    }

    fn check_timeouts(&mut self, frame: Duration, has_ended: bool) {
        self.waited += frame;
        let state = self.state();
        let is_served = state == State::Playing
            || state == State::Loading && self.has_received_frame
            || self.queue_position().is_some();
        match self.phase {
            Phase::Closed => {}
            Phase::LoggingOut if has_ended => self.close(End::Left, &Close::Left.to_string()),
            Phase::LoggingOut => {}
            _ if has_ended => self.close(End::Panic, "a bug in worldmesh ended the network's thread"),
            Phase::Finishing if self.client.unapplied_inputs() == 0 || self.waited >= LEAVE_WITHIN => {
                self.phase = Phase::LoggingOut;
                self.network.close();
            }
            Phase::Finishing => {}
            Phase::Live if is_served => {
                self.waited = Duration::ZERO;
                self.last_failure = None;
            }
            Phase::Live if self.waited >= self.join_timeout => {
                let cause = self.last_failure.as_ref().map(|error| format!(": {error}")).unwrap_or_default();
                let reason = format!("no gateway let the client in within {:?}{cause}", self.join_timeout);
                self.close(End::Unreachable, &reason);
            }
            Phase::Live => {}
        }
    }

    fn close(&mut self, end: End, reason: &str) {
        self.phase = Phase::Closed;
        self.end = end;
        self.reason = c_string(reason);
        self.network.close();
    }
}

impl End {
    fn of(error: &Error) -> Self {
        match error {
            _ if error.is_passing() => Self::Unreachable,
            Error::Closed(Close::Kicked) => Self::Kicked,
            Error::Closed(Close::Expired) => Self::Expired,
            Error::Closed(Close::Replaced) => Self::Replaced,
            Error::Closed(Close::Version) | Error::Mismatch(_) => Self::Mismatch,
            Error::Closed(Close::Protocol) | Error::Protocol(_) | Error::Schema(_) => Self::Protocol,
            _ => Self::Refused,
        }
    }
}
