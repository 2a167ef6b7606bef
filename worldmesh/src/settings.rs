//! The settings that `--settings` and `--set` choose.

use crate::arguments::GameChoice;
use crate::failure::Failure;
use crate::game::Choices;
use std::path::Path;

const MAX_FILE_MIB: u64 = 1;

fn read(path: &Path) -> Result<Choices, String> {
    let text = crate::text::read(path, MAX_FILE_MIB)?;
    toml::from_str(&text).map_err(|error| {
        let before = &text[..text.floor_char_boundary(error.span().map_or(0, |span| span.start))];
        let line = before.matches('\n').count() + 1;
        format!("line {line}: {}; write each setting as name = value", error.message().trim_end())
    })
}

impl GameChoice {
    pub(crate) fn choices(&self) -> Result<Choices, Failure> {
        let in_file = |path: &Path| {
            read(path).map_err(|cause| Failure::input(format!("cannot read {}: {cause}", path.display())))
        };
        let mut choices = self.settings.as_deref().map(in_file).transpose()?.unwrap_or_default();
        for choice in &self.set {
            let malformed = || Failure::input(format!("--set takes NAME=VALUE, not {choice:?}"));
            let (name, value) = choice.split_once('=').ok_or_else(malformed)?;
            choices.insert(name.trim().to_owned(), value.into());
        }
        Ok(choices)
    }
}
