//! The list of strikes. Each change raises its version, so that a zone is sent the list only when it has changed.

use super::session::Session;
use crate::database::{Change, Changes, Database, Reads, StoredStrikes};
use crate::encoding::strike;
use crate::{MAX_STRIKES, StoreError, Strike, Strikes};
use worldmesh_model::EntityId;

pub(super) fn adding(strikes: &[Strike]) -> Change<'static> {
    Change::AddStrikes { strikes: strikes.iter().map(strike::encode).collect(), kept: MAX_STRIKES }
}

pub(super) fn record(session: &mut Session, strike: &Strike) -> Result<(), StoreError> {
    session.write(&Changes::only([adding(std::slice::from_ref(strike))]), &Reads::default())?;
    Ok(())
}

pub(super) fn decode(stored: StoredStrikes) -> Result<Strikes, StoreError> {
    let list = stored.list.iter().map(|(_, bytes)| strike::decode(bytes)).collect::<Result<_, _>>()?;
    Ok(Strikes { version: stored.version, list })
}

/// The places of one entity's strikes, or of all.
pub(super) fn places_of(
    database: &mut dyn Database,
    entity: Option<EntityId>,
) -> Result<Vec<u64>, StoreError> {
    let mut places = Vec::new();
    for (place, bytes) in database.strikes()?.list {
        if entity.is_none() || strike::decode(&bytes)?.entity == entity {
            places.push(place);
        }
    }
    Ok(places)
}
