//! The secrets that the console and the outside API ask for.

use axum::http::{HeaderMap, header};
use std::fmt;
use subtle::ConstantTimeEq;

const MIN_TOKEN: usize = 16;
const MAX_TOKEN: usize = 256;

/// A secret that callers send as `Authorization: Bearer TOKEN`. It cannot be printed.
#[derive(Clone)]
pub struct BearerToken(Box<[u8; MAX_TOKEN]>);

/// With zeros, which no header holds, so that the time of a comparison does not tell a token's length either.
fn padded(bytes: &[u8]) -> Option<[u8; MAX_TOKEN]> {
    let mut padded = [0; MAX_TOKEN];
    padded.get_mut(..bytes.len())?.copy_from_slice(bytes);
    Some(padded)
}

impl BearerToken {
    /// Refuses one that is short enough to guess, or that a header cannot carry. The error does not quote it.
    pub fn new(token: &str) -> Result<Self, String> {
        let is_fit = token.len() >= MIN_TOKEN && token.bytes().all(|byte| byte.is_ascii_graphic());
        padded(token.as_bytes()).filter(|_| is_fit).map(|bytes| Self(bytes.into())).ok_or_else(|| {
            format!(
                "a token is {MIN_TOKEN} to {MAX_TOKEN} printable ASCII characters with no spaces; \
                 `openssl rand -hex 16` makes one"
            )
        })
    }

    pub(crate) fn is_in(&self, headers: &HeaderMap) -> bool {
        let offered =
            headers.get(header::AUTHORIZATION).and_then(|value| value.as_bytes().split_at_checked(7));
        let offered = offered.filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"Bearer "));
        offered.and_then(|(_, token)| padded(token)).is_some_and(|token| Self(token.into()) == *self)
    }
}

impl PartialEq for BearerToken {
    fn eq(&self, other: &Self) -> bool {
        self.0[..].ct_eq(&other.0[..]).into()
    }
}

impl fmt::Debug for BearerToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("BearerToken(..)")
    }
}
