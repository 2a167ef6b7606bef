//! Settings that an operator chooses: a game's own, and some of the world's.

use super::Game;
use serde_json::Value;
use std::collections::BTreeMap;
use std::ops::{Bound, RangeBounds};
use worldmesh_model::{Setting, Settings};

/// Those that no game code builds on.
const ADJUSTABLE: [&str; 6] = [
    "cell_size_m",
    "client_kbit_per_s",
    "full_snapshots",
    "interest_margin_m",
    "interest_radius_m",
    "rewind_s",
];

/// Values for settings, by name. Text is converted to the setting's type.
#[doc(hidden)]
pub type Choices = BTreeMap<String, Value>;

/// The start of what an operator wrote, which may be as long as a file.
fn excerpt(text: impl ToString) -> String {
    let text = text.to_string();
    if text.chars().nth(64).is_some() { format!("{text:.64}…") } else { text }
}

fn convert<T: Setting>(name: &str, chosen: &Value) -> Result<T, String> {
    let typed = |text: &str| serde_json::from_str(text.trim()).ok();
    let value = T::deserialize(chosen).ok().or_else(|| chosen.as_str().and_then(typed));
    value.ok_or_else(|| format!("the setting {name} is {}; it must be {}", excerpt(chosen), T::EXPECTED))
}

fn describe<T: Setting>(allowed: &impl RangeBounds<T>) -> String {
    let limit = |bound: Bound<&T>, [inclusive, exclusive]: [&str; 2]| match bound {
        Bound::Included(limit) => Some(format!("{inclusive} {limit:?}")),
        Bound::Excluded(limit) => Some(format!("{exclusive} {limit:?}")),
        Bound::Unbounded => None,
    };
    let limits = [
        limit(allowed.start_bound(), ["at least", "above"]),
        limit(allowed.end_bound(), ["at most", "below"]),
    ];
    limits.into_iter().flatten().collect::<Vec<_>>().join(" and ")
}

impl Game {
    /// Declares a setting, and gives its value: what `--set` or `--settings` says, or else `default`. A value outside
    /// `allowed` is refused at start-up. It is stored with the world, and clients can read it.
    pub fn setting<T: Setting>(&mut self, name: &str, default: T, allowed: impl RangeBounds<T>) -> T {
        let chosen = self.choices.get(name).map(|chosen| match convert::<T>(name, chosen)? {
            value if allowed.contains(&value) => Ok(value),
            value => {
                let (value, allowed) = (excerpt(format_args!("{value:?}")), describe(&allowed));
                Err(format!("the setting {name} is {value}; it must be {allowed}"))
            }
        });
        let value = chosen
            .and_then(|chosen| chosen.map_err(|cause| self.refusals.push(cause)).ok())
            .unwrap_or(default);
        if ADJUSTABLE.contains(&name) {
            self.refusals.push(format!("{name} is a setting of the world; give the game's own another name"));
        }
        self.own_settings
            .insert(name.to_owned(), serde_json::to_value(&value).expect("a setting is a plain value"));
        value
    }

    /// Applies the choices for the world's settings, once the game has had its say.
    pub(super) fn settle_settings(&mut self) -> Result<(), String> {
        let settings: &mut Settings = &mut self.schema.settings;
        settings.game = std::mem::take(&mut self.own_settings);
        for (name, chosen) in
            self.choices.iter().filter(|(name, _)| !settings.game.contains_key(*name)).collect::<Vec<_>>()
        {
            match name.as_str() {
                "cell_size_m" => settings.cell_size_m = convert(name, chosen)?,
                "client_kbit_per_s" => settings.client_kbit_per_s = convert(name, chosen)?,
                "full_snapshots" => settings.full_snapshots = convert(name, chosen)?,
                "interest_margin_m" => settings.interest_margin_m = convert(name, chosen)?,
                "interest_radius_m" => settings.interest_radius_m = convert(name, chosen)?,
                "rewind_s" => settings.rewind_s = convert(name, chosen)?,
                _ => return Err(unknown(&excerpt(name), settings)),
            }
        }
        self.refusals.drain(..).next().map_or(Ok(()), Err)
    }
}

fn unknown(name: &str, settings: &Settings) -> String {
    let known: Vec<_> = settings.game.keys().map(String::as_str).chain(ADJUSTABLE).collect();
    let likeness = |known: &str| strsim::jaro_winkler(known, &name.to_lowercase());
    let hint = match known
        .iter()
        .filter(|known| likeness(known) > 0.85)
        .max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
    {
        Some(likely) => format!("did you mean {likely}?"),
        None => format!("it has: {}", known.join(", ")),
    };
    format!("{} has no setting called {name:?}; {hint}", settings.name)
}
