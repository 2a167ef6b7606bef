//! A player for `dev`, `bots`, `sim` and the tests.

use rules::*;
use worldmesh::client::{Behaviour, Client, InputError};
use worldmesh::prelude::*;

/// Wanders, and turns about every two seconds.
pub struct Bot {
    rng: Rng,
    walk: Walk,
}

impl Bot {
    pub fn new(number: u32) -> Self {
        Self {
            rng: Rng::new(number.into()),
            walk: Walk { x: 1, z: 0 },
        }
    }
}

impl Behaviour for Bot {
    fn act(&mut self, client: &mut Client) -> Result<(), InputError> {
        if self.rng.chance(1.0 / 60.0) {
            self.walk.x = self.rng.below(3) as i8 - 1;
            self.walk.z = self.rng.below(3) as i8 - 1;
        }
        client.send_input(&self.walk)?;
        Ok(())
    }
}
