//! From the flags for keys and tokens to what servers and bots need. Nothing is open unless a flag says so.

use crate::arguments::{Credentials, PlayerAccess, Security};
use crate::failure::Failure;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use tonic::transport::Endpoint;
use worldmesh_admin::BearerToken;
use worldmesh_gateway::{Authenticator, Guests, PortSecurity};
use worldmesh_net::{AddressLimiter, ClusterTls, TlsIdentity, TokenChecker, TokenSigner};
use worldmesh_testkit::Bot;
use worldmesh_text::read_secret;

const CONNECTIONS_PER_ADDRESS: u32 = 1000;
/// Bots' tokens outlast their run by this much, for a gateway whose clock is ahead.
const SPARE: Duration = Duration::from_secs(3600);

pub(crate) fn bad_file(error: anyhow::Error) -> Failure {
    Failure::input(format!("{error:#}"))
}

/// The token that a flag gave, or the one in the file that `flag` named.
pub(crate) fn bearer_token(
    given: Option<BearerToken>,
    flag: &str,
    file: Option<PathBuf>,
) -> Result<Option<BearerToken>, Failure> {
    let Some(path) = file else { return Ok(given) };
    let token = BearerToken::new(&read_secret(flag, &path).map_err(bad_file)?);
    token.map(Some).map_err(|cause| Failure::input(format!("cannot use {flag} {}: {cause}", path.display())))
}

/// The signatures' cryptography is a feature, and must be there before any token is signed or checked.
fn require_tokens_feature() -> anyhow::Result<()> {
    if !cfg!(feature = "tokens") {
        anyhow::bail!(
            "--token-key cannot be used, because this program was built without worldmesh's `tokens` feature"
        );
    }
    Ok(())
}

pub(crate) fn token_signer(key: &Path) -> Result<TokenSigner, Failure> {
    require_tokens_feature().and_then(|()| TokenSigner::load(key)).map_err(bad_file)
}

pub(crate) fn warn_insecure() {
    tracing::warn!(
        "INSECURE: anyone who reaches these ports can play as any account, and join or read the cluster"
    );
}

impl Security {
    /// Whom to speak to, among them these orchestrators.
    pub(crate) fn trust(&self, orchestrators: &[Endpoint]) -> Result<ClusterTls, Failure> {
        let wants_tls = orchestrators.iter().any(|endpoint| endpoint.uri().scheme_str() == Some("https"));
        match (self.cert.clone(), self.key.clone(), self.ca.clone()) {
            (None, None, None) if self.insecure_dev && wants_tls => {
                Err(Failure::input("there is no TLS with --insecure-dev; use http://host:port"))
            }
            (None, None, None) if self.insecure_dev => Ok(ClusterTls::OPEN),
            _ if self.insecure_dev => Err(Failure::input(
                "--insecure-dev turns TLS off, and certificates were given too; drop one or the other",
            )),
            (Some(cert), Some(key), Some(ca)) => ClusterTls::mutual(cert, key, ca).map_err(bad_file),
            _ => Err(Failure::input(
                "--cert, --key and --ca are all needed, and `keys DIR` makes them; or, on a network that you trust, \
                 pass --insecure-dev",
            )),
        }
    }
}

impl PlayerAccess {
    pub(crate) fn authenticator(&self, security: &Security) -> Result<Authenticator, Failure> {
        let guests = match (security.insecure_dev, self.allow_guests) {
            (true, _) => Guests::Trusted,
            (false, true) => Guests::Marked,
            (false, false) if self.token_key.is_empty() => {
                return Err(Failure::input(
                    "nobody could log in; pass --token-key, which `keys DIR` makes, or --allow-guests",
                ));
            }
            (false, false) => Guests::Refused,
        };
        if self.token_key.is_empty() {
            return Ok(Authenticator { tokens: None, guests });
        }
        require_tokens_feature().map_err(bad_file)?;
        let tokens = TokenChecker::load(self.token_key.clone(), &self.audience.name).map_err(bad_file)?;
        Ok(Authenticator { tokens: Some(tokens), guests })
    }

    pub(crate) fn port_security(&self, security: &Security) -> Result<PortSecurity, Failure> {
        let identity = |[cert_flag, key_flag]: [&'static str; 2], files: Option<_>| {
            files
                .map(|(cert, key)| TlsIdentity::load((cert_flag, cert), (key_flag, key)))
                .transpose()
                .map_err(bad_file)
        };
        let usual = if security.insecure_dev { 0 } else { CONNECTIONS_PER_ADDRESS };
        Ok(PortSecurity {
            public: identity(
                ["--public-cert", "--public-key"],
                self.public_cert.clone().zip(self.public_key.clone()),
            )?,
            cluster: identity(["--cert", "--key"], security.cert.clone().zip(security.key.clone()))?,
            quota: AddressLimiter::new(self.connections_per_address.unwrap_or(usual)),
        })
    }
}

impl Credentials {
    /// Whom bots believe to be `gateway`, which is a host:port.
    pub(crate) fn trust(&self, gateway: &str) -> Result<worldmesh_client::Trust, Failure> {
        use worldmesh_client::Trust;
        let host = gateway.rsplit_once(':').map_or(gateway, |(host, _)| host);
        match (&self.ca, self.insecure_dev) {
            (Some(_), true) => {
                Err(Failure::input("--insecure-dev believes any gateway, and --ca only some; drop one"))
            }
            (None, true) => Ok(Trust::anyone()),
            (Some(ca), false) => Trust::authority(read_secret("--ca", ca).map_err(bad_file)?.as_bytes())
                .map_err(|error| Failure::input(format!("cannot use --ca {}: {error}", ca.display()))),
            (None, false) if self.token.is_empty() && self.token_key.is_none() => Err(Failure::input(
                "pass --ca, and --token or --token-key unless the gateway takes guests; or pass --insecure-dev",
            )),
            (None, false) => Trust::system(host).map_err(Failure::input),
        }
    }

    /// Gives tokens to `bots`, whose accounts are `prefix` and a number, and who will play for `seconds`.
    pub(crate) fn give_tokens(
        &self,
        bots: &mut [Bot],
        prefix: &str,
        seconds: Duration,
    ) -> Result<(), Failure> {
        let signer = self.token_key.as_deref().map(token_signer).transpose()?;
        let count = bots.len();
        let tokens = match signer {
            Some(signer) => {
                let expires = SystemTime::now() + seconds + SPARE;
                let sign = |number| signer.sign(&format!("{prefix}{number}"), &self.audience.name, expires);
                (0..count).map(sign).collect::<Result<_, _>>()?
            }
            None => self.token.clone(),
        };
        if (1..count).contains(&tokens.len()) {
            let given = tokens.len();
            return Err(Failure::input(format!(
                "{count} bots need a --token each, not {given}; or pass --token-key"
            )));
        }
        for (bot, token) in bots.iter_mut().zip(tokens) {
            bot.io().0.set_token(&token).map_err(Failure::input)?;
        }
        Ok(())
    }
}
