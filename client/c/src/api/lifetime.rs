//! Connecting, polling, leaving and freeing.

use crate::handles::{self, with_session};
use crate::memory::{Extensible, Out, read_struct, read_text};
use crate::network::NetworkThread;
use crate::session::{Session, require_schema};
use crate::status::{CallResult, Status, guard};
use crate::types::{Client, End, Entity, State};
use std::ffi::c_char;
use std::time::Duration;
use worldmesh_client::{Close, Error, Trust, untyped};
use worldmesh_replication::wire::{MAX_ADDRESS, is_name};

const MAX_GATEWAYS: usize = 64;
const DEFAULT_JOIN_TIMEOUT: Duration = Duration::from_secs(30);

/// The bits of WorldmeshOptions.flags.
#[repr(u32)]
pub enum OptionFlag {
    /// Accept any certificate. The traffic is encrypted, but anyone on the path could stand in for the gateway.
    Insecure = 1,
    /// Stop at WORLDMESH_STATE_LOADING, with the account not yet logged in, until worldmesh_loaded().
    Loading = 2,
}

/// How to connect. Zero it first.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Options {
    /// Up to 64 of `host:port`, with commas between them. They are tried in turn, now and at each resume.
    pub gateways: *const c_char,
    /// The guest account to play as: 1 to 127 bytes, with no control characters. It is not read if there is a token.
    pub account: *const c_char,
    /// Some of WorldmeshOptionFlag.
    pub flags: u32,
    /// How long to keep trying to join or to resume. 0 means 30,000. No frame counts for more than 250.
    /// It starts again after a wait in a login queue, which does not count.
    pub patience_ms: u32,
    /// From the game's login service, or null for a guest.
    pub token: *const c_char,
    /// The text of the PEM file of the authority that signed the gateways' certificates. If it is null, they must be
    /// ones that the system trusts for the first gateway's host.
    pub authority: *const c_char,
}

impl Extensible for Options {
    const FIRST_VERSION_BYTES: usize = 4 * size_of::<usize>() + 8;
}

/// A client's state and statistics, as of its last poll.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Report {
    pub state: State,
    pub end: End,
    /// 0 until it is first in the world.
    pub avatar: Entity,
    /// Of the newest snapshot.
    pub tick: u64,
    /// The moment that WORLDMESH_VIEW_SHOWN shows, in ticks.
    pub shown_tick: f64,
    /// How far that is behind the newest snapshot.
    pub delay_s: f64,
    /// QUIC's estimate.
    pub round_trip_s: f64,
    /// The ticks for which a snapshot came.
    pub snapshots: u64,
    /// Their bytes, without the transport's headers.
    pub snapshot_bytes: u64,
    /// How many predictions were wrong.
    pub corrections: u64,
    /// How far the last of them moved its entity.
    pub last_correction_m: f64,
    /// Inputs and reliable RPCs that were seen applied.
    pub applied: u32,
    /// Those that were sent and are not yet.
    pub unapplied: u32,
    /// How often it lost its gateway while playing.
    pub resumes: u32,
    /// How many entities WORLDMESH_VIEW_NEWEST has.
    pub entities: u32,
    /// Empty until it is closed, and then why, in words that last until worldmesh_free(). It may be a server's text.
    pub reason: *const c_char,
    /// The world's, or 0 before the first login. It changes when the world is rolled back.
    pub epoch: u64,
    /// Its position in the gateway's login queue, where 1 is next, or 0 unless it is waiting there.
    pub queue_position: u32,
    /// Always 0.
    pub reserved: u32,
}

impl Extensible for Report {
    const FIRST_VERSION_BYTES: usize = 96 + size_of::<usize>();
}

