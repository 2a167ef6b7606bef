//! The settings that `--settings` and `--set` choose.

use crate::arguments::GameChoice;
use crate::failure::Failure;
use crate::game::Choices;
use serde_json::Value;
use std::collections::BTreeMap;
use std::path::Path;
use toml::Spanned;

const MAX_FILE_MIB: u64 = 1;
const FORM: &str = "write each setting as name = value on a line of its own, with a decimal point in a number, \
                    quotes round text, and # before a comment";

struct File<'a> {
    path: &'a Path,
    text: String,
    settings: BTreeMap<Spanned<String>, Value>,
}

impl<'a> File<'a> {
    fn read(path: &'a Path) -> Result<Self, Failure> {
        let text = worldmesh_text::read_text(path, MAX_FILE_MIB)
            .map_err(|error| Failure::input(format!("cannot read {}: {error}", path.display())))?;
        let file = Self { path, text, settings: BTreeMap::new() };
        let settings = toml::from_str(&file.text).map_err(|error| {
            let offset = error.span().map_or(0, |span| span.start);
            file.refusal(offset, &format!("{}; {FORM}", error.message().trim_end()))
        })?;
        Ok(Self { settings, ..file })
    }

    fn refusal(&self, offset: usize, cause: &str) -> Failure {
        let line = self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1;
        Failure::input(format!("{}, line {line}: {cause}", self.path.display()))
    }

    /// Says where the setting is that `failure` is about: the one that alone makes a sound game fail in the same way.
    fn locate<T>(&self, failure: &Failure, build: impl Fn(Choices) -> Result<T, Failure>) -> Option<Failure> {
        build(Choices::new()).ok()?;
        let (name, _) = self.settings.iter().find(|&(name, value)| {
            let alone = Choices::from([(name.get_ref().clone(), value.clone())]);
            build(alone).is_err_and(|own| own.message == failure.message)
        })?;
        Some(self.refusal(name.span().start, &failure.message))
    }
}

impl GameChoice {
    /// Has `build` make the game with these settings.
    pub(crate) fn apply<T>(&self, build: impl Fn(Choices) -> Result<T, Failure>) -> Result<T, Failure> {
        let mut file = self.settings.as_deref().map(File::read).transpose()?;
        let mut choices = Choices::new();
        for choice in &self.set {
            let malformed = || Failure::input(format!("--set takes NAME=VALUE, not {choice:?}"));
            let (name, value) = choice.split_once('=').ok_or_else(malformed)?;
            choices.insert(name.trim().to_owned(), value.into());
        }
        if let Some(File { settings, .. }) = &mut file {
            settings.retain(|name, _| !choices.contains_key(name.get_ref()));
            choices.extend(settings.iter().map(|(name, value)| (name.get_ref().clone(), value.clone())));
        }
        build(choices)
            .map_err(|failure| file.and_then(|file| file.locate(&failure, build)).unwrap_or(failure))
    }
}
