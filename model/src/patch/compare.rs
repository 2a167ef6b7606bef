//! What a later schema cannot hold of all that an earlier one may have stored.
//!
//! Things are matched by id, so names and order are free to change. Only stored kinds, their saved components and
//! durable messages count: everything else is gone when the last zone of the earlier version stops.

use super::{Migration, PatchPlan};
use crate::{
    Delivery, FieldDef, KindDef, Persistence, Precision, RecordDef, Schema, Shape, SpaceId, built_in,
};
use std::collections::BTreeSet;

/// The first number in a [`Removed::ids`].
const KIND: u16 = 0;
const COMPONENT: u16 = 1;
const MESSAGE: u16 = 2;

/// Something that was stored, and has no place in the later schema.
#[derive(Debug)]
pub(super) struct Removed {
    /// Its path: a category, and then the ids from the outermost in.
    pub(super) ids: Vec<u16>,
    /// What it can be retired as. The first is its own name.
    pub(super) names: Vec<String>,
    /// Whether a hook reads it.
    pub(super) is_migrated: bool,
}

impl Removed {
    pub(super) fn describe(&self, version: u32) -> String {
        let name = &self.names[0];
        let hook = match self.ids[..] {
            [KIND, _] => "",
            [MESSAGE, ..] => "read it in a `migrate_mail` hook, or ",
            _ => "read it in a `migrate` hook, or ",
        };
        format!(
            "{name} is no longer stored, so its data would be lost; {hook}give it up with game.retire({version}, {name:?})"
        )
    }
}

#[derive(Debug, Default)]
pub(super) struct Comparison {
    pub(super) removed: Vec<Removed>,
    /// The path of each thing that is read as it was stored.
    pub(super) kept: BTreeSet<Vec<u16>>,
    /// What neither retiring nor a hook can make acceptable.
    pub(super) problems: Vec<String>,
}

/// The fields of a struct, or of the structs in a list.
fn inner(shape: &Shape) -> &[FieldDef] {
    match shape {
        Shape::Struct { fields } => fields,
        Shape::Array { item, .. } | Shape::List { item, .. } => inner(item),
        _ => &[],
    }
}

/// Whether `fields` have all of the field that these ids lead to, which was `old`.
fn reads(fields: &[FieldDef], ids: &[u16], old: &Shape) -> bool {
    fields.iter().find(|field| field.id == ids[0]).is_some_and(|field| match &ids[1..] {
        [] => inner(old).iter().all(|part| reads(inner(&field.shape), &[part.id], &part.shape)),
        rest => reads(inner(&field.shape), rest, old),
    })
}

/// The lowest and the highest number that a field can hold.
fn range(shape: &Shape, precision: &Precision) -> [f64; 2] {
    let [low, high] = match *shape {
        Shape::Int { width, signed: true } => [-1.0, 1.0].map(|sign| sign * f64::from(width - 1).exp2()),
        Shape::Int { width, signed: false } => [0.0, f64::from(width).exp2()],
        Shape::Space => [0.0, f64::from(SpaceId::BITS).exp2()],
        _ => [f64::NEG_INFINITY, f64::INFINITY],
    };
    let last = if matches!(shape, Shape::Int { .. } | Shape::Space) { high - 1.0 } else { high };
    [precision.min.unwrap_or(low), precision.max.unwrap_or(last)]
}

/// Whether every value of `old` is one of `new`, leaving the fields of structs aside.
fn widens(old: &Shape, old_precision: &Precision, new: &Shape, new_precision: &Precision) -> bool {
    let [low, high] = range(old, old_precision);
    let [new_low, new_high] = range(new, new_precision);
    let covers = new_low <= low && high <= new_high;
    match (old, new) {
        (Shape::Int { .. } | Shape::Space, Shape::Int { .. } | Shape::Space) => covers,
        (Shape::Float { width }, Shape::Float { width: wider }) => width <= wider && covers,
        (Shape::Vector { len, width }, Shape::Vector { len: longer, width: wider }) => {
            len <= longer && width <= wider && covers
        }
        (Shape::Enum { variants }, Shape::Enum { variants: more }) => {
            variants.iter().all(|(_, number)| more.iter().any(|(_, kept)| kept == number))
        }
        (Shape::Text { capacity }, Shape::Text { capacity: more } | Shape::Bytes { capacity: more })
        | (Shape::Bytes { capacity }, Shape::Bytes { capacity: more }) => capacity <= more,
        (
            Shape::Array { len, item },
            Shape::Array { len: more, item: wider } | Shape::List { capacity: more, item: wider },
        )
        | (Shape::List { capacity: len, item }, Shape::List { capacity: more, item: wider }) => {
            len <= more && widens(item, old_precision, wider, new_precision)
        }
        (Shape::Struct { .. }, Shape::Struct { .. }) => true,
        (old, new) => old == new,
    }
}

