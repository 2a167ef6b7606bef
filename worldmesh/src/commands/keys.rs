//! `keys` and `token`.

use crate::arguments::{Keys, Token};
use crate::failure::Failure;
use crate::security::{bad_file, token_signer};
use crate::terminal::{Terminal, table};
use serde_json::{Map, Value, json};
use std::time::{Duration, SystemTime};
use worldmesh_net::keys::{FILES, Renewal};
use worldmesh_replication::wire::{Close, MAX_TOKEN, is_name};

pub(crate) fn keys(
    Keys { dir, name, renew, rotate_token_key }: Keys,
    terminal: &Terminal,
) -> Result<(), Failure> {
    let renewal = Renewal { certificate: renew, token_key: rotate_token_key };
    let made = worldmesh_net::keys::make(&dir, &name, renewal).map_err(bad_file)?;
    let files = FILES.into_iter().map(|(name, purpose)| (name, dir.join(name), purpose));
    let files = files.filter(|(_, path, _)| path.exists());
    if terminal.json {
        let key = |name: &str| name.trim_end_matches(".pem").replace('-', "_");
        let paths = files.map(|(name, path, _)| (key(name), Value::from(path.to_string_lossy())));
        return terminal.result(&paths.chain([("made".to_owned(), json!(made))]).collect::<Map<_, _>>());
    }
    let rows = files.map(|(name, path, purpose)| {
        [
            path.display().to_string(),
            if made.contains(&name) { "made" } else { "kept" }.to_owned(),
            purpose.to_owned(),
        ]
    });
    terminal.print(&table(["file", "", "for"], rows))
}

pub(crate) fn token(
    Token { account, token_key, lifetime, audience }: Token,
    terminal: &Terminal,
) -> Result<(), Failure> {
    if !is_name(&account) {
        return Err(Failure::input(Close::Account));
    }
    let expires = SystemTime::now() + lifetime;
    let token = token_signer(&token_key)?.sign(&account, &audience.name, expires).map_err(Failure::input)?;
    if token.len() > MAX_TOKEN {
        return Err(Failure::input(format!("a token has at most {MAX_TOKEN} bytes; shorten --audience")));
    }
    let expires = expires.duration_since(SystemTime::UNIX_EPOCH).as_ref().map_or(0, Duration::as_secs);
    if terminal.json {
        terminal.result(&json!({ "token": token, "expires": expires }))
    } else {
        terminal.print(&token)
    }
}
