//! `inspect`: one entity as it was last committed, with its waiting mail.

use super::{Opened, page, show};
use crate::arguments::Inspect;
use crate::console::Console;
use crate::failure::Failure;
use serde_json::Value;
use worldmesh_store::{Request, StoredRow};

const MAX_MAIL: u32 = 100;

impl Opened {
    pub(super) fn with_mail(&mut self, stored: &StoredRow) -> Result<Value, Failure> {
        let mut mail = self.letters(&Request::ReadMailbox { of: stored.row.id, limit: MAX_MAIL + 1 })?;
        let (has_more, mut entity) = (page(&mut mail, MAX_MAIL).is_some(), self.legend.entity(stored));
        entity["mail"] = mail.iter().map(|mail| self.legend.letter(mail)).collect();
        entity["more_mail"] = has_more.into();
        Ok(entity)
    }
}

pub(crate) fn inspect(Inspect { entity, stored }: Inspect, console: &Console) -> Result<(), Failure> {
    let mut world = stored.open()?;
    let row = world.find(&entity)?;
    let entity = world.with_mail(&row)?;
    show::print(console, &entity, show::entity(&entity))
}
