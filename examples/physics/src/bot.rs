//! The yard's bot: it runs at the nearest prop and kicks it, and checks that nothing gets through a wall.

use crate::ground::HALF_YARD_M;
use crate::{Controls, Prop};
use worldmesh::client::{Behaviour, Change, Client, InputError};
use worldmesh::prelude::*;

/// A bot that kicks.
pub struct Kicker(Rng);

impl Kicker {
    /// The bot with this number, which seeds its choices.
    pub fn new(number: u32) -> Self {
        Self(Rng::new(number.into()))
    }
}

impl Behaviour for Kicker {
    fn act(&mut self, client: &mut Client) -> Result<(), InputError> {
        let Some(at) = client.avatar().map(|me| me.position()) else { return Ok(()) };
        let offsets = client.entities().filter(|seen| seen.is::<Prop>()).map(|prop| prop.position() - at);
        let offset = offsets.min_by(|a, b| a.length().total_cmp(&b.length())).unwrap_or_default();
        let way = DVec2::new(offset.x, offset.z).normalize_or_zero().as_vec2();
        client.send_input(&Controls { way, kick: self.0.chance(0.1) })?;
        Ok(())
    }

    fn observe(&mut self, change: Change<'_>) -> Result<(), String> {
        if let Change::Entered(seen) | Change::Changed(seen) = change
            && seen.position().abs().max_element() > HALF_YARD_M
        {
            return Err(format!("{:?} is outside the yard", seen.id()));
        }
        Ok(())
    }
}