fn parse_gateways(list: &str) -> CallResult<Vec<String>> {
    let gateways: Vec<_> = list.split(',').take(MAX_GATEWAYS + 1).map(|it| it.trim().to_owned()).collect();
    let is_address = |text: &str| {
        let has_port =
            |(host, port): (&str, &str)| !host.is_empty() && port.parse().is_ok_and(|port: u16| port > 0);
        text.len() <= MAX_ADDRESS && text.rsplit_once(':').is_some_and(has_port)
    };
    match gateways.iter().find(|gateway| !is_address(gateway)) {
        Some(wrong) => Status::Argument.error(format!("the gateway {wrong:?} is not a host:port")),
        None if gateways.len() > MAX_GATEWAYS => {
            Status::Argument.error(format!("there are more than {MAX_GATEWAYS} gateways"))
        }
        None => Ok(gateways),
    }
}

fn argument_error<T>(error: Error) -> CallResult<T> {
    Status::Argument.error(error.to_string())
}

/// The options, with their strings read.
struct Config<'a> {
    gateways: &'a str,
    account: &'a str,
    token: Option<&'a str>,
    authority: Option<&'a str>,
    flags: u32,
    join_timeout: Duration,
}

impl Config<'_> {
    /// # Safety
    /// Each string in `options` must be null, or end in a NUL and outlast the result.
    unsafe fn read(options: Options) -> CallResult<Self> {
        // SAFETY: the caller's promise is the same.
        let required = |text: *const c_char, name| unsafe { read_text(text, name) };
        let optional = |text: *const c_char, name| {
            if text.is_null() { Ok(None) } else { required(text, name).map(Some) }
        };
        let token = optional(options.token, "token")?;
        Ok(Self {
            token,
            account: if token.is_some() { "" } else { required(options.account, "account")? },
            gateways: required(options.gateways, "gateways")?,
            authority: optional(options.authority, "authority")?,
            flags: options.flags,
            join_timeout: match options.patience_ms {
                0 => DEFAULT_JOIN_TIMEOUT,
                millis => Duration::from_millis(millis.into()),
            },
        })
    }

    fn has(&self, flag: OptionFlag) -> bool {
        self.flags & flag as u32 != 0
    }

    fn trust(&self, first_gateway: &str) -> CallResult<Trust> {
        let is_insecure = self.has(OptionFlag::Insecure);
        match self.authority {
            Some(_) if is_insecure => {
                Status::Argument.error("an `authority` is of no use with the insecure flag")
            }
            Some(pem) => Trust::authority(pem.as_bytes()).or_else(argument_error),
            None if is_insecure => Ok(Trust::anyone()),
            None => {
                let (host, _port) = first_gateway.rsplit_once(':').unwrap_or_default();
                Trust::system(host).or_else(argument_error)
            }
        }
    }

    fn connect(&self) -> CallResult<Session> {
        let flags = self.flags;
        if flags & !(OptionFlag::Insecure as u32 | OptionFlag::Loading as u32) != 0 {
            return Status::Argument.error(format!("the flags {flags:#x} have one that this library lacks"));
        }
        let gateways = parse_gateways(self.gateways)?;
        let loading = self.has(OptionFlag::Loading);
        let mut client = untyped::client(self.account, loading);
        if let Some(token) = self.token {
            client.set_token(token).or_else(argument_error)?;
        } else if !is_name(self.account) {
            return Status::Argument.error(Close::Account.to_string());
        }
        let trust = self.trust(&gateways[0])?;
        let network = NetworkThread::start(gateways, trust)
            .or_else(|error| Status::System.error(format!("the network's thread cannot start: {error}")))?;
        Ok(Session::new(network, client, loading, self.join_timeout))
    }
}

/// Makes a client, and starts its connection on a thread of its own. Free it with worldmesh_free().
#[unsafe(no_mangle)]
pub unsafe extern "C" fn worldmesh_connect(
    options: *const Options,
    size: u32,
    client: *mut Client,
) -> Status {
    guard(|| {
        // SAFETY: the header's promise.
        let out = unsafe { Out::number(client, "client")? };
        out.set(0);
        // SAFETY: the header's promise, which covers the strings in the options too. Any bytes are options.
        let config = unsafe { Config::read(read_struct(options, size, "options")?)? };
        Ok(out.set(handles::insert(config.connect()?)))
    })
}

