//! One kind, compiled: where its components lie in its words, and what each role sees of them.

use crate::bytes::{Malformed, Reader, put_varint};
use crate::packing::{Compiler, Invalid, Plan};
use crate::{
    Audience, Component, Grid, KindDef, Persistence, Point, Record, Schema, SchemaError, Unreadable,
};
use crate::{tagged, with_words};
use std::ops::Range;

/// The part that a viewer plays, which decides the fields it gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Role {
    /// Any client near: Client fields.
    Client,
    /// The controlling client: Client and Autonomous fields, with predicted components exact.
    Autonomous,
    /// Game code looking at another entity: Client and Server fields.
    Server,
}

impl Role {
    /// Every role, in the order of their numbers.
    pub const ALL: [Self; 3] = [Self::Client, Self::Autonomous, Self::Server];
}

/// The position in an entity's lanes, whatever its kind and role.
#[inline]
pub fn point_of(lanes: &[u32]) -> Point {
    [lanes[0] as i32, lanes[1] as i32, lanes[2] as i32]
}

/// The lane after the position, whatever the kind and role. It holds the low 16 bits of the generation at which
/// the entity was last claimed from the store, so it changes exactly when the entity's state may have jumped.
pub const CLAIM_LANE: usize = 3;

/// The last two lanes of a Server or Autonomous view, which worldmesh itself fills: the halves of the
/// entity's seed for Server, and the session and its last applied input for Autonomous.
pub fn trailer_of(lanes: &[u32]) -> [u32; 2] {
    [lanes[lanes.len() - 2], lanes[lanes.len() - 1]]
}

/// One component of a kind.
#[derive(Clone, Debug)]
pub struct Part {
    /// Its fields.
    pub record: Record,
    /// When it is saved.
    pub persistence: Persistence,
    /// Where it lies in the entity's words.
    pub words: Range<usize>,
}

/// What one role sees of a kind. The Client view's lanes are the first lanes of the Server view.
#[derive(Clone, Debug)]
pub struct View {
    widths: Vec<u8>,
    /// By part.
    plans: Vec<Plan>,
}

impl View {
    fn compile(schema: &Schema, def: &KindDef, role: Role, grid: Grid) -> Result<Self, SchemaError> {
        let mut compiler = Compiler::entity(grid);
        compiler.widths.insert(CLAIM_LANE, 16);
        let mut plans = vec![Plan::default(); def.components.len()];
        let audiences: &[Audience] = match role {
            Role::Client => &[Audience::Client],
            Role::Autonomous => &[Audience::Client, Audience::Autonomous],
            Role::Server => &[Audience::Client, Audience::Server],
        };
        for audience in audiences {
            for (plan, component) in plans.iter_mut().zip(components(schema, def)) {
                let (record, exact) = (&component.record, component.predicted && role == Role::Autonomous);
                compiler
                    .fields(plan, &record.name, &record.fields, exact, |field| field.audience == *audience)?;
            }
        }
        if role != Role::Client {
            compiler.widths.extend([32, 32]);
        }
        Ok(Self { widths: compiler.widths, plans })
    }

    /// The width in bits of each lane.
    #[inline]
    pub fn widths(&self) -> &[u8] {
        &self.widths
    }

    /// Quantises the checked words of one part into the entity's lanes.
    #[inline]
    pub fn pack(&self, part: usize, words: &[u64], lanes: &mut [u32]) {
        self.plans[part].pack(words, lanes);
    }
}

fn components<'a>(schema: &'a Schema, def: &'a KindDef) -> impl Iterator<Item = &'a crate::ComponentDef> {
    def.components
        .iter()
        .filter_map(|id| schema.components.iter().find(|component| component.record.id == *id))
}

/// A compiled [`KindDef`].
#[derive(Clone, Debug)]
pub struct Layout {
    def: KindDef,
    version: u32,
    parts: Vec<Part>,
    views: Vec<View>,
}

