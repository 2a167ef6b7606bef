//! An entity's row. One whose state is empty or cannot be read is still described, as far as it goes.

use super::RowDecoder;
use crate::warnings::cell_json;
use serde::Serialize;
use serde_json::{Value, json};
use worldmesh_model::{
    Catalog, EntityId, Generation, KindId, Layout, Persistence, SpaceId, Tick, Unreadable, ZoneId,
    version_of_state,
};
use worldmesh_store::{ACCOUNT_KEY_PREFIX, Row, StoredRow};

#[derive(Debug, Serialize)]
pub(crate) struct Component {
    pub(crate) name: String,
    persistence: Persistence,
    pub(crate) fields: Value,
}

#[derive(Debug, Serialize)]
pub(crate) struct Description {
    pub(crate) id: EntityId,
    pub(crate) kind: Option<String>,
    pub(crate) account: Option<String>,
    pub(crate) key: Option<String>,
    owner: Option<ZoneId>,
    /// A placeless entity has none.
    cell: Option<Value>,
    position: Option<[f64; 3]>,
    generation: Generation,
    pub(crate) parked: bool,
    wakes: Option<Tick>,
    pub(crate) quarantine: Option<String>,
    pub(crate) game_version: Option<u32>,
    pub(crate) unreadable: Option<String>,
    pub(crate) components: Vec<Component>,
}

impl RowDecoder {
    /// A row, as a JSON object.
    pub fn entity(&mut self, stored: &StoredRow) -> Value {
        json!(self.describe(stored))
    }

    pub(crate) fn describe(&mut self, stored: &StoredRow) -> Description {
        let (row, key) = (&stored.row, stored.key.as_deref());
        let keyed = key.and_then(|key| key.split_once(':'));
        let keyed = keyed.and_then(|(kind, key)| Some((KindId(kind.parse().ok()?), key)));
        // Until a zone has filled a row, only its key tells its kind.
        let kind = self.present.kind(keyed.map_or(row.kind, |(kind, _)| kind));
        let mut description = Description {
            id: row.id,
            kind: kind.map(|layout| layout.def().name.clone()),
            account: key.and_then(|key| key.strip_prefix(ACCOUNT_KEY_PREFIX)).map(str::to_owned),
            key: keyed.map(|(_, key)| key.to_owned()),
            owner: stored.owner,
            cell: (row.cell.space != SpaceId::PLACELESS).then(|| cell_json(row.cell)),
            position: None,
            generation: row.generation,
            parked: stored.parked,
            wakes: stored.wakes,
            quarantine: stored.quarantine.clone(),
            game_version: version_of_state(&row.state).ok(),
            unreadable: None,
            components: Vec::new(),
        };
        if !row.state.is_empty() {
            let catalog = self.catalog_at(version_of_state(&row.state));
            description.unreadable = catalog.and_then(|catalog| description.add_state(row, catalog)).err();
        }
        description
    }
}

impl Description {
    fn add_state(&mut self, row: &Row, catalog: &Catalog) -> Result<(), String> {
        let layout = catalog.kind(row.kind).ok_or(format!("the schema has no kind {}", row.kind))?;
        self.kind = Some(layout.def().name.clone());
        let words = read(layout, &row.state).map_err(|error| error.to_string())?;
        let kept =
            layout.parts().iter().enumerate().filter(|(_, part)| part.persistence != Persistence::Transient);
        for (index, part, words) in kept.filter_map(|(index, part)| Some((index, part, part.of(&words)?))) {
            let def = part.record.def();
            let (name, fields) = (def.name.clone(), def.to_json(words));
            self.components.push(Component { name, persistence: part.persistence, fields });
            self.position =
                self.position.or(layout.pose_in(index).map(|pose| pose.position(words).to_array()));
        }
        Ok(())
    }
}

fn read(layout: &Layout, state: &[u8]) -> Result<Vec<u64>, Unreadable> {
    // Only the game knows the defaults of what is not stored, and the zeros in their place need not be allowed.
    let is_transient = |field: &str| {
        let mut transient = layout.parts().iter().filter(|part| part.persistence == Persistence::Transient);
        transient.any(|part| field.split('.').next() == Some(&part.record.def().name))
    };
    let mut words = vec![0; layout.words()];
    match layout.read_tagged(state, &mut words) {
        Err(Unreadable::Invalid(invalid)) if is_transient(&invalid.field) => Ok(words),
        outcome => outcome.map(|()| words),
    }
}
