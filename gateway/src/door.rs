//! Who may come in, and as whom. It runs in each connection's task, so checking signatures costs the tick nothing.
//!
//! Every hello passes through it. The state machine sees only the account that it has settled on, and no token.

use worldmesh_net::{BadToken, TokenChecker};
use worldmesh_replication::wire::{Close, Hello, PROTOCOL, is_name};

/// What becomes of a client with no token.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guests {
    /// It is turned away.
    Refused,
    /// It plays as its name with a `~` in front.
    Marked,
    /// It plays as any account that it names.
    Believed,
}

/// Who may play.
#[derive(Debug)]
pub struct Authenticator {
    /// With none, no token is good.
    pub tokens: Option<TokenChecker>,
    /// Who needs no token.
    pub guests: Guests,
}

impl Authenticator {
    /// Anyone, as anyone.
    pub const OPEN: Self = Self { tokens: None, guests: Guests::Believed };

    pub(crate) fn admit(&self, hello: Hello) -> Result<Hello, Close> {
        let account = match (&hello.token, self.guests) {
            _ if hello.protocol != PROTOCOL => return Err(Close::Version),
            (Some(token), _) => {
                let checked = self.tokens.as_ref().ok_or(Close::Unauthorised)?.check(&token.0);
                match checked {
                    Ok(account) => account,
                    Err(BadToken::Expired) => return Err(Close::Expired),
                    Err(_) => return Err(Close::Unauthorised),
                }
            }
            (None, Guests::Refused) => return Err(Close::Unauthorised),
            (None, _) if !is_name(&hello.account) => return Err(Close::Account),
            (None, Guests::Marked) => format!("{}{}", TokenChecker::GUEST_MARK, hello.account),
            (None, Guests::Believed) => hello.account,
        };
        Ok(Hello { account, token: None, ..hello })
    }
}
