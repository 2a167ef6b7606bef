//! A durable message in the store, waiting or dead.

use super::catalogs::Catalogs;
use serde_json::{Value, json};
use worldmesh_model::{EntityId, version_of_letter};
use worldmesh_store::{Letter, Mail};

pub(super) fn describe(catalogs: &mut Catalogs, mail: &Mail) -> Value {
    let Letter { sender, tick, message, ref body, .. } = mail.letter;
    let mut name = None;
    let fields = catalogs.at(version_of_letter(body)).and_then(|catalog| {
        let (record, _) = catalog.message(message).ok_or(format!("the schema has no message {message}"))?;
        name = Some(record.def().name.clone());
        let words = catalog.read_letter(message, body).map_err(|error| error.to_string())?;
        Ok(record.def().to_json(&words))
    });
    json!({
        "id": mail.id.0,
        "sender": if sender == EntityId::OUTSIDE { json!("outside") } else { json!(sender) },
        "receiver": if mail.returned { mail.returned_by } else { Some(mail.to) },
        "returned": mail.returned,
        "waiting": mail.waiting,
        "reason": mail.reason,
        "idempotency_key": mail.letter.order_key,
        "tick": tick,
        "game_version": version_of_letter(body).ok(),
        "name": name,
        "fields": fields.as_ref().ok(),
        "unreadable": fields.as_ref().err(),
    })
}
