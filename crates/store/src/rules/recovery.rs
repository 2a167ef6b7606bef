//! What a dead zone leaves behind, besides the rows that others claim: mail in its log, mail on its way to it, and the
//! log itself. Any zone that learns of the death deals with those, and a sweep does if none has.

use super::log::Replay;
use super::session::Session;
use super::sorting::{self, MAX_PAGES, Undeliverable};
use crate::StoreError;
use crate::database::{Change, Changes, Cluster, Place, Reads, all_ids};
use worldmesh_model::{Tick, ZoneId};

pub(super) fn sweep(session: &mut Session) -> Result<(), StoreError> {
    let cluster = session.read_cluster()?;
    clean_up(session, &cluster, cluster.tick())?;
    sort_strays(session, &cluster, cluster.tick())?;
    Ok(())
}

/// Takes each dead zone a step towards being cleared. Returns whether anything changed.
pub(super) fn clean_up(session: &mut Session, cluster: &Cluster, tick: Tick) -> Result<bool, StoreError> {
    let mut has_changed = false;
    for zone in cluster.dead() {
        if let Some(first) = zone.mail_from {
            post_logged_mail(session, zone.id, first)?;
            has_changed = true;
        } else if !zone.has_orphans {
            if cluster.backlog.mailed.contains(&zone.id) && sorting::sort_inbox(session, zone.id, tick)? {
                sorting::sort_unsorted(session, all_ids(), Undeliverable::Bounce(tick), MAX_PAGES)?;
            }
            session.try_write(&Changes::only([Change::ClearZone(zone.id)]), &Reads::default())?;
            has_changed = true;
        }
    }
    Ok(has_changed)
}

/// Moves the mail in a dead zone's log to the table, unless somebody else has.
pub(super) fn post_logged_mail(session: &mut Session, zone: ZoneId, first: u64) -> Result<(), StoreError> {
    let logged = Replay::of(&session.database.log(zone, first)?, Some(first))?.mail;
    let mut changes = Changes::default();
    changes.mail.logged_by = Some(zone);
    changes.mail.posted =
        logged.into_values().map(|logged| sorting::repost(logged.mail, Place::Owner)).collect();
    session.try_write(&changes, &Reads::default())?;
    Ok(())
}

/// Sorts the mail that no live zone will look at. Returns whether anything changed.
pub(super) fn sort_strays(session: &mut Session, cluster: &Cluster, tick: Tick) -> Result<bool, StoreError> {
    let membership = cluster.membership();
    let mut has_changed = false;
    for &zone in cluster.backlog.mailed.iter().filter(|zone| membership.is_dead(**zone)) {
        has_changed |= sorting::sort_inbox(session, zone, tick)?;
    }
    if has_changed || cluster.backlog.has_unsorted_mail {
        has_changed |= sorting::sort_unsorted(session, all_ids(), Undeliverable::Bounce(tick), MAX_PAGES)?;
    }
    Ok(has_changed)
}
