//! Sharing the database's last connection slots.
//!
//! After a restart the slots go to whoever comes first, and a zone that holds players may come last. So no store
//! keeps the last free slot. One that finds it has taken it, or that was lately turned away, takes turns: it
//! closes its connection after each request, and pauses before the next. Each connection decides afresh.

use crate::postgres::failure::Failure;
use crate::postgres::session::Session;
use crate::postgres::url::Url;
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};
use tokio::time::sleep;

/// Longer than [`RETRY_MS`], so that a store that is waiting comes before one that has just had a turn.
const PAUSE_AFTER_TURN: Duration = Duration::from_millis(100);
/// A store that was turned away tries again after a random pause in this range.
const RETRY_MS: std::ops::Range<u64> = 20..80;
/// How long a request waits for a slot before it is unavailable.
const MAX_WAIT: Duration = Duration::from_secs(2);
/// How long a store takes turns after it was turned away, since others probably still are.
const TAKE_TURNS_FOR: Duration = Duration::from_secs(5);

/// Names a limit that has no room for another connection. A session that lacks our login's options is a
/// pooler's, so leaving it would free nothing. Superusers are exempt from all but the total.
const LIMIT_REACHED: &str = "
    WITH sessions AS (SELECT * FROM pg_stat_activity WHERE datid IS NOT NULL AND usesysid IS NOT NULL)
    SELECT CASE
        WHEN (SELECT source FROM pg_settings WHERE name = 'statement_timeout') <> 'client' THEN NULL
        WHEN (SELECT count(*) FROM sessions) >= current_setting('max_connections')::integer - CASE
                WHEN rolsuper THEN 0
                ELSE current_setting('superuser_reserved_connections')::integer
                    + coalesce(current_setting('reserved_connections', true)::integer, 0)
            END
            THEN 'max_connections = ' || current_setting('max_connections')
        WHEN rolsuper THEN NULL
        WHEN rolconnlimit BETWEEN 0 AND (SELECT count(*) FROM sessions WHERE usesysid = me.usesysid)
            THEN format('CONNECTION LIMIT %s of role %s', rolconnlimit, rolname)
        WHEN datconnlimit BETWEEN 0 AND (SELECT count(*) FROM sessions WHERE datid = me.datid)
            THEN format('CONNECTION LIMIT %s of database %s', datconnlimit, me.datname)
    END
    FROM sessions AS me
    JOIN pg_roles ON pg_roles.oid = me.usesysid
    JOIN pg_database ON pg_database.oid = me.datid
    WHERE me.pid = pg_backend_pid()";

/// The limit whose last slot this session has, if there is one.
pub async fn limit_reached(session: &mut Session) -> Result<Option<String>, Failure> {
    match session.catalog_row(LIMIT_REACHED).await {
        Ok(row) => Ok(row.try_get(0)?),
        // Some hosts hide who else is connected.
        Err(failure) if failure.is_denied_access() => Ok(None),
        Err(failure) => Err(failure),
    }
}

/// Whether this store is taking turns at the last slot, and when it last had one.
#[derive(Default)]
pub struct Turns {
    is_taking_turns: bool,
    has_warned: bool,
    turned_away_at: Option<Instant>,
    turn_ended_at: Option<Instant>,
}

impl Turns {
    /// Call before connecting.
    pub async fn join_queue(&mut self) -> Queue<'_> {
        if let Some(ended_at) = self.turn_ended_at.take() {
            sleep(PAUSE_AFTER_TURN.saturating_sub(ended_at.elapsed())).await;
        }
        Queue { turns: self, joined_at: Instant::now() }
    }

    /// Call with each new connection.
    pub fn begin_turn(&mut self, url: &Url, limit_reached: Option<String>) {
        let was_turned_away = self.turned_away_at.is_some_and(|at| at.elapsed() < TAKE_TURNS_FOR);
        self.is_taking_turns = was_turned_away || limit_reached.is_some();
        if let Some(limit) = limit_reached {
            self.warn(url, &limit);
        } else if !self.is_taking_turns && self.has_warned {
            self.has_warned = false;
            tracing::info!(store = %url, "the database has connections to spare again");
        }
    }

    /// Whether the connection must be closed after this request.
    pub fn must_disconnect(&self) -> bool {
        self.is_taking_turns
    }

    pub fn end_turn(&mut self) {
        self.turn_ended_at = Some(Instant::now());
    }

    fn warn(&mut self, url: &Url, limit: &str) {
        if !self.has_warned {
            self.has_warned = true;
            tracing::warn!(
                store = %url,
                limit,
                "the database has no connection to spare, so servers take turns, which is slow; \
                 raise the limit, or use a pooler"
            );
        }
    }
}

/// One wait for a slot.
pub struct Queue<'a> {
    turns: &'a mut Turns,
    joined_at: Instant,
}

impl Queue<'_> {
    /// Pauses before another attempt, or gives `refusal` back once the wait has been too long.
    pub async fn wait(&mut self, url: &Url, refusal: Failure) -> Result<(), Failure> {
        self.turns.turned_away_at = Some(Instant::now());
        self.turns.warn(url, &refusal.to_string());
        if self.joined_at.elapsed() >= MAX_WAIT {
            return Err(refusal);
        }
        let pause_ms = RETRY_MS.start + RandomState::new().hash_one(0) % (RETRY_MS.end - RETRY_MS.start);
        sleep(Duration::from_millis(pause_ms)).await;
        Ok(())
    }
}
