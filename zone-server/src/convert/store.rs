//! To and from the store's types.

use prost::Message;
use std::collections::BTreeMap;
use worldmesh_game::api::Rules;
use worldmesh_game::{self as game, Blame, Failure, Name, SavedHistory};
use worldmesh_model::{EntityId, Generation, KindId, Tick};
use worldmesh_store::{self as store, ACCOUNT_KEY_PREFIX};

/// [`store::Row::client`]. It is stored, so no tag may change its meaning.
#[derive(Message)]
struct StoredHistory {
    #[prost(btree_map = "uint32, uint64", tag = "1")]
    proven: BTreeMap<u32, u64>,
    #[prost(uint64, optional, tag = "2")]
    final_generation: Option<u64>,
}

pub(crate) fn encode_history(history: SavedHistory) -> Vec<u8> {
    let final_generation = history.final_generation.map(|generation| generation.0);
    StoredHistory { proven: history.proven, final_generation }.encode_to_vec()
}

pub(crate) fn decode_history(bytes: &[u8]) -> SavedHistory {
    let stored = StoredHistory::decode(bytes).unwrap_or_default();
    SavedHistory { proven: stored.proven, final_generation: stored.final_generation.map(Generation) }
}

/// What the store knows a receiver as.
pub fn store_address(address: game::Address) -> store::Address {
    match address {
        game::Address::Entity(id) => store::Address::Entity(id),
        game::Address::Account(name) => store::Address::account(&name),
        game::Address::Keyed(kind, name) => store::Address::keyed(kind, &name),
    }
}

/// The name that a row's key stands for.
pub(crate) fn name_of_key(key: &str) -> Option<Name<'_>> {
    if let Some(account) = key.strip_prefix(ACCOUNT_KEY_PREFIX) {
        return Some(Name::Account(account));
    }
    let (kind, name) = key.split_once(':')?;
    Some(Name::Keyed(KindId(kind.parse().ok()?), name))
}

pub(crate) fn store_row(row: game::Row) -> store::Row {
    store::Row {
        id: row.id,
        kind: row.kind,
        generation: row.generation,
        cell: row.cell,
        seed: row.seed,
        session: row.session,
        last_input: row.last_input,
        state: row.state,
        client: row.client,
    }
}

pub(crate) fn game_row(row: store::Row) -> game::Row {
    game::Row {
        id: row.id,
        kind: row.kind,
        generation: row.generation,
        cell: row.cell,
        seed: row.seed,
        session: row.session,
        last_input: row.last_input,
        state: row.state,
        client: row.client,
    }
}

pub(crate) fn store_write(write: game::Write) -> store::Write {
    match write {
        game::Write::Insert(row) => store::Write::Insert(store_row(row)),
        game::Write::Update(row) => store::Write::Update(store_row(row)),
        game::Write::TryUpdate(row) => store::Write::TryUpdate(store_row(row)),
        game::Write::Park(row, wakes) => store::Write::Park(store_row(row), wakes),
        game::Write::Quarantine(row, cause) => store::Write::Quarantine(store_row(row), cause),
        game::Write::Delete(id, generation) => store::Write::Delete(id, generation),
    }
}

pub(crate) fn store_letter(letter: game::Letter) -> (store::Address, store::Letter) {
    let caller = letter.caller.map(|game::Caller { avatar, proven_at }| store::Caller { avatar, proven_at });
    let stored = store::Letter {
        sender: letter.sender,
        seed: letter.seed,
        tick: letter.tick,
        ordinal: letter.ordinal,
        message: letter.message,
        body: letter.body,
        order_key: None,
        caller,
    };
    (store_address(letter.to), stored)
}

pub(crate) fn incoming_mail(mail: &store::Mail) -> game::IncomingMail<'_> {
    let letter = &mail.letter;
    let writer = Some(letter.sender).filter(|id| *id != EntityId::OUTSIDE);
    game::IncomingMail {
        to: mail.to,
        is_bounce: mail.returned,
        sender: if mail.returned { mail.returned_by } else { writer },
        message: letter.message,
        body: &letter.body,
        caller: letter.caller.map(|store::Caller { avatar, proven_at }| game::Caller { avatar, proven_at }),
    }
}

pub(crate) fn store_mail_outcome(outcome: game::MailOutcome, tick: Tick) -> store::MailOutcome {
    match outcome {
        game::MailOutcome::Accepted => store::MailOutcome::Accepted,
        game::MailOutcome::Refused(reason) => store::MailOutcome::Refused(reason, tick),
        game::MailOutcome::Deferred => store::MailOutcome::Deferred,
    }
}

pub(crate) fn store_event(event: game::EmittedEvent) -> store::EmittedEvent {
    store::EmittedEvent { source: event.source, tick: event.tick, name: event.name, json: event.json }
}

pub(crate) fn game_instance_status(status: store::InstanceStatus) -> game::InstanceStatus {
    match status {
        store::InstanceStatus::Closed => game::InstanceStatus::Closed,
        store::InstanceStatus::Empty => game::InstanceStatus::Empty,
        store::InstanceStatus::Occupied => game::InstanceStatus::Occupied,
    }
}

/// The strike for a panic in this build of the game.
pub(crate) fn strike(failure: Failure<'_>, rules: &Rules, build: u64) -> store::Strike {
    let Failure { handler, blame, tick, problem } = failure;
    store::Strike {
        build,
        handler: rules.handlers().name(handler).to_owned(),
        entity: blame.entity(),
        hung: false,
        by_client: matches!(blame, Blame::Client(_)),
        second: rules.second_of(tick),
        cause: rules.handlers().locate(handler, tick, problem),
    }
}
