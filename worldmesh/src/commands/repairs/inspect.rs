//! `inspect`: one entity as it was last committed, with its waiting mail.

use super::{StoredWorld, page, show};
use crate::arguments::Inspect;
use crate::failure::Failure;
use crate::terminal::Terminal;
use serde_json::Value;
use worldmesh_store::{Request, StoredRow};

const MAX_MAIL: u32 = 100;

impl StoredWorld {
    pub(super) fn with_mail(&mut self, stored: &StoredRow) -> Result<Value, Failure> {
        let mut mail = self.letters(&Request::ReadMailbox { of: stored.row.id, limit: MAX_MAIL + 1 })?;
        let has_more = page(&mut mail, MAX_MAIL).is_some();
        let mut entity = self.decoder.entity(stored);
        entity["mail"] = mail.iter().map(|mail| self.decoder.letter(mail)).collect();
        entity["more_mail"] = has_more.into();
        Ok(entity)
    }
}

pub(crate) fn inspect(Inspect { entity, stored }: Inspect, terminal: &Terminal) -> Result<(), Failure> {
    let mut world = stored.open()?;
    let row = world.find(&entity)?;
    let entity = world.with_mail(&row)?;
    show::print(terminal, &entity, show::entity(&entity))
}