/// Call this at the start of each frame. It takes in what has arrived, moves what is shown on to `now_s`, and sends
/// what is waiting. `now_s` is real time in seconds, by any clock that does not go back.
///
/// A connection that fails is no error here: the client resumes, or its report says that it is closed.
#[unsafe(no_mangle)]
pub extern "C" fn worldmesh_poll(client: Client, now_s: f64) -> Status {
    with_session(client, |session| {
        // The limit keeps sums of times far from overflowing, and is 30,000 years.
        if !(0.0..1e12).contains(&now_s) {
            return Status::Argument.error(format!("`now_s` is {now_s}, not a time in seconds"));
        }
        session.poll(Duration::from_secs_f64(now_s));
        Ok(Status::Ok)
    })
}

/// Gives the client's state and statistics.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn worldmesh_report(client: Client, report: *mut Report, size: u32) -> Status {
    with_session(client, |session| {
        // SAFETY: the header's promise.
        let out = unsafe { Out::sized(report, size, "report")? };
        let client = &session.client;
        let shown = session.scene.moment();
        let traffic = client.traffic();
        Ok(out.set(Report {
            state: session.state(),
            end: session.end,
            avatar: session.avatar.map_or(0, |id| id.to_bits()),
            tick: client.tick().0,
            shown_tick: shown.tick().0 as f64 + f64::from(shown.fraction()),
            delay_s: client.delay().as_secs_f64(),
            round_trip_s: session.network.round_trip().as_secs_f64(),
            snapshots: traffic.ticks,
            snapshot_bytes: traffic.bytes,
            corrections: client.corrections(),
            last_correction_m: client.last_correction().map_or(0.0, |correction| correction.distance_m),
            applied: client.applied_inputs(),
            unapplied: client.unapplied_inputs() as u32,
            resumes: session.resumes,
            entities: client.entities().count() as u32,
            reason: if session.end == End::None { c"".as_ptr() } else { session.reason.as_ptr() },
            epoch: client.epoch(),
            queue_position: session.queue_position().unwrap_or(0),
            reserved: 0,
        }))
    })
}

/// Gives the new epoch, once, after the world has gone back to an earlier state, and otherwise WORLDMESH_STATUS_ABSENT.
///
/// Whatever the game was told before may have been undone. The client has logged in afresh by itself, and has dropped
/// its unapplied inputs and RPCs, and the events that were waiting.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn worldmesh_next_rollback(client: Client, epoch: *mut u64) -> Status {
    with_session(client, |session| {
        // SAFETY: the header's promise.
        let out = unsafe { Out::number(epoch, "epoch")? };
        Ok(out.set_or_absent(session.client.poll_rollback()))
    })
}

/// Gives the client a fresh token. Every resume is a login, so call it before the last one expires.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn worldmesh_set_token(client: Client, token: *const c_char) -> Status {
    with_session(client, |session| {
        // SAFETY: the header's promise.
        session.client.set_token(unsafe { read_text(token, "token")? }).or_else(argument_error)?;
        Ok(Status::Ok)
    })
}

/// Says that the level is loaded, so that the account is logged in. After WORLDMESH_STATE_LOADING it does nothing.
#[unsafe(no_mangle)]
pub extern "C" fn worldmesh_loaded(client: Client) -> Status {
    with_session(client, |session| {
        require_schema(&session.items)?;
        session.loaded();
        Ok(Status::Ok)
    })
}

/// Waits up to 3 s for the last inputs and RPCs to be applied, and logs out. Poll until the client is closed.
#[unsafe(no_mangle)]
pub extern "C" fn worldmesh_leave(client: Client) -> Status {
    with_session(client, |session| {
        session.leave();
        Ok(Status::Ok)
    })
}

/// Logs out at once if need be, and frees the client with all that it has lent. It does nothing for 0.
///
/// It waits for the client's thread to end: not at all once it has left, and otherwise for up to half a second.
#[unsafe(no_mangle)]
pub extern "C" fn worldmesh_free(client: Client) -> Status {
    guard(|| {
        if client != 0 {
            handles::remove(client)?;
        }
        Ok(Status::Ok)
    })
}
