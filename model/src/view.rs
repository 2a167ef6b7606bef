//! What one role sees of a kind, as lanes.
//!
//! ```text
//! Client     = position, claim, Client fields, extrapolation, private
//! Server     = the Client view, Server fields, the entity's seed
//! Autonomous = position, claim, Client fields, extrapolation, Autonomous fields, private, progress
//! ```
//!
//! Only a kind whose position is predicted has an extrapolation. It is the offset from the entity's true position to
//! where it is drawn while its inputs are late, and is otherwise zero.
//!
//! The private lanes hold the built-in components that decide who sees what. They travel as far as a gateway, which
//! takes them out, so a client has only zeros there.

use crate::packing::{Compiler, Plan};
use crate::{
    Audience, Component, Controller, FieldDef, Grid, Groups, KindDef, Point, Schema, SchemaError,
    SessionNumber, Shape, Sight,
};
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
/// the entity was last claimed from the store, and each travel adds an odd constant to it. So it
/// changes exactly when the entity's state may not follow on from what it was.
pub const CLAIM_LANE: usize = 3;

/// The last two lanes of a Server or Autonomous view, which worldmesh itself fills: the halves of the
/// entity's seed for Server, and its [`Progress`] for Autonomous.
pub fn trailer_of(lanes: &[u32]) -> [u32; 2] {
    [lanes[lanes.len() - 2], lanes[lanes.len() - 1]]
}

/// How far an entity has come with its controller's inputs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    /// The session that they came from.
    pub session: SessionNumber,
    /// The number of the last that was applied.
    pub applied: u32,
}

impl Progress {
    /// The progress in an Autonomous view.
    pub fn of(lanes: &[u32]) -> Self {
        let [session, applied] = trailer_of(lanes);
        Self { session: SessionNumber(session), applied }
    }

    /// Its lanes.
    pub fn to_trailer(self) -> [u32; 2] {
        [self.session.0, self.applied]
    }
}

/// How one component is packed.
#[derive(Clone, Debug, Default)]
struct Packing {
    plan: Plan,
    lanes: Vec<Range<usize>>,
    /// Whether the role knows of the component at all.
    known: bool,
    /// The lane that says whether an optional one is there.
    presence: Option<usize>,
}

/// What one role sees of a kind.
#[derive(Clone, Debug)]
pub struct View {
    widths: Vec<u8>,
    /// By part.
    packings: Vec<Packing>,
    private: Range<usize>,
    teleports: Vec<usize>,
    /// The first of its three lanes.
    extrapolation: Option<usize>,
}

fn has_predicted_position(schema: &Schema, def: &KindDef) -> bool {
    let mut components = def.components.iter().filter_map(|id| schema.find_component(*id));
    components
        .any(|def| def.predicted && def.record.fields.iter().any(|field| field.shape == Shape::Position))
}

