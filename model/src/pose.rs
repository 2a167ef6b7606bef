//! Where a kind keeps its position and facing, and what follows from them for the entities attached to it.

use crate::blend::quat;
use crate::schema::word_ranges;
use crate::{Angle, Audience, Field, Position, RecordDef, Shape};
use glam::{DQuat, DVec3, Vec3};

/// Where an entity is and how it is turned, within the words of one part.
#[derive(Clone, Copy, Debug)]
pub struct Pose {
    /// The part that has the position.
    pub part: usize,
    position: usize,
    /// That part's first angle or quaternion that clients see.
    facing: Option<Facing>,
}

/// The field that says how an entity is turned, by its first word.
#[derive(Clone, Copy, Debug)]
enum Facing {
    Angle(usize),
    Quat(usize),
}

impl Pose {
    /// `parts` are a kind's components, in order.
    pub(crate) fn find<'a>(parts: impl Iterator<Item = &'a RecordDef>) -> Option<Self> {
        parts.enumerate().find_map(|(part, def)| {
            let fields = || word_ranges(&def.fields).filter(|(field, _)| field.audience == Audience::Client);
            let (_, position) = fields().find(|(field, _)| field.shape == Shape::Position)?;
            let facing = fields().find_map(|(field, at)| match field.shape {
                Shape::Angle => Some(Facing::Angle(at.start)),
                Shape::Quat => Some(Facing::Quat(at.start)),
                _ => None,
            });
            Some(Self { part, position: position.start, facing })
        })
    }

    /// The position.
    pub fn position(&self, words: &[u64]) -> DVec3 {
        Position::read(&words[self.position..]).0
    }

    /// Changes the position.
    pub fn set_position(&self, words: &mut [u64], position: DVec3) {
        Position(position).write(&mut words[self.position..]);
    }

    /// Moves the position by `offset`.
    pub fn shift(&self, words: &mut [u64], offset: DVec3) {
        self.set_position(words, self.position(words) + offset);
    }

    /// How it is turned. An angle turns the x axis towards the z axis.
    pub fn rotation(&self, words: &[u64]) -> DQuat {
        match self.facing {
            Some(Facing::Quat(at)) => quat(&words[at..]),
            Some(Facing::Angle(at)) => DQuat::from_rotation_y(-f64::from(Angle::read(&words[at..]).0)),
            None => DQuat::IDENTITY,
        }
    }

    /// The position of something that is attached at `offset`.
    pub fn carry(&self, words: &[u64], offset: Vec3) -> DVec3 {
        let offset = offset.as_dvec3();
        self.position(words)
            + match self.facing {
                Some(Facing::Quat(at)) => quat(&words[at..]) * offset,
                Some(Facing::Angle(at)) => {
                    let forward = Angle::read(&words[at..]).direction();
                    forward * offset.x + DVec3::Y * offset.y + forward.cross(DVec3::Y) * offset.z
                }
                None => offset,
            }
    }
}
