//! Login tokens: JWTs, signed with Ed25519, whose subject is an account.
//!
//! A game's login service signs them, and gateways hold only public keys. A gateway accepts any of its keys, so
//! that one can be replaced with nobody locked out.

use crate::reloading::{KeyFile, Reloading};
use anyhow::{Context, ensure};
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{PrivatePkcs8KeyDer, SubjectPublicKeyInfoDer};
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use worldmesh_text::read_secret;

/// A bad token is tried against each.
pub(crate) const MAX_KEYS: usize = 16;
/// How far a login service's clock may be ahead, for `nbf`. Expiry is exact.
const CLOCK_SKEW_S: u64 = 60;
/// How far ahead a token may expire. It cannot be revoked, and an `exp` in milliseconds would last for ever.
const MAX_LIFE_DAYS: u64 = 366;
/// Each cause of refusing a signed token is logged at most this often.
const WARN_EVERY: Duration = Duration::from_secs(60);
/// What comes before the 32 bytes of an Ed25519 key in a `PUBLIC KEY` block (RFC 8410).
const PUBLIC_PREFIX: [u8; 12] = [0x30, 0x2a, 0x30, 0x05, 0x06, 0x03, 0x2b, 0x65, 0x70, 0x03, 0x21, 0x00];

const GUEST_MARK: char = TokenChecker::GUEST_MARK;

/// The rules that both signing and checking apply.
fn check_claims(account: &str, expires_unix_s: u64) -> Result<(), BadToken> {
    if account.starts_with(GUEST_MARK) {
        return Err(BadToken::GuestAccount);
    }
    if expires_unix_s > jsonwebtoken::get_current_timestamp() + MAX_LIFE_DAYS * 86_400 {
        return Err(BadToken::TooLongLived);
    }
    Ok(())
}

fn ed25519(der: &PrivatePkcs8KeyDer<'_>) -> Option<rcgen::KeyPair> {
    rcgen::KeyPair::from_pkcs8_der_and_sign_algo(der, &rcgen::PKCS_ED25519).ok()
}

/// Makes tokens.
pub struct TokenSigner(EncodingKey);

impl TokenSigner {
    /// Reads the private key that `--token-key` named.
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        let der = PrivatePkcs8KeyDer::from_pem_slice(read_secret("--token-key", path)?.as_bytes());
        let der = der.ok().filter(|der| ed25519(der).is_some()).with_context(|| {
            format!("--token-key {} holds no private Ed25519 key; `keys` makes one", path.display())
        })?;
        Ok(Self(EncodingKey::from_ed_der(der.secret_pkcs8_der())))
    }

    /// A token for `account`. It fails for one that gateways would never accept.
    pub fn sign(&self, account: &str, audience: &str, expires: SystemTime) -> anyhow::Result<String> {
        #[derive(Serialize)]
        struct Claims<'a> {
            sub: &'a str,
            aud: &'a str,
            exp: u64,
        }
        let exp = expires.duration_since(SystemTime::UNIX_EPOCH)?.as_secs();
        check_claims(account, exp)?;
        Ok(jsonwebtoken::encode(
            &Header::new(Algorithm::EdDSA),
            &Claims { sub: account, aud: audience, exp },
            &self.0,
        )?)
    }
}

/// Why a token is refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BadToken {
    /// None of the keys signed it, or it is no token at all.
    Forged,
    /// It is signed, but its time is up.
    Expired,
    /// It is signed, but for another audience.
    Audience,
    /// It is signed, but lacks `sub`, `aud` or `exp`, or is not valid yet.
    Claims,
    /// It is signed, but for an account that only a guest can have.
    GuestAccount,
    /// It is signed, but expires too far ahead.
    TooLongLived,
}

impl std::fmt::Display for BadToken {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Forged => write!(f, "none of the keys signed the token"),
            Self::Expired => write!(f, "the token has expired"),
            Self::Audience => write!(f, "the token's aud is not this gateway's --audience"),
            Self::Claims => write!(f, "a token needs sub, aud and exp, and any nbf must be past, in seconds"),
            Self::GuestAccount => {
                write!(f, "a token's account cannot begin with {GUEST_MARK}, which marks guests")
            }
            Self::TooLongLived => write!(
                f,
                "a token's exp is at most {MAX_LIFE_DAYS} days ahead; give it in seconds since 1970, not milliseconds"
            ),
        }
    }
}

