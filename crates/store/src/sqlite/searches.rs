//! The statements that find rows by something other than a primary key.
//!
//! Each must stay within an index, and come out of it in order. The tests compile this file too, to
//! check the query plans, so it holds nothing else.

pub(super) const LIVE_ZONES: &str = "SELECT id, commit_number, deaths_seen, spawned, death, exited
    FROM zone INDEXED BY zone_live WHERE death IS NULL ORDER BY id";

pub(super) const KEYED: &str = "SELECT id, owner, generation, parked, login
    FROM entity INDEXED BY entity_key WHERE key = ?1";

pub(super) const NEXT_OWNER: &str = "SELECT owner
    FROM entity INDEXED BY entity_owner WHERE parked = 0 AND owner > ?1 ORDER BY owner LIMIT 1";

pub(super) const OWNED: &str = "SELECT id, generation, space, cell_x, cell_z, login <> 0
    FROM entity INDEXED BY entity_owner WHERE parked = 0 AND owner = ?1 AND id > ?2 ORDER BY id";

pub(super) const QUARANTINED: &str = "SELECT id
    FROM entity INDEXED BY entity_quarantine WHERE quarantine IS NOT NULL AND id > ?1 ORDER BY id LIMIT ?2";

pub(super) const WAKING: &str = "SELECT id
    FROM entity INDEXED BY entity_wakes WHERE wakes <= ?1 ORDER BY wakes, id LIMIT ?2";

pub(super) const ATTENDED: &str = "SELECT 1
    FROM entity INDEXED BY entity_attending WHERE space <> 0 AND parked = 0 AND login <> 0 AND space = ?1 LIMIT 1";

pub(super) const REROUTE: &str =
    "UPDATE mail INDEXED BY mail_receiver SET route = ?2 WHERE receiver = ?1 AND route <> -2";

pub(super) const WAITING: &str = "SELECT *
    FROM mail INDEXED BY mail_waiting WHERE route = -2 AND receiver BETWEEN ?1 AND ?2 ORDER BY receiver, id";

pub(super) const INBOX: &str = "SELECT *
    FROM mail INDEXED BY mail_zone WHERE route > 0 AND route = ?1 ORDER BY id LIMIT ?2";

pub(super) const NEXT_ROWLESS: &str = "SELECT receiver, id
    FROM mail INDEXED BY mail_rowless WHERE route = -1 AND receiver > ?1 ORDER BY receiver, id LIMIT 1";

pub(super) const MAILBOX: &str = "SELECT *
    FROM mail INDEXED BY mail_receiver WHERE receiver = ?1 ORDER BY id LIMIT ?2";

pub(super) const EXPIRED: &str = "SELECT *
    FROM receipt INDEXED BY receipt_time WHERE unix_s < ?1 ORDER BY unix_s, key LIMIT ?2";
