//! Settings that an operator chooses: a game's own, and some of the world's.

use serde_json::Value;
use std::collections::BTreeMap;
use std::ops::{Bound, RangeBounds};
use worldmesh_model::{Setting, Settings};

/// The world's settings that an operator may choose, because no game code builds on them.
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
    let limit = |bound: Bound<&T>, inclusive: &str, exclusive: &str| match bound {
        Bound::Included(limit) => Some(format!("{inclusive} {limit:?}")),
        Bound::Excluded(limit) => Some(format!("{exclusive} {limit:?}")),
        Bound::Unbounded => None,
    };
    let limits =
        [limit(allowed.start_bound(), "at least", "above"), limit(allowed.end_bound(), "at most", "below")];
    limits.into_iter().flatten().collect::<Vec<_>>().join(" and ")
}

fn convert_within<T: Setting>(
    name: &str,
    chosen: &Value,
    allowed: &impl RangeBounds<T>,
) -> Result<T, String> {
    let value = convert::<T>(name, chosen)?;
    if allowed.contains(&value) {
        return Ok(value);
    }
    Err(format!(
        "the setting {name} is {}; it must be {}",
        excerpt(format_args!("{value:?}")),
        describe(allowed)
    ))
}

/// What the operator has chosen, and the settings that the game has declared so far.
#[derive(Default)]
pub(super) struct SettingChoices {
    chosen: Choices,
    declared: Choices,
}

impl SettingChoices {
    pub(super) fn new(chosen: Choices) -> Self {
        Self { chosen, declared: Choices::new() }
    }

    /// Gives the value of one of the game's own settings, and adds to `refusals` what is wrong with it.
    pub(super) fn declare<T: Setting>(
        &mut self,
        name: &str,
        default: T,
        allowed: impl RangeBounds<T>,
        refusals: &mut Vec<String>,
    ) -> T {
        let value = match self.chosen.get(name).map(|chosen| convert_within(name, chosen, &allowed)) {
            Some(Ok(value)) => value,
            Some(Err(cause)) => {
                refusals.push(cause);
                default
            }
            None => default,
        };
        if ADJUSTABLE.contains(&name) {
            refusals.push(format!("{name} is a setting of the world; give the game's own another name"));
        }
        self.declared
            .insert(name.to_owned(), serde_json::to_value(&value).expect("a setting is a plain value"));
        value
    }

    /// Applies the choices for the world's settings, after the game has set them.
    pub(super) fn apply(self, settings: &mut Settings) -> Result<(), String> {
        settings.game = self.declared;
        for (name, chosen) in &self.chosen {
            match name.as_str() {
                _ if settings.game.contains_key(name) => {}
                "cell_size_m" => settings.cell_size_m = convert(name, chosen)?,
                "client_kbit_per_s" => settings.client_kbit_per_s = convert(name, chosen)?,
                "full_snapshots" => settings.full_snapshots = convert(name, chosen)?,
                "interest_margin_m" => settings.interest_margin_m = convert(name, chosen)?,
                "interest_radius_m" => settings.interest_radius_m = convert(name, chosen)?,
                "rewind_s" => settings.rewind_s = convert(name, chosen)?,
                _ => return Err(unknown(&excerpt(name), settings)),
            }
        }
        Ok(())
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