impl View {
    pub(crate) fn compile(
        schema: &Schema,
        def: &KindDef,
        role: Role,
        grid: Grid,
    ) -> Result<Self, SchemaError> {
        let mut compiler = Compiler::entity(grid);
        compiler.widths.insert(CLAIM_LANE, 16);
        let mut packings = vec![Packing::default(); def.components.len()];
        let mut add = |compiler: &mut Compiler, wanted: &dyn Fn(u16, Audience) -> bool| {
            let start = compiler.widths.len();
            for (packing, id) in packings.iter_mut().zip(&def.components) {
                let component = schema.find_component(*id).expect("the schema was validated");
                let record = &component.record;
                let from = compiler.widths.len();
                let is_wanted = |field: &FieldDef| wanted(*id, field.audience);
                if !(record.fields.iter().any(is_wanted) || record.fields.is_empty() && !packing.known) {
                    continue;
                }
                if !packing.known && def.optional.contains(id) {
                    packing.presence = Some(from);
                    compiler.widths.push(1);
                }
                packing.known = true;
                let exact = component.predicted && role == Role::Autonomous;
                compiler.fields(&mut packing.plan, &record.name, &record.fields, exact, is_wanted)?;
                packing.lanes.push(from..compiler.widths.len());
            }
            Ok(start..compiler.widths.len())
        };
        let private_ids = [Controller::ID, if role == Role::Autonomous { Sight::ID } else { Groups::ID }];
        add(&mut compiler, &|_, audience| audience == Audience::Client)?;
        // After the fields, whose changes then take no more bits to name.
        let mut extrapolation = None;
        if has_predicted_position(schema, def) {
            extrapolation = Some(compiler.widths.len());
            compiler.widths.extend([32; 3]);
        }
        if role == Role::Autonomous {
            add(&mut compiler, &|_, audience| audience == Audience::Autonomous)?;
        }
        let mut private = add(&mut compiler, &|id, _| private_ids.contains(&id))?;
        if role == Role::Server {
            add(&mut compiler, &|id, audience| audience == Audience::Server && !private_ids.contains(&id))?;
            private = 0..0;
        }
        if role != Role::Client {
            compiler.widths.extend([32, 32]);
        }
        Ok(Self { widths: compiler.widths, packings, private, teleports: compiler.teleports, extrapolation })
    }

    /// The width in bits of each lane.
    #[inline]
    pub fn widths(&self) -> &[u8] {
        &self.widths
    }

    /// The lanes that no client may get.
    #[inline]
    pub fn private(&self) -> Range<usize> {
        self.private.clone()
    }

    /// The offset from the true position in `lanes` to where the entity is drawn.
    #[inline]
    pub fn extrapolation(&self, lanes: &[u32]) -> Point {
        self.extrapolation.map_or([0; 3], |first| point_of(&lanes[first..]))
    }

    /// Changes the extrapolation. It does nothing for a kind whose position is not predicted.
    #[inline]
    pub fn set_extrapolation(&self, lanes: &mut [u32], offset: Point) {
        if let Some(first) = self.extrapolation {
            lanes[first..first + 3].copy_from_slice(&offset.map(i32::cast_unsigned));
        }
    }

    /// Quantises the checked words of one part into the entity's lanes.
    #[inline]
    pub fn pack(&self, part: usize, words: &[u64], lanes: &mut [u32]) {
        let packing = &self.packings[part];
        if let Some(presence) = packing.presence {
            if words.last() == Some(&0) {
                for range in &packing.lanes {
                    lanes[range.clone()].fill(0);
                }
                return;
            }
            lanes[presence] = 1;
        }
        packing.plan.pack(words, lanes);
    }

    /// Whether the entity has this part, and the role gets some of it.
    pub fn shows(&self, part: usize, lanes: &[u32]) -> bool {
        let Packing { known, presence, lanes: ranges, .. } = &self.packings[part];
        *known
            && presence.is_none_or(|presence| lanes[presence] != 0)
            && !ranges.iter().any(|range| !range.is_empty() && self.private.contains(&range.start))
    }

    /// Restores the words of the part's fields that are in the lanes, and leaves the others.
    pub fn unpack(&self, part: usize, lanes: &[u32], words: &mut [u64]) {
        self.packings[part].plan.unpack(lanes, words);
    }

    /// Whether a part differs between two states, other than in the position.
    pub(crate) fn differs(&self, part: usize, a: &[u32], b: &[u32]) -> bool {
        self.packings[part].lanes.iter().any(|range| a[range.clone()] != b[range.clone()])
    }

    /// Whether the game flagged a teleport between two states.
    pub fn teleported(&self, a: &[u32], b: &[u32]) -> bool {
        self.teleports.iter().any(|lane| a[*lane] != b[*lane])
    }

    /// Whether nothing lies between two states: there was a teleport, or a recovery.
    pub fn jumped(&self, a: &[u32], b: &[u32]) -> bool {
        a[CLAIM_LANE] != b[CLAIM_LANE] || self.teleported(a, b)
    }
}
