//! The self-signed certificates of a gateway that has no public one. Browsers accept them by their hashes.
//!
//! A browser pins only a P-256 certificate that is valid for at most 14 days, so they are replaced. The next one's
//! hash is published for the whole of its forerunner's turn: hashes that were fetched a moment ago always work.

use rustls::crypto::ring::sign::any_ecdsa_type;
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

const DAY_S: u64 = 24 * 3600;
/// How long each one is used.
const TURN_S: u64 = 5 * DAY_S;
/// It is valid for this long before and after, for browsers whose clocks are wrong.
const SLACK_S: u64 = 4 * DAY_S;

#[derive(Clone, Debug)]
struct Certificate {
    /// Counted from 1970.
    turn: u64,
    key: Arc<CertifiedKey>,
}

fn parameters(turn: u64) -> anyhow::Result<rcgen::CertificateParams> {
    let at = |unix_s| rcgen::date_time_ymd(1970, 1, 1) + Duration::from_secs(unix_s);
    let mut parameters = rcgen::CertificateParams::new(["localhost".to_owned()])?;
    parameters.not_before = at((turn * TURN_S).saturating_sub(SLACK_S));
    parameters.not_after = at((turn + 1) * TURN_S + SLACK_S);
    Ok(parameters)
}

impl Certificate {
    fn new(turn: u64) -> anyhow::Result<Self> {
        let pair = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
        let chain = vec![parameters(turn)?.self_signed(&pair)?.der().clone()];
        let key = any_ecdsa_type(&PrivatePkcs8KeyDer::from(pair.serialize_der()).into())?;
        Ok(Self { turn, key: CertifiedKey::new(chain, key).into() })
    }

    fn sha256(&self) -> String {
        let digest = ring::digest::digest(&ring::digest::SHA256, &self.key.cert[0]);
        digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

/// The certificate in use, and the next. Each is made when it is first asked for.
#[derive(Debug, Default)]
pub(crate) struct Certificates(Mutex<Vec<Certificate>>);

impl Certificates {
    fn at(&self, now: SystemTime) -> anyhow::Result<[Certificate; 2]> {
        let turn = now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs() / TURN_S;
        let mut kept = self.0.lock().expect("nothing panics with the lock");
        let of = |turn| match kept.iter().find(|certificate| certificate.turn == turn) {
            Some(certificate) => Ok(certificate.clone()),
            None => Certificate::new(turn),
        };
        let both = [of(turn)?, of(turn + 1)?];
        *kept = both.to_vec();
        Ok(both)
    }

    /// The SHA-256 of each, in hexadecimal.
    pub(crate) fn hashes(&self, now: SystemTime) -> anyhow::Result<[String; 2]> {
        Ok(self.at(now)?.each_ref().map(Certificate::sha256))
    }
}

impl ResolvesServerCert for Certificates {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let made = self.at(SystemTime::now());
        made.inspect_err(|error| tracing::error!(%error, "cannot make a certificate"))
            .ok()
            .map(|[now, _]| now.key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_one_in_use_was_published_before_and_browsers_can_pin_it() {
        let (certificates, mut used) = (Certificates::default(), Vec::new());
        let hours = (0..40 * 24)
            .map(|hour| SystemTime::UNIX_EPOCH + Duration::from_secs(20_000 * DAY_S + hour * 3600));
        let mut published = certificates.hashes(hours.clone().next().unwrap()).unwrap();
        for now in hours {
            let [in_use, _] = certificates.at(now).unwrap();
            assert!(published.contains(&in_use.sha256()));
            let validity = parameters(in_use.turn).unwrap();
            let (from, until) = (SystemTime::from(validity.not_before), SystemTime::from(validity.not_after));
            assert!(from + Duration::from_secs(DAY_S) < now && now + Duration::from_secs(DAY_S) < until);
            assert!(until.duration_since(from).unwrap().as_secs() < 14 * DAY_S);
            published = certificates.hashes(now).unwrap();
            used.push(in_use.sha256());
        }
        used.dedup();
        assert_eq!(used.len(), 8);
    }
}
