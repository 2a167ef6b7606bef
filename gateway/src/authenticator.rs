//! Decides which account a client plays as. It runs in the thread that has the client's connection.
//!
//! Every hello passes through it. The state machine sees only the account that it has settled on, and no token.
//!
//! A guest's name is put in Unicode's form NFC, since keyboards differ in how they type one letter. Earlier releases
//! stored names as they were typed, so the login also lists the spellings that may have an avatar already.

use unicode_normalization::UnicodeNormalization;
use worldmesh_net::{BadToken, TokenChecker};
use worldmesh_replication::wire::{Close, Hello, PROTOCOL, is_name, spellings};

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
        let Some(token) = &hello.token else { return self.admit_guest(hello) };
        match self.tokens.as_ref().ok_or(Close::Unauthorised)?.check(&token.0) {
            Ok(account) => Ok(Hello { account, token: None, spellings: Vec::new(), ..hello }),
            Err(BadToken::Expired) => Err(Close::Expired),
            Err(_) => Err(Close::Unauthorised),
        }
    }

    fn admit_guest(&self, hello: Hello) -> Result<Hello, Close> {
        let typed = match self.guests {
            Guests::Refused => return Err(Close::Unauthorised),
            _ if hello.account.is_empty() => return Err(Close::Account),
            Guests::Marked => format!("{}{}", TokenChecker::GUEST_MARK, hello.account),
            Guests::Trusted => hello.account,
        };
        let account: String = typed.nfc().collect();
        if !is_name(&account) {
            return Err(Close::Account);
        }
        let mut spellings = spellings(&typed);
        spellings.retain(|spelling| is_name(spelling));
        if spellings.len() == 1 {
            spellings.clear();
        }
        Ok(Hello { account, spellings, ..hello })
    }
}
