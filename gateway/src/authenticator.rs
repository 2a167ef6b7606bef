//! Decides which account a client plays as. It runs in the thread that has the client's connection.
//!
//! Every hello passes through it. The state machine sees only the account that it has settled on, and no token.

use worldmesh_net::{BadToken, TokenChecker};
use worldmesh_replication::wire::{Close, Hello, PROTOCOL, is_name};

/// What becomes of a client with no token.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guests {
    /// It cannot play.
    Refused,
    /// It plays as its name with a `~` in front.
    Marked,
    /// It plays as any account that it names.
    Trusted,
}

/// Checks the token or the guest name in a hello.
#[derive(Debug)]
pub struct Authenticator {
    /// With `None`, every token is refused.
    pub tokens: Option<TokenChecker>,
    /// What becomes of a client with no token.
    pub guests: Guests,
}

impl Authenticator {
    /// Lets anyone play as any account.
    pub const OPEN: Self = Self { tokens: None, guests: Guests::Trusted };

    /// Returns the hello with its real account, and without its token.
    pub(crate) fn authenticate(&self, hello: Hello) -> Result<Hello, Close> {
        if hello.protocol != PROTOCOL {
            return Err(Close::Version);
        }
        let account = match (&hello.token, self.guests) {
            (Some(token), _) => match self.tokens.as_ref().ok_or(Close::Unauthorised)?.check(&token.0) {
                Ok(account) => account,
                Err(BadToken::Expired) => return Err(Close::Expired),
                Err(_) => return Err(Close::Unauthorised),
            },
            (None, Guests::Refused) => return Err(Close::Unauthorised),
            (None, _) if !is_name(&hello.account) => return Err(Close::Account),
            (None, Guests::Marked) => format!("{}{}", TokenChecker::GUEST_MARK, hello.account),
            (None, Guests::Trusted) => hello.account,
        };
        Ok(Hello { account, token: None, ..hello })
    }
}
