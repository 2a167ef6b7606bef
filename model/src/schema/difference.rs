//! Says in words how two schemas differ.

use super::{Schema, Settings};
use serde_json::Value;

impl Schema {
    /// Like [`Self::difference`], but without what only a server knows: which kinds have keys, the values of constants,
    /// and the settings other than the name and the version.
    #[doc(hidden)]
    pub fn difference_in_types(&self, other: &Self) -> Option<String> {
        self.types_only().difference(&other.types_only())
    }

    fn types_only(&self) -> Self {
        let mut types = self.clone();
        types.keyed.clear();
        types.keepers.clear();
        types.settings = Settings {
            name: self.settings.name.clone(),
            version: self.settings.version,
            ..Settings::default()
        };
        for constant in types.kinds.iter_mut().flat_map(|kind| &mut kind.constants) {
            constant.value.clear();
        }
        types
    }

    /// The first way in which `other` differs, in words, with this schema as "here".
    #[doc(hidden)]
    pub fn difference(&self, other: &Self) -> Option<String> {
        let value = |schema| serde_json::to_value(schema).expect("a schema has only string keys");
        let here: Value = value(self);
        let there: Value = value(other);
        // Another game differs everywhere, and its name says the most.
        ["/settings/name", "/settings", ""]
            .into_iter()
            .find_map(|part| difference(&part.replace('/', "."), here.pointer(part)?, there.pointer(part)?))
    }
}

fn difference(path: &str, here: &Value, there: &Value) -> Option<String> {
    match (here, there) {
        _ if here == there => None,
        (Value::Object(a), Value::Object(b))
            if a.get("name") == b.get("name") || path.starts_with(".settings") =>
        {
            a.keys()
                .chain(b.keys())
                .find_map(|key| difference(&format!("{path}.{key}"), &here[key], &there[key]))
        }
        (Value::Array(a), Value::Array(b)) => (0..a.len().max(b.len())).find_map(|index| {
            let segment = match (here[index]["name"].as_str(), there[index]["name"].as_str()) {
                (Some(a), Some(b)) if a == b => a.escape_debug().to_string(),
                _ => index.to_string(),
            };
            difference(&format!("{path}.{segment}"), &here[index], &there[index])
        }),
        _ => {
            let brief = |value: &Value| match value {
                Value::Null => "absent".to_owned(),
                _ => value.get("name").unwrap_or(value).to_string(),
            };
            Some(format!(
                "{} is {} here and {} there",
                path.trim_start_matches('.'),
                brief(here),
                brief(there)
            ))
        }
    }
}
