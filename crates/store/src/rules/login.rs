//! A login: the table at [`Login`], as code.
//!
//! A denial is a reply, so its transaction is kept. Every denial therefore comes before the first write.

use super::{insert_empty, refuse, require_world};
use crate::transaction::{Client, Custody, Transaction};
use crate::{Denial, Login, Session};
use worldmesh_model::SessionNumber;

pub(super) fn execute<T: Transaction>(
    tx: &mut T,
    login: &Login,
) -> Result<Result<Session, Denial>, T::Error> {
    let Login { ref key, seed, token, attempt, resume } = *login;
    let (avatar, custody) = match tx.keyed(key)? {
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

    let earlier = Some(tx.client(avatar)?).filter(|last| custody.has_had_login() && last.token == token);
    let number = match earlier {
        None if resume => return Ok(Err(Denial::Replaced)),
        Some(earlier) if earlier.attempt > attempt => return Ok(Err(Denial::Replaced)),
        Some(earlier) if earlier.attempt == attempt => custody.login,
        _ => match custody.login.0.checked_add(1) {
            Some(next) => SessionNumber(next),
            None => return refuse(format!("the session numbers of avatar {avatar:?} are used up")),
        },
    };
    let since = earlier.map_or(number, |earlier| earlier.since);
    tx.set_custody(avatar, Custody { login: number, parked: false, ..custody })?;
    tx.set_client(avatar, Client { token, attempt, since })?;
    Ok(Ok(Session { avatar, number, since }))
}