impl std::error::Error for BadToken {}

fn public_keys(files: &[KeyFile]) -> anyhow::Result<Vec<DecodingKey>> {
    let mut keys = Vec::new();
    for KeyFile { name, text } in files {
        let public = SubjectPublicKeyInfoDer::pem_slice_iter(text.as_bytes())
            .map(|der| Some(der.ok()?.strip_prefix(&PUBLIC_PREFIX)?.to_vec()).filter(|key| key.len() == 32));
        let private = PrivatePkcs8KeyDer::pem_slice_iter(text.as_bytes())
            .map(|der| Some(ed25519(&der.ok()?)?.public_key_raw().to_vec()));
        let found = public.chain(private).collect::<Option<Vec<_>>>().filter(|found| !found.is_empty());
        let found =
            found.with_context(|| format!("{name} must hold Ed25519 keys in PEM form; `keys` makes one"))?;
        keys.extend(found.iter().map(|key| DecodingKey::from_ed_der(key)));
    }
    ensure!(
        keys.len() <= MAX_KEYS,
        "--token-key names {} keys; remove old ones, to leave {MAX_KEYS}",
        keys.len()
    );
    Ok(keys)
}

/// Checks tokens, against keys that are reloaded when their files change.
#[derive(Debug)]
pub struct TokenChecker {
    keys: Reloading<Vec<DecodingKey>>,
    validation: Validation,
    warnings: DefaultKeyedRateLimiter<BadToken>,
}

impl TokenChecker {
    /// Begins every guest's account and no token's, so that the two never share one.
    pub const GUEST_MARK: char = '~';

    /// Reads the files that `--token-key` named. Each holds public keys, or the private ones that go with them.
    pub fn load(files: Vec<PathBuf>, audience: &str) -> anyhow::Result<Self> {
        let mut validation = Validation::new(Algorithm::EdDSA);
        validation.set_audience(&[audience]);
        validation.set_required_spec_claims(&["sub", "aud", "exp"]);
        validation.validate_nbf = true;
        validation.leeway = CLOCK_SKEW_S;
        // This takes back what the leeway would add to the expiry.
        validation.reject_tokens_expiring_in_less_than = CLOCK_SKEW_S;
        let files = files.into_iter().map(|path| ("--token-key", path)).collect();
        let warnings = RateLimiter::keyed(Quota::with_period(WARN_EVERY).expect("the period is not 0"));
        Ok(Self { keys: Reloading::new(files, public_keys)?, validation, warnings })
    }

    /// The account that `token` is for. A refusal that shows a mistake in the login service is logged.
    pub fn check(&self, token: &str) -> Result<String, BadToken> {
        let outcome = self.decode(token);
        match outcome {
            Ok(_) => {}
            // Anybody can cause these.
            Err(cause @ (BadToken::Forged | BadToken::Expired)) => {
                tracing::debug!(%cause, "a token is refused")
            }
            Err(cause) => self.warn(cause),
        }
        outcome
    }

    fn warn(&self, cause: BadToken) {
        if self.warnings.check_key(&cause).is_ok() {
            tracing::warn!(%cause, "a token that the login service signed is refused");
        }
    }