fn type_of(FieldDef { shape, precision, .. }: &FieldDef) -> String {
    let bound = |(word, bound): (&str, Option<f64>)| bound.map(|bound| format!(" {word} {bound}"));
    let bounds: String =
        [("from", precision.min), ("up to", precision.max)].into_iter().filter_map(bound).collect();
    format!("{shape}{bounds}")
}

/// The components that an entity of this kind has in its row.
fn saved<'a>(schema: &'a Schema, kind: &KindDef) -> Vec<&'a RecordDef> {
    let components = kind.components.iter().filter_map(|id| schema.find_component(*id));
    let saved: Vec<_> =
        components.filter(|def| def.persistence != Persistence::Transient).map(|def| &def.record).collect();
    if saved.iter().all(|def| built_in::def(def.id).is_some()) { Vec::new() } else { saved }
}

fn durable(schema: &Schema) -> impl Iterator<Item = &RecordDef> {
    schema.messages.iter().filter(|def| def.delivery == Delivery::Durable).map(|def| &def.record)
}

/// Whether what a hook writes ends in something that `is_kept`. Only the hooks of later versions see it.
fn is_output_kept(hook: &Migration, hooks: &[&Migration], is_kept: &dyn Fn(u16) -> bool) -> bool {
    let mut next = hooks.iter().filter(|later| later.version > hook.version && later.from.id == hook.to);
    if hook.is_mail {
        // The first that fits replaces the letter.
        next.next().map_or(is_kept(hook.to), |next| is_output_kept(next, hooks, is_kept))
    } else {
        is_kept(hook.to) || next.any(|next| is_output_kept(next, hooks, is_kept))
    }
}

impl Comparison {
    pub(super) fn of(old: &Schema, new: &Schema, plan: &PatchPlan) -> Self {
        let mut found = Self::default();
        let hooks = plan.migrations.iter().filter(|hook| hook.version > old.settings.version);
        let (for_mail, for_rows): (Vec<_>, Vec<_>) = hooks.partition(|hook| hook.is_mail);
        found.settings(old, new);
        for kind in &old.kinds {
            found.kind(old, kind, new, &for_rows);
        }
        for message in durable(old) {
            let find = |id| durable(new).find(|def| def.id == id);
            let hook = for_mail.iter().copied().find(|hook| hook.from.id == message.id);
            let reader = hook.filter(|hook| is_output_kept(hook, &for_mail, &|id| find(id).is_some()));
            let whole = Removed {
                ids: vec![MESSAGE, message.id],
                names: vec![message.name.clone()],
                is_migrated: false,
            };
            // A hook replaces the whole message, so whatever it does not read is lost.
            found.record(
                MESSAGE,
                message,
                find(message.id).filter(|_| hook.is_none()),
                reader.as_slice(),
                whole,
            );
        }
        found
    }

    fn settings(&mut self, old: &Schema, new: &Schema) {
        let old = &old.settings;
        let new = &new.settings;
        if old.name != new.name {
            self.problems.push(format!("it is the game {:?}, and the world is of {:?}", new.name, old.name));
        }
        if old.tick_rate != new.tick_rate {
            self.problems.push(format!(
                "tick_rate was {} and is {}, so every stored tick and timer would be wrong",
                old.tick_rate, new.tick_rate
            ));
        }
        if new.resolution_m < old.resolution_m {
            self.problems.push(format!(
                "resolution_m was {} and is {}, so stored entities could be beyond the world's edge",
                old.resolution_m, new.resolution_m
            ));
        }
    }

