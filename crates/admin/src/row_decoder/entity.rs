//! An entity's row. One whose state is empty or cannot be read is still described, as far as it goes.

use super::catalogs::Catalogs;
use serde::Serialize;
use serde_json::Value;
use worldmesh_model::{
    Catalog, EntityId, Generation, KindId, Layout, Persistence, SpaceId, Tick, Unreadable, ZoneId,
    version_of_state,
};
use worldmesh_orchestrator::cell_json;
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

pub(super) fn describe(catalogs: &mut Catalogs, stored: &StoredRow) -> Description {
    let row = &stored.row;
    let key = stored.key.as_deref();
    let keyed = key.and_then(|key| key.split_once(':'));
    let keyed = keyed.and_then(|(kind, key)| Some((KindId(kind.parse().ok()?), key)));
    // Until a zone has filled a row, only its key tells its kind.
    let kind = catalogs.current().kind(keyed.map_or(row.kind, |(kind, _)| kind));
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
        let catalog = catalogs.at(version_of_state(&row.state));
        description.unreadable = catalog.and_then(|catalog| description.add_state(row, catalog)).err();
    }
    description
}

impl Description {
    fn add_state(&mut self, row: &Row, catalog: &Catalog) -> Result<(), String> {
        let layout = catalog.kind(row.kind).ok_or(format!("the schema has no kind {}", row.kind))?;
        self.kind = Some(layout.def().name.clone());
        let words = read_words(layout, &row.state).map_err(|error| error.to_string())?;
        for (index, part) in layout.parts().iter().enumerate() {
            if part.persistence == Persistence::Transient {
                continue;
            }
            let Some(words) = part.of(&words) else { continue };
            let def = part.record.def();
            let fields = def.to_json(words);
            self.components.push(Component { name: def.name.clone(), persistence: part.persistence, fields });
            if self.position.is_none() {
                self.position = layout.pose_in(index).map(|pose| pose.position(words).to_array());
            }
        }
        Ok(())
    }
}

fn read_words(layout: &Layout, state: &[u8]) -> Result<Vec<u64>, Unreadable> {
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
