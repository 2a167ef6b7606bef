//! Brings a claimed row into the world: reads and migrates it, or has a hook fill it if it is empty.

use super::breakers::Breakers;
use super::dispatcher::CallSetup;
use super::entities::ClientState;
use super::population::Population;
use crate::api::{LoadedEntity, MAX_TEMPLATE, Rules};
use crate::calls::Blame;
use crate::entity::{ActionHistory, Avatar, SavedHistory};
use crate::ledger::Origin;
use crate::stored::{Name, Row};
use worldmesh_model::{SessionNumber, SpaceId, Tick};
use worldmesh_replication::feed::Identity;

/// A row that the zone has claimed.
#[derive(Debug)]
pub struct ClaimedRow<'a> {
    /// What its last owner wrote.
    pub row: Row,
    /// Its name, if it has one.
    pub name: Option<Name<'a>>,
    /// The session of its latest login, or 0.
    pub login: SessionNumber,
    /// The session from whose start that client numbers its actions.
    pub since: SessionNumber,
    /// [`Row::client`], decoded.
    pub history: SavedHistory,
    /// Why it must be quarantined without being run, if it has hung a zone.
    pub hang: Option<&'a str>,
}

pub(super) fn can_load(
    rules: &Rules,
    breakers: &Breakers,
    room: usize,
    name: Option<Name<'_>>,
    state: &[u8],
) -> bool {
    let opens_instance = state.is_empty()
        && matches!(name, Some(Name::Keyed(kind, _)) if rules.kinds().instancing(kind).is_some());
    (!opens_instance || room > MAX_TEMPLATE)
        && rules.load_hook(name, state).is_none_or(|hook| breakers.allows(rules.handlers(), hook, None))
}

pub(super) fn load(
    population: &mut Population,
    setup: &CallSetup,
    claimed: ClaimedRow<'_>,
    tick: Tick,
) -> Option<SpaceId> {
    let ClaimedRow { row, name, login, since, history, hang } = claimed;
    let mut read_it = || read(setup, name, &row, &mut population.effects.serial);
    let loaded = match (hang, setup.rules.load_hook(name, &row.state)) {
        (Some(cause), _) => Err(cause.to_owned()),
        (None, Some(hook)) => {
            let loaded = setup.calls.watch(hook, Blame::Entity(row.id), read_it);
            loaded.map_err(|problem| setup.rules.handlers().locate(hook, tick, &problem))
        }
        (None, None) => read_it(),
    };
    // Its mail may have been deferred while it waited to be loaded, or for what a crash has since undone.
    population.ledger.retry_mail(row.id);
    let (LoadedEntity { kind, space, words, spawns }, origin) = match loaded {
        Ok(Some(loaded)) => loaded,
        Ok(None) => {
            population.ledger.delete_unloaded(&row);
            return None;
        }
        Err(cause) => {
            population.effects.errors.quarantined.add(|| (row.id, cause.clone()));
            population.ledger.quarantine_unloaded(row, cause);
            return None;
        }
    };
    let Row { id, generation, seed, session, last_input, .. } = row;
    let is_avatar = matches!(name, Some(Name::Account(_)));
    let avatar = is_avatar.then(|| {
        let applied = if since > session { 0 } else { last_input };
        let joining = login > session || matches!(origin, Origin::Filled);
        Avatar::new(login.max(session), applied, joining, ActionHistory::load(&row, history), tick)
    });
    let identity = Identity { id, kind, generation, space, seed, claim: generation.0 as u16 };
    population.add(identity, &words, ClientState { avatar, input_state: None }, origin);
    for spawn in spawns {
        population.spawn(spawn);
    }
    is_avatar.then_some(space)
}

/// `None` if its kind is retired.
fn read(
    setup: &CallSetup,
    name: Option<Name<'_>>,
    row: &Row,
    serial: &mut u64,
) -> Result<Option<(LoadedEntity, Origin)>, String> {
    let rules = &setup.rules;
    match name.filter(|_| row.state.is_empty()) {
        Some(Name::Keyed(kind, _)) if rules.catalog().kind(kind).is_none() => Ok(None),
        Some(name) => Ok(Some((rules.fill(name, row, setup.zone, serial)?, Origin::Filled))),
        None => {
            let words = rules.read_row(row.kind, &row.state);
            let words = words.map_err(|cause| format!("its row cannot be read: {cause}"))?;
            let entity =
                |words| LoadedEntity { kind: row.kind, space: row.cell.space, words, spawns: Vec::new() };
            Ok(words.map(|words| (entity(words), Origin::Claim)))
        }
    }
}