    fn decode(&self, token: &str) -> Result<String, BadToken> {
        #[derive(Deserialize)]
        struct Claims {
            #[serde(default)]
            sub: String,
            /// It may have a fraction.
            #[serde(default)]
            exp: f64,
        }
        for key in self.keys.get().iter() {
            return Err(match jsonwebtoken::decode::<Claims>(token, key, &self.validation) {
                Ok(token) => {
                    check_claims(&token.claims.sub, token.claims.exp as u64)?;
                    return Ok(token.claims.sub);
                }
                Err(error) => match error.kind() {
                    ErrorKind::InvalidSignature | ErrorKind::InvalidEddsaKey => continue,
                    ErrorKind::ExpiredSignature => BadToken::Expired,
                    ErrorKind::InvalidAudience => BadToken::Audience,
                    ErrorKind::MissingRequiredClaim(_)
                    | ErrorKind::InvalidClaimFormat(_)
                    | ErrorKind::ImmatureSignature => BadToken::Claims,
                    _ => BadToken::Forged,
                },
            });
        }
        Err(BadToken::Forged)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::keys::{self, Renewal};
    use std::collections::BTreeMap;

    #[derive(Serialize)]
    #[serde(untagged)]
    enum Claim {
        Text(&'static str),
        Time(u64),
    }

    #[test]
    fn only_a_signed_whole_and_current_token_for_this_audience_is_taken() {
        let [ours, theirs] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let [signer, other_signer] = [&ours, &theirs].map(|folder| {
            keys::make(folder.path(), &[], Renewal::default()).unwrap();
            TokenSigner::load(&folder.path().join(keys::TOKEN_KEY)).unwrap()
        });
        let checker = TokenChecker::load(vec![ours.path().join(keys::TOKEN_PUBLIC)], "game").unwrap();
        let soon = SystemTime::now() + Duration::from_secs(50);
        let past = SystemTime::now() - Duration::from_secs(2);
        let good = signer.sign("ada", "game", soon).unwrap();
        assert_eq!(checker.check(&good), Ok("ada".to_owned()));

        let now = jsonwebtoken::get_current_timestamp();
        let claims = |without: &str, starts_in: u64| {
            let all = [
                ("sub", Claim::Text("ada")),
                ("aud", Claim::Text("game")),
                ("exp", Claim::Time(now + 9000)),
                ("nbf", Claim::Time(now + starts_in)),
            ];
            all.into_iter().filter(|(name, _)| *name != without).collect::<BTreeMap<_, _>>()
        };
        let signed =
            |claims| jsonwebtoken::encode(&Header::new(Algorithm::EdDSA), &claims, &signer.0).unwrap();
        assert!(checker.check(&signed(claims("", CLOCK_SKEW_S / 2))).is_ok());
        let with = |name, claim| {
            let mut claims = claims("", 0);
            claims.insert(name, claim);
            signed(claims)
        };
        let last_second = now + MAX_LIFE_DAYS * 86_400;
        assert!(checker.check(&with("exp", Claim::Time(last_second))).is_ok());
        assert!(checker.check(&with("sub", Claim::Text("a~da"))).is_ok());
        let far_ahead = SystemTime::UNIX_EPOCH + Duration::from_secs(now * 1000);
        assert!(signer.sign("ada", "game", far_ahead).unwrap_err().to_string().contains("not milliseconds"));
        let [head, body, signature] = <[&str; 3]>::try_from(good.split('.').collect::<Vec<_>>()).unwrap();
        let other = signer.sign("bo", "game", soon).unwrap();
        let public = std::fs::read(ours.path().join(keys::TOKEN_PUBLIC)).unwrap();
        let by_hmac = EncodingKey::from_secret(&public).unwrap();
        for (token, verdict) in [
            (signer.sign("ada", "game", past).unwrap(), BadToken::Expired),
            (signer.sign("ada", "shop", soon).unwrap(), BadToken::Audience),
            (other_signer.sign("ada", "game", soon).unwrap(), BadToken::Forged),
            (other_signer.sign("ada", "game", past).unwrap(), BadToken::Forged),
            (format!("{head}.{}.{signature}", other.split('.').nth(1).unwrap()), BadToken::Forged),
            // {"alg":"none"}
            (format!("eyJhbGciOiJub25lIn0.{body}."), BadToken::Forged),
            (
                jsonwebtoken::encode(&Header::new(Algorithm::HS256), &claims("", 0), &by_hmac).unwrap(),
                BadToken::Forged,
            ),
            (String::new(), BadToken::Forged),
            (signed(claims("sub", 0)), BadToken::Claims),
            (signed(claims("aud", 0)), BadToken::Claims),
            (signed(claims("exp", 0)), BadToken::Claims),
            (signed(claims("", 3600)), BadToken::Claims),
            (with("sub", Claim::Text("~ada")), BadToken::GuestAccount),
            (with("exp", Claim::Time(last_second + 3600)), BadToken::TooLongLived),
            (with("exp", Claim::Time(now * 1000)), BadToken::TooLongLived),
        ] {
            assert_eq!(checker.check(&token), Err(verdict), "{token}");
        }
    }
}
