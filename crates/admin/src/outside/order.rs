//! From a caller's request to an [`OutsideOrder`].
//!
//! An order's *fingerprint* is a hash of its request, by which the store tells a retry from another use of the same
//! idempotency key. It outlives the process, the build and the schema that made it. So it depends on the request alone,
//! and the bytes that are hashed must never change.

use crate::row_decoder::{RowDecoder, keyed_kind};
use ring::digest::{Context, SHA256};
use serde_json::Value;
use tonic::Status;
use worldmesh_model::EntityId;
use worldmesh_proto::outside::v1::target::By;
use worldmesh_proto::outside::v1::{Keyed, SendRequest, Target};
use worldmesh_replication::wire::{MAX_ACCOUNT, is_name};
use worldmesh_store::{Address, OutsideOrder};

/// A request that is well formed, whatever the schema.
#[derive(Debug)]
pub(super) struct OrderRequest {
    key: String,
    target: By,
    name: String,
    fields: Value,
    ordering_key: String,
}

fn require_name(what: &str, name: &str) -> Result<(), Status> {
    if is_name(name) {
        return Ok(());
    }
    Err(Status::invalid_argument(format!(
        "{what} must be 1 to {MAX_ACCOUNT} bytes, with no control characters"
    )))
}

/// Checks that a target is well formed, whatever the schema.
pub(super) fn check_target(target: Option<Target>) -> Result<By, Status> {
    let by = target.and_then(|target| target.by);
    let by = by
        .ok_or_else(|| Status::invalid_argument("the target needs an id, an account, or a kind and a key"))?;
    match &by {
        By::Id(_) => {}
        By::Account(account) => require_name("an account", account)?,
        By::Keyed(Keyed { kind, key }) => {
            require_name("a kind", kind)?;
            require_name("a key", key)?;
        }
    }
    Ok(by)
}

pub(super) fn address(target: &By, decoder: &RowDecoder) -> Result<Address, Status> {
    let address = match target {
        By::Id(id) => EntityId::from_bits(*id).map(Address::Entity).ok_or("0 is no entity's id".to_owned()),
        By::Account(account) => Ok(Address::account(account)),
        By::Keyed(Keyed { kind, key }) => keyed_kind(decoder.catalog().schema(), kind)
            .map(|kind| Address::keyed(kind, key))
            .ok_or_else(|| format!("the game has no kind called {kind:?} that has keys")),
    };
    address.map_err(Status::invalid_argument)
}

impl OrderRequest {
    pub(super) fn target(&self) -> &By {
        &self.target
    }

    pub(super) fn new(request: SendRequest) -> Result<Self, Status> {
        let SendRequest { idempotency_key: key, target, name, fields_json, ordering_key } = request;
        if !ordering_key.is_empty() {
            require_name("the ordering key", &ordering_key)?;
        }
        require_name("the idempotency key", &key)?;
        require_name("the message's name", &name)?;
        let fields = serde_json::from_str(&fields_json)
            .map_err(|error| Status::invalid_argument(format!("the fields are not JSON: {error}")))?;
        Ok(Self { key, target: check_target(target)?, name, fields, ordering_key })
    }

    pub(super) fn to_order(&self, decoder: &RowDecoder, unix_s: u64) -> Result<OutsideOrder, Status> {
        let catalog = decoder.catalog();
        let name = &self.name;
        let def = catalog.schema().messages.iter().find(|def| def.record.name == *name);
        let def =
            def.ok_or_else(|| Status::invalid_argument(format!("the game has no message called {name:?}")))?;
        if !def.outside {
            return Err(Status::permission_denied(format!("the game has not marked {name} as `outside`")));
        }
        let message = def.record.id;
        let (record, _) = catalog.message(message).expect("the catalog has its schema's messages");
        let body = record.read_json(&self.fields).and_then(|words| catalog.write_letter(message, &words));
        let body = body.map_err(|invalid| Status::invalid_argument(invalid.to_string()))?;
        Ok(OutsideOrder { to: address(&self.target, decoder)?, message, body, ..self.to_probe(unix_s) })
    }

    /// An order to nobody. It posts nothing, and tells whether this request was posted before.
    pub(super) fn to_probe(&self, unix_s: u64) -> OutsideOrder {
        OutsideOrder {
            key: self.key.clone(),
            fingerprint: self.fingerprint(),
            unix_s,
            to: Address::Entity(EntityId::OUTSIDE),
            message: 0,
            body: Vec::new(),
            ordering_key: self.ordering_key_hash(),
        }
    }

    /// 0 if it has no ordering key.
    fn ordering_key_hash(&self) -> u64 {
        if self.ordering_key.is_empty() {
            return 0;
        }
        let mut hasher = Hasher::new();
        hasher.text(b'>', &self.ordering_key);
        hasher.finish().max(1)
    }

    fn fingerprint(&self) -> u64 {
        let mut hasher = Hasher::new();
        match &self.target {
            By::Id(id) => hasher.number(b'#', *id),
            By::Account(account) => hasher.text(b'@', account),
            By::Keyed(Keyed { kind, key }) => {
                hasher.text(b':', kind);
                hasher.text(b':', key);
            }
        }
        hasher.text(b'!', &self.name);
        hasher.json(&self.fields);
        if !self.ordering_key.is_empty() {
            hasher.text(b'>', &self.ordering_key);
        }
        hasher.finish()
    }
}

/// Hashes each item as a tag, a little-endian `u64`, and then the bytes or items that this counts.
struct Hasher(Context);

impl Hasher {
    fn new() -> Self {
        Self(Context::new(&SHA256))
    }

    fn finish(self) -> u64 {
        u64::from_le_bytes(*self.0.finish().as_ref().first_chunk().expect("a digest has 32 bytes"))
    }

    fn number(&mut self, tag: u8, number: u64) {
        self.0.update(&[tag]);
        self.0.update(&number.to_le_bytes());
    }

    fn text(&mut self, tag: u8, text: &str) {
        self.number(tag, text.len() as u64);
        self.0.update(text.as_bytes());
    }

    /// Spacing, escapes and the order of members make no difference. The parser has bounded the depth.
    fn json(&mut self, json: &Value) {
        match json {
            Value::Null => self.number(b'n', 0),
            Value::Bool(truth) => self.number(b'b', (*truth).into()),
            Value::Number(number) => match number.as_i128() {
                Some(whole) => self.number(if whole < 0 { b'-' } else { b'+' }, whole as u64),
                None => self.number(b'.', number.as_f64().unwrap_or_default().to_bits()),
            },
            Value::String(text) => self.text(b'"', text),
            Value::Array(items) => {
                self.number(b'[', items.len() as u64);
                for item in items {
                    self.json(item);
                }
            }
            Value::Object(members) => {
                let mut members = Vec::from_iter(members);
                members.sort_by_key(|(name, _)| *name);
                self.number(b'{', members.len() as u64);
                for (name, member) in members {
                    self.text(b'"', name);
                    self.json(member);
                }
            }
        }
    }
}
