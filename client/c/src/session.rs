//! One client from connecting to closed: it takes in what the relay has brought, resumes, and leaves.

use crate::api::Item;
use crate::api::lifetime::{End, State};
use crate::api::notices::NoticeType;
use crate::api::schema::Group;
use crate::items::Items;
use crate::notices::{Happening, Notices};
use crate::relay::Relay;
use crate::status::{Failure, Outcome, Status, c_text};
use std::collections::BTreeSet;
use std::ffi::CString;
use std::sync::Arc;
use std::time::Duration;
use worldmesh_client::untyped::{self, Arrival, Life};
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
    pub(crate) scene: Scene<Notices>,
    pub(crate) notices: Notices,
    pub(crate) relay: Relay,
    /// The schema, once it is known.
    pub(crate) items: Option<Items>,
    /// The components that give notices, and the kinds, components and inputs that have a step.
    pub(crate) watched: BTreeSet<Item>,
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
    answered: bool,
    /// Why the last connection was given up, until the client is served again.
    trouble: Option<Error>,
    now: Option<Duration>,
    /// To be served, or to finish.
    waited: Duration,
    patience: Duration,
}

/// The schema, or the error for a call that comes before it.
pub(crate) fn known(items: &Option<Items>) -> Outcome<&Items> {
    items.as_ref().ok_or_else(|| Failure(Status::State, "the gateway has not sent the schema yet".to_owned()))
}

impl Session {
    pub(crate) fn new(relay: Relay, mut client: Client, loading: bool, patience: Duration) -> Self {
        relay.send(&mut client);
        Self {
            client,
            scene: Scene::default(),
            notices: Notices::default(),
            relay,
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
            answered: false,
            trouble: None,
            now: None,
            waited: Duration::ZERO,
            patience,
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

    pub(crate) fn loaded(&mut self) {
        self.loading = false;
        self.client.loaded();
        self.flush();
    }

    pub(crate) fn leave(&mut self) {
        if self.is_live() {
            (self.phase, self.waited) = (Phase::Finishing, Duration::ZERO);
            self.flush();
        }
    }

    pub(crate) fn flush(&mut self) {
        if let Phase::Live | Phase::Finishing = self.phase {
            self.relay.send(&mut self.client);
        }
    }

    pub(crate) fn poll(&mut self, now: Duration) {
        // Asked first, so that whatever the thread did before it ended is in the inbox.
        let has_ended = self.relay.has_ended();
        if let Phase::Live | Phase::Finishing = self.phase {
            let inbox = self.relay.receive();
            let taken = inbox.arrivals.into_iter().try_for_each(|arrival| self.take(arrival));
            if let Some(error) = taken.err().or(inbox.failure) {
                self.fail(error);
            }
        }
        let frame = self.now.replace(now).map_or(Duration::ZERO, |last| now.saturating_sub(last));
        self.wait(frame.min(LONGEST_FRAME), has_ended);
        self.client.update(now);
        self.scene.update(&mut self.client, &mut self.notices);
        self.flush();
    }

    pub(crate) fn take(&mut self, arrival: Arrival) -> Result<(), Error> {
        let observe = |change: worldmesh_client::Change<'_>| self.scene.observe(change);
        match arrival {
            Arrival::Datagram(datagram) => self.client.handle_datagram(&datagram, observe)?,
            Arrival::Frame(frame) => {
                self.client.handle_frame(&frame, observe)?;
                self.answered = true;
                self.learn_schema()?;
            }
        }
        self.avatar = self.client.avatar().map(|avatar| avatar.id()).or(self.avatar);
        Ok(())
    }

    fn learn_schema(&mut self) -> Result<(), Error> {
        let catalog = untyped::catalog(&self.client);
        if let Some(Items { catalog: first, .. }) = &self.items {
            // The caller has read the settings and constants, and would not know to read them again.
            let difference =
                (!Arc::ptr_eq(first, catalog)).then(|| first.schema().difference(catalog.schema()));
            return difference.flatten().map_or(Ok(()), |difference| Err(Error::Mismatch(difference)));
        }
        let items = Items::new(catalog.clone());
        for def in &catalog.schema().kinds {
            let kind = items.by_id(Group::Kinds, def.id.0);
            for (life, r#type) in [
                (Life::Spawn, NoticeType::Spawn),
                (Life::Hide, NoticeType::Hide),
                (Life::Show, NoticeType::Show),
                (Life::Despawn, NoticeType::Despawn),
            ] {
                untyped::on_life(&mut self.scene, def.id, life, move |notices, shown| {
                    notices.push(Happening::of_life(r#type, shown.id().to_bits(), kind));
                });
            }
        }
        self.items = Some(items);
        Ok(())
    }

    fn fail(&mut self, error: Error) {
        if !(error.is_passing() && self.relay.has_connected()) {
            return match error {
                Error::Kicked(reason) => self.close(End::Kicked, &reason),
                error => self.close(End::of(&error), &error.to_string()),
            };
        }
        let redirect = if let Error::Redirected(address) = &error { Some(address.clone()) } else { None };
        self.relay.reopen(redirect.filter(|address| !address.is_empty()), self.client.is_welcomed());
        self.resumes += u32::from(self.state() == State::Playing);
        self.client.resume();
        (self.answered, self.trouble) = (false, Some(error));
    }

    fn wait(&mut self, frame: Duration, has_ended: bool) {
        self.waited += frame;
        let state = self.state();
        match self.phase {
            Phase::Closed => {}
            Phase::LoggingOut if has_ended => self.close(End::Left, &Close::Left.to_string()),
            Phase::LoggingOut => {}
            _ if has_ended => self.close(End::Panic, "a bug in worldmesh ended the network's thread"),
            Phase::Finishing if self.client.unapplied_inputs() == 0 || self.waited >= LEAVE_WITHIN => {
                self.phase = Phase::LoggingOut;
                self.relay.close();
            }
            Phase::Finishing => {}
            Phase::Live if state == State::Playing || state == State::Loading && self.answered => {
                (self.waited, self.trouble) = (Duration::ZERO, None);
            }
            Phase::Live if self.waited >= self.patience => {
                let cause = self.trouble.as_ref().map(|error| format!(": {error}")).unwrap_or_default();
                let reason = format!("no gateway let the client in within {:?}{cause}", self.patience);
                self.close(End::Unreachable, &reason);
            }
            Phase::Live => {}
        }
    }

    fn close(&mut self, end: End, reason: &str) {
        (self.phase, self.end, self.reason) = (Phase::Closed, end, c_text(reason));
        self.relay.close();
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
