//! The secrets that the console and the outside API ask for.

use axum::http::{HeaderMap, header};
use std::fmt;
use subtle::ConstantTimeEq;

const MIN_TOKEN: usize = 16;
const MAX_TOKEN: usize = 256;
const SCHEME: &[u8] = b"Bearer ";

/// A secret that callers send as `Authorization: Bearer TOKEN`. It cannot be printed.
#[derive(Clone)]
pub struct BearerToken(Box<[u8; MAX_TOKEN]>);

/// Pads with zeros, which no header holds, so that the time of a comparison does not reveal a token's length.
fn padded(bytes: &[u8]) -> Option<[u8; MAX_TOKEN]> {
    let mut padded = [0; MAX_TOKEN];
    padded.get_mut(..bytes.len())?.copy_from_slice(bytes);
    Some(padded)
}

impl BearerToken {
    /// Refuses one that is short enough to guess, or that a header cannot carry. The error does not quote it.
    pub fn new(token: &str) -> Result<Self, String> {
        let is_valid = token.len() >= MIN_TOKEN && token.bytes().all(|byte| byte.is_ascii_graphic());
        match padded(token.as_bytes()) {
            Some(bytes) if is_valid => Ok(Self(bytes.into())),
            _ => Err(format!(
                "a token is {MIN_TOKEN} to {MAX_TOKEN} printable ASCII characters with no spaces; \
                 `openssl rand -hex 16` makes one"
            )),
        }
    }

    /// Whether a request with these headers has sent this token.
    pub(crate) fn is_in(&self, headers: &HeaderMap) -> bool {
        let Some(value) = headers.get(header::AUTHORIZATION) else { return false };
        let Some((scheme, token)) = value.as_bytes().split_at_checked(SCHEME.len()) else { return false };
        scheme.eq_ignore_ascii_case(SCHEME) && padded(token).is_some_and(|token| Self(token.into()) == *self)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_long_enough_and_fits_a_header_and_is_never_printed() {
        for invalid in ["123456789abcdef", &"x".repeat(257), "0123456789 abcdef", "0123456789abcdeé"] {
            assert!(BearerToken::new(invalid).is_err_and(|cause| !cause.contains(invalid)), "{invalid}");
        }
        assert_eq!(format!("{:?}", BearerToken::new(&"x".repeat(256)).unwrap()), "BearerToken(..)");
    }
}
