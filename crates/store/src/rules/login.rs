//! A login: the table at [`Login`], as code.
//!
//! A denial is a reply, so its transaction is kept. Every denial therefore comes before the first write.

use super::checks::{refuse, require_world};
use super::keys::insert_empty;
use crate::transaction::{LatestLogin, Ownership, Transaction};
use crate::{Denial, Login, MAX_LOGINS, Reply, Session};
use worldmesh_model::SessionNumber;

pub(super) fn execute<T: Transaction>(tx: &mut T, logins: &[Login]) -> Result<Reply, T::Error> {
    if logins.len() > MAX_LOGINS {
        return refuse(format!("a request has more than {MAX_LOGINS} logins"));
    }
    logins.iter().map(|login| log_in(tx, login)).collect::<Result<_, _>>().map(Reply::LoggedIn)
}

fn log_in<T: Transaction>(tx: &mut T, login: &Login) -> Result<Result<Session, Denial>, T::Error> {
    let Login { ref key, ref preferred_keys, seed, token, attempt, resume } = *login;
    let mut found = None;
    for key in preferred_keys.iter().chain([key]) {
        found = tx.keyed(key)?;
        if found.is_some() {
            break;
        }
    }
    let (avatar, ownership) = match found {
        Some(found) => found,
        None => {
            require_world(tx)?;
            if resume {
                return Ok(Err(Denial::Replaced));
            }
            insert_empty(tx, key, seed, SessionNumber(1))?
        }
    };
    if tx.is_locked(avatar) {
        return Ok(Err(Denial::Locked));
    }
    if tx.is_quarantined(avatar)? {
        return Ok(Err(Denial::Quarantined));
    }

    let earlier =
        Some(tx.latest_login(avatar)?).filter(|last| ownership.has_had_login() && last.token == token);
    let number = match earlier {
        None if resume => return Ok(Err(Denial::Replaced)),
        Some(earlier) if earlier.attempt > attempt => return Ok(Err(Denial::Replaced)),
        Some(earlier) if earlier.attempt == attempt => ownership.login,
        _ => match ownership.login.0.checked_add(1) {
            Some(next) => SessionNumber(next),
            None => return refuse(format!("the session numbers of avatar {avatar:?} are used up")),
        },
    };
    let since = earlier.map_or(number, |earlier| earlier.since);
    tx.set_ownership(avatar, Ownership { login: number, parked: false, ..ownership })?;
    tx.set_latest_login(avatar, LatestLogin { token, attempt, since })?;
    Ok(Ok(Session { avatar, number, since }))
}
