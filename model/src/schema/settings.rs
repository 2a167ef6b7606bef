//! The constants of a world, stored with it and the same on every server.

use crate::{Grid, SchemaError};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;

const MAX_TICK_RATE: f64 = 128.0;
/// The most cells that an interest radius or an interaction range may reach across. Subscriptions name
/// every cell in reach, so their size grows with the square of this.
const MAX_REACH_CELLS: f64 = 32.0;
/// Rewinding keeps every change for this long, and a client's claim of what it saw is believed that far back.
const MAX_REWIND_S: f64 = 2.0;

/// A type that a game's own setting can have: `bool`, `u32`, `i64`, `f64` or `String`.
pub trait Setting: Serialize + DeserializeOwned + PartialOrd + std::fmt::Debug {
    #[doc(hidden)]
    const EXPECTED: &'static str;
}

macro_rules! setting {
    ($($type:ty: $expected:literal,)*) => {$(
        impl Setting for $type {
            const EXPECTED: &'static str = $expected;
        }
    )*};
}

setting! {
    bool: "true or false",
    u32: "a whole number from 0 to 4294967295",
    i64: "a whole number",
    f64: "a number",
    String: "text",
}

/// The constants of a world. A game changes them through [`Declare::settings`](crate::Declare::settings).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Settings {
    /// The game's name.
    pub name: String,
    /// The game's version, which every stored row carries.
    pub version: u32,
    /// Ticks per second, from 1 to 128. CPU and bandwidth grow with it.
    pub tick_rate: u32,
    /// The side of a cell. Smaller cells balance more finely, and make subscriptions longer.
    pub cell_size_m: f64,
    /// The step of replicated positions. The world reaches a billion steps from the origin.
    pub resolution_m: f64,
    /// How far a client sees from its avatar or camera. 0 shows it the whole space.
    pub interest_radius_m: f64,
    /// How much farther an entity must go before it leaves a client's view.
    pub interest_margin_m: f64,
    /// How many ticks it must then stay that far away, so that wobbling at the rim costs no resends.
    pub interest_linger_ticks: u8,
    /// The most that one client is sent, without the transport's headers. 0 leaves only the link's limit.
    pub client_kbit_per_s: u32,
    /// Sends every entity in view whole in every tick, with no deltas. It takes many times the bytes.
    pub full_snapshots: bool,
    /// How far back game code can rewind, up to 2 s. Zones keep every change for this long.
    pub rewind_s: f64,
    /// The game's own settings, by name. Read them with [`Self::get`].
    #[doc(hidden)]
    pub game: BTreeMap<String, Value>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            name: "game".to_owned(),
            version: 1,
            tick_rate: 30,
            cell_size_m: 64.0,
            resolution_m: 0.01,
            interest_radius_m: 100.0,
            interest_margin_m: 5.0,
            interest_linger_ticks: 10,
            client_kbit_per_s: 512,
            full_snapshots: false,
            rewind_s: 0.0,
            game: BTreeMap::new(),
        }
    }
}

impl Settings {
    /// The game's own setting with this name, if there is one of this type.
    pub fn get<T: Setting>(&self, name: &str) -> Option<T> {
        T::deserialize(self.game.get(name)?).ok()
    }

    /// The grid that these settings describe.
    #[doc(hidden)]
    pub fn grid(&self) -> Grid {
        Grid::new(self.resolution_m, self.cell_size_m)
    }

    /// The whole ticks that last at least `seconds`.
    pub fn ticks(&self, seconds: f64) -> u64 {
        // In binary, 8.3 × 30 is a hair above 249, which must not cost a whole tick.
        (seconds * f64::from(self.tick_rate) * (1.0 - 4.0 * f64::EPSILON)).ceil() as u64
    }

    pub(super) fn max_reach_m(&self) -> f64 {
        self.cell_size_m * MAX_REACH_CELLS
    }

    pub(super) fn validate(&self) -> Result<(), SchemaError> {
        let within = |name: &str, value: f64, min: f64, max: f64| {
            if (min..=max).contains(&value) {
                return Ok(());
            }
            Err(SchemaError(format!("the setting {name} is {value}; it must be from {min} to {max}")))
        };
        within("tick_rate", f64::from(self.tick_rate), 1.0, MAX_TICK_RATE)?;
        within("rewind_s", self.rewind_s, 0.0, MAX_REWIND_S)?;
        within("resolution_m", self.resolution_m, 1e-4, 1.0)?;
        within("cell_size_m", self.cell_size_m, (self.resolution_m * 8.0).max(1.0), self.resolution_m * 1e7)?;
        within("interest_radius_m", self.interest_radius_m, 0.0, self.max_reach_m())?;
        within("interest_margin_m", self.interest_margin_m, 0.0, self.max_reach_m())
    }
}