    fn kind(&mut self, old: &Schema, kind: &KindDef, new: &Schema, hooks: &[&Migration]) {
        let components = saved(old, kind);
        let later = new.kinds.iter().find(|def| def.id == kind.id);
        let kept = later.map_or(Vec::new(), |later| saved(new, later));
        if components.is_empty() {
            return;
        }
        if kept.is_empty() {
            let ids = vec![KIND, kind.id.0];
            let names = vec![kind.name.clone()];
            return self.removed.push(Removed { ids, names, is_migrated: false });
        }
        if later.is_some_and(|later| later.placeless != kind.placeless) {
            self.problems.push(format!("{} cannot gain or lose its place; make that a new kind", kind.name));
        }
        if old.keepers.contains(&kind.id) != new.keepers.contains(&kind.id) {
            self.problems
                .push(format!("{} cannot start or stop keeping instances; make that a new kind", kind.name));
        }
        self.kept.insert(vec![KIND, kind.id.0]);
        for component in components {
            let find = |id| kept.iter().copied().find(|def| def.id == id);
            let ids = vec![KIND, kind.id.0, component.id];
            let names = vec![format!("{}.{}", kind.name, component.name)];
            let is_reader = |hook: &&Migration| {
                hook.from.id == component.id && is_output_kept(hook, hooks, &|id| find(id).is_some())
            };
            let hooks: Vec<_> = hooks.iter().copied().filter(is_reader).collect();
            if let Some(later) = later.filter(|_| find(component.id).is_some()) {
                self.requirements(old, kind, new, later, component, &hooks);
            }
            self.record(
                COMPONENT,
                component,
                find(component.id),
                &hooks,
                Removed { ids, names, is_migrated: false },
            );
        }
    }

    /// No stored entity may come to have `component` without something that this now requires.
    fn requirements(
        &mut self,
        old: &Schema,
        kind: &KindDef,
        new: &Schema,
        later: &KindDef,
        component: &RecordDef,
        hooks: &[&Migration],
    ) {
        let before = old.find_component(component.id).map_or(&[][..], |def| &def.requires);
        let after = new.find_component(component.id).map_or(&[][..], |def| &def.requires);
        let was_there =
            |id: &u16| before.contains(id) || kind.components.contains(id) && !kind.optional.contains(id);
        for id in after.iter().filter(|id| later.optional.contains(id) && !was_there(id)) {
            if hooks.iter().all(|hook| hook.to != *id) {
                let name = &component.name;
                let other = new.name_of(*id);
                self.problems.push(format!(
                    "{name} now requires {other}, which a stored {} can lack; add it in a `migrate` hook",
                    kind.name
                ));
            }
        }
    }

    /// `whole` stands for all of `old`, if there is no `new`.
    fn record(
        &mut self,
        category: u16,
        old: &RecordDef,
        new: Option<&RecordDef>,
        hooks: &[&Migration],
        whole: Removed,
    ) {
        let ids = &[category, old.id];
        let first = self.removed.len();
        for hook in hooks {
            let mut read = Self::default();
            read.fields(ids, &old.name, &old.fields, &hook.from.fields, &[]);
            self.problems.append(&mut read.problems);
        }
        match new {
            Some(new) => {
                self.kept.insert(whole.ids);
                self.fields(ids, &old.name, &old.fields, &new.fields, hooks);
            }
            None if hooks.is_empty() => self.removed.push(whole),
            None => {
                self.fields(ids, &old.name, &old.fields, &[], hooks);
                for removed in self.removed[first..].iter_mut() {
                    removed.names.extend(whole.names.clone());
                }
                self.removed.push(Removed { is_migrated: true, ..whole });
            }
        }
    }

    fn fields(&mut self, ids: &[u16], owner: &str, old: &[FieldDef], new: &[FieldDef], hooks: &[&Migration]) {
        for field in old {
            let ids = [ids, &[field.id]].concat();
            let name = format!("{owner}.{}", field.name);
            match new.iter().find(|later| later.id == field.id) {
                None => {
                    let is_migrated = hooks.iter().any(|hook| reads(&hook.from.fields, &ids[2..], &field.shape));
                    self.removed.push(Removed { ids, names: vec![name], is_migrated });
                }
                Some(later) if widens(&field.shape, &field.precision, &later.shape, &later.precision) => {
                    self.fields(&ids, &name, inner(&field.shape), inner(&later.shape), hooks);
                    self.kept.insert(ids);
                }
                Some(later) => self.problems.push(format!(
                    "{name} was {}, and {} cannot hold all of that; keep its type, or add a field with a new id and \
                     migrate to it",
                    type_of(field),
                    type_of(later)
                )),
            }
        }
    }
}