impl Layout {
    pub(crate) fn compile(schema: &Schema, def: &KindDef, grid: Grid) -> Result<Self, SchemaError> {
        let (mut parts, mut start) = (Vec::new(), 0);
        for component in components(schema, def) {
            let record = Record::compile(&component.record, grid)?;
            let words = start..start + record.words();
            start = words.end;
            parts.push(Part { record, persistence: component.persistence, words });
        }
        let views =
            Role::ALL.iter().map(|role| View::compile(schema, def, *role, grid)).collect::<Result<_, _>>()?;
        Ok(Self { def: def.clone(), version: schema.settings.version, parts, views })
    }

    /// Its declaration.
    #[inline]
    pub fn def(&self) -> &KindDef {
        &self.def
    }

    /// Its components, in declaration order.
    #[inline]
    pub fn parts(&self) -> &[Part] {
        &self.parts
    }

    /// The index among [`Self::parts`] of the component with this id.
    #[inline]
    pub fn part(&self, component: u16) -> Option<usize> {
        self.def.components.iter().position(|id| *id == component)
    }

    /// How many words an entity takes.
    pub fn words(&self) -> usize {
        self.parts.last().map_or(0, |part| part.words.end)
    }

    /// Whether entities of this kind have a row in the store.
    pub fn is_stored(&self) -> bool {
        self.parts.iter().any(|part| part.persistence != Persistence::Transient)
    }

    /// What `role` sees.
    #[inline]
    pub fn view(&self, role: Role) -> &View {
        &self.views[role as usize]
    }

    /// Checks every component of an entity.
    pub fn check(&self, words: &[u64]) -> Result<(), Invalid> {
        self.parts.iter().try_for_each(|part| part.record.check(&words[part.words.clone()]))
    }

    /// Quantises a whole checked entity for `role`, with the claim lane and the trailer left at zero.
    pub fn pack(&self, role: Role, words: &[u64]) -> Vec<u32> {
        let view = self.view(role);
        let mut lanes = vec![0; view.widths.len()];
        for (index, part) in self.parts.iter().enumerate() {
            view.pack(index, &words[part.words.clone()], &mut lanes);
        }
        lanes
    }

    /// The component `C` as `role` sees it in `lanes`, with hidden fields at their defaults. `None` if the
    /// kind lacks it or the role sees none of its fields.
    pub fn get<C: Component>(&self, role: Role, lanes: &[u32]) -> Option<C> {
        let index = self.part(C::ID).filter(|index| self.parts[*index].words.len() == C::WORDS)?;
        let plan = &self.view(role).plans[index];
        (C::WORDS == 0 || !plan.is_empty()).then(|| {
            with_words(C::WORDS, |words| {
                C::default().write(words);
                plan.unpack(lanes, words);
                C::read(words)
            })
        })
    }

    /// A checked entity in the tagged form. Transient components are included only with `transient`.
    pub fn write_tagged(&self, words: &[u64], transient: bool) -> Vec<u8> {
        let mut out = vec![tagged::FORMAT];
        put_varint(&mut out, self.version.into());
        for part in self.parts.iter().filter(|part| transient || part.persistence != Persistence::Transient) {
            put_varint(&mut out, part.record.def().id.into());
            tagged::put_delimited(&mut out, |out| part.record.write_tagged(&words[part.words.clone()], out));
        }
        out
    }

    /// Reads and checks what [`Self::write_tagged`] wrote. What it lacks keeps its words, which should
    /// start as the components' defaults.
    pub fn read_tagged(&self, bytes: &[u8], words: &mut [u64]) -> Result<(), Unreadable> {
        let mut reader = Reader::new(bytes);
        if reader.byte()? != tagged::FORMAT {
            return Err(Malformed("it was written by a later version of worldmesh").into());
        }
        if reader.varint::<u32>()? > self.version {
            return Err(Malformed("it was written by a later version of the game").into());
        }
        while !reader.is_empty() {
            let index =
                self.part(reader.varint()?).ok_or(Malformed("it has a component that its kind lacks"))?;
            let part = &self.parts[index];
            tagged::read_fields(
                reader.prefixed()?,
                &part.record.def().name,
                &part.record.def().fields,
                &mut words[part.words.clone()],
            )?;
        }
        Ok(self.check(words)?)
    }
}
