//! The settings that `--settings` and `--set` choose.

use crate::arguments::GameChoice;
use crate::failure::Failure;
use crate::game::Choices;
use std::io::Read;
use std::path::Path;

const MAX_FILE_BYTES: u64 = 1 << 20;

fn read(path: &Path) -> Result<Choices, String> {
    let mut text = String::new();
    let read =
        std::fs::File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_string(&mut text));
    match read {
        Err(error) if error.kind() == std::io::ErrorKind::InvalidData => {
            Err("it is not UTF-8; save it as that".to_owned())
        }
        Err(error) => Err(error.to_string()),
        Ok(length) if length as u64 > MAX_FILE_BYTES => Err("it is larger than 1 MiB".to_owned()),
        Ok(_) => toml::from_str(&text).map_err(|error| {
            let before = &text[..text.floor_char_boundary(error.span().map_or(0, |span| span.start))];
            let line = before.matches('\n').count() + 1;
            format!("line {line}: {}; write each setting as name = value", error.message().trim_end())
        }),
    }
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
