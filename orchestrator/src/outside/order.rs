//! From a caller's request to an [`OutsideOrder`].
//!
//! A fingerprint outlives the process, the build and the schema that made it. So it depends on the request alone, and
//! the bytes that are hashed must never change.

use crate::RowDecoder;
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
pub(super) struct Draft {
    key: String,
    target: By,
    name: String,
    fields: Value,
    ordering_key: String,
}

fn require_name(what: &str, name: &str) -> Result<(), Status> {
    is_name(name).then_some(()).ok_or_else(|| {
        Status::invalid_argument(format!(
            "{what} must be 1 to {MAX_ACCOUNT} bytes, with no control characters"
        ))
    })
}

/// A target that is well formed, whatever the schema.
pub(super) fn checked(target: Option<Target>) -> Result<By, Status> {
    let by = target.and_then(|target| target.by);
    let by = by
        .ok_or_else(|| Status::invalid_argument("the target needs an id, an account, or a kind and a key"))?;
    match &by {
        By::Id(_) => {}
        By::Account(account) => require_name("an account", account)?,
        By::Keyed(Keyed { kind, key }) => require_name("a kind", kind).and(require_name("a key", key))?,
    }
    Ok(by)
}

pub(super) fn address(target: &By, legend: &RowDecoder) -> Result<Address, Status> {
    let address = match target {
        By::Id(id) => EntityId::from_bits(*id).map(Address::Entity).ok_or("0 is no entity's id".to_owned()),
        By::Account(account) => Ok(Address::account(account)),
        By::Keyed(Keyed { kind, key }) => (legend.keyed_kind(kind).map(|kind| Address::keyed(kind, key)))
            .ok_or_else(|| format!("the game has no kind called {kind:?} that has keys")),
    };
    address.map_err(Status::invalid_argument)
}

impl Draft {
    pub(super) fn new(request: SendRequest) -> Result<Self, Status> {
        let SendRequest { idempotency_key: key, target, name, fields_json, ordering_key } = request;
        if !ordering_key.is_empty() {
            require_name("the ordering key", &ordering_key)?;
        }
        require_name("the idempotency key", &key)?;
        require_name("the message's name", &name)?;
        let fields = serde_json::from_str(&fields_json)
            .map_err(|error| Status::invalid_argument(format!("the fields are not JSON: {error}")))?;
        Ok(Self { key, target: checked(target)?, name, fields, ordering_key })
    }

    pub(super) fn order(&self, legend: &RowDecoder, unix_s: u64) -> Result<OutsideOrder, Status> {
        let (catalog, name) = (legend.present(), &self.name);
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
        Ok(OutsideOrder { to: address(&self.target, legend)?, message, body, ..self.inquiry(unix_s) })
    }

    /// An order to nobody. It posts nothing, and tells whether this request was posted before.
    pub(super) fn inquiry(&self, unix_s: u64) -> OutsideOrder {
        let (key, fingerprint, to) =
            (self.key.clone(), self.fingerprint(), Address::Entity(EntityId::OUTSIDE));
        OutsideOrder { key, fingerprint, unix_s, to, message: 0, body: Vec::new(), ordering_key: self.lane() }
    }

    fn lane(&self) -> u64 {
        if self.ordering_key.is_empty() {
            return 0;
        }
        let mut hash = Hash(Context::new(&SHA256));
        hash.text(b'>', &self.ordering_key);
        hash.finish().max(1)
    }

    fn fingerprint(&self) -> u64 {
        let mut hash = Hash(Context::new(&SHA256));
        match &self.target {
            By::Id(id) => hash.number(b'#', *id),
            By::Account(account) => hash.text(b'@', account),
            By::Keyed(Keyed { kind, key }) => [kind, key].into_iter().for_each(|text| hash.text(b':', text)),
        }
        hash.text(b'!', &self.name);
        hash.json(&self.fields);
        if !self.ordering_key.is_empty() {
            hash.text(b'>', &self.ordering_key);
        }
        hash.finish()
    }
}

/// Takes each item as a tag and 8 bytes, lowest first, and then whatever those count.
struct Hash(Context);

impl Hash {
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
                items.iter().for_each(|item| self.json(item));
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
