//! Which certificate a gateway shows to a client, and the self-signed ones that it makes if it has no public one.
//!
//! Browsers accept those by their hashes. A browser pins only a P-256 certificate that is valid for at most 14 days,
//! so they are replaced. The next one's hash is published for a whole period before it is used, so hashes that were
//! fetched a moment ago always work.

use rustls::crypto::ring::sign::any_ecdsa_type;
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};
use worldmesh_net::TlsIdentity;
use worldmesh_replication::wire::ALPN;

const DAY_S: u64 = 24 * 3600;
/// How long each self-signed certificate is used.
const PERIOD_S: u64 = 5 * DAY_S;
/// It is valid for this long before and after, for browsers whose clocks are wrong.
const SLACK_S: u64 = 4 * DAY_S;

/// Chooses each client's certificate.
#[derive(Debug)]
pub(super) struct CertificateResolver {
    public: Option<TlsIdentity>,
    /// For raw QUIC, if there is no public one.
    cluster: Option<TlsIdentity>,
    self_signed: SelfSignedCertificates,
}

impl CertificateResolver {
    pub(super) fn new(public: Option<TlsIdentity>, cluster: Option<TlsIdentity>) -> Self {
        Self { public, cluster, self_signed: SelfSignedCertificates::default() }
    }

    pub(super) fn public(&self) -> Option<&TlsIdentity> {
        self.public.as_ref()
    }

    /// The hashes that a browser must pin. A public certificate needs none.
    pub(super) fn hashes_to_pin(&self, now: SystemTime) -> anyhow::Result<Vec<String>> {
        if self.public.is_some() {
            return Ok(Vec::new());
        }
        Ok(self.self_signed.hashes(now)?.into())
    }
}

impl ResolvesServerCert for CertificateResolver {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let is_raw_quic = hello.alpn().is_some_and(|mut offered| offered.any(|name| name == ALPN));
        if let Some(identity) = self.public.as_ref().or(self.cluster.as_ref().filter(|_| is_raw_quic)) {
            return identity.resolve(hello);
        }
        match self.self_signed.at(SystemTime::now()) {
            Ok([in_use, _next]) => Some(in_use.key),
            Err(error) => {
                tracing::error!(%error, "cannot make a certificate");
                None
            }
        }
    }
}

#[derive(Clone, Debug)]
struct Certificate {
    /// Counted from 1970.
    period: u64,
    key: Arc<CertifiedKey>,
}

fn parameters(period: u64) -> anyhow::Result<rcgen::CertificateParams> {
    let at = |unix_s| rcgen::date_time_ymd(1970, 1, 1) + Duration::from_secs(unix_s);
    let mut parameters = rcgen::CertificateParams::new(["localhost".to_owned()])?;
    parameters.not_before = at((period * PERIOD_S).saturating_sub(SLACK_S));
    parameters.not_after = at((period + 1) * PERIOD_S + SLACK_S);
    Ok(parameters)
}

impl Certificate {
    fn new(period: u64) -> anyhow::Result<Self> {
        let pair = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
        let chain = vec![parameters(period)?.self_signed(&pair)?.der().clone()];
        let key = any_ecdsa_type(&PrivatePkcs8KeyDer::from(pair.serialize_der()).into())?;
        Ok(Self { period, key: CertifiedKey::new(chain, key).into() })
    }

    fn sha256(&self) -> String {
        let digest = ring::digest::digest(&ring::digest::SHA256, &self.key.cert[0]);
        digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

/// The certificate in use, and the next. Each is made when it is first asked for.
#[derive(Debug, Default)]
struct SelfSignedCertificates(Mutex<Vec<Certificate>>);

impl SelfSignedCertificates {
    fn at(&self, now: SystemTime) -> anyhow::Result<[Certificate; 2]> {
        let period = now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs() / PERIOD_S;
        let mut kept = self.0.lock().expect("nothing panics with the lock");
        let for_period = |period| match kept.iter().find(|certificate| certificate.period == period) {
            Some(certificate) => Ok(certificate.clone()),
            None => Certificate::new(period),
        };
        let both = [for_period(period)?, for_period(period + 1)?];
        *kept = both.to_vec();
        Ok(both)
    }

    /// The SHA-256 of each, in hexadecimal.
    fn hashes(&self, now: SystemTime) -> anyhow::Result<[String; 2]> {
        Ok(self.at(now)?.each_ref().map(Certificate::sha256))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_one_in_use_was_published_before_and_browsers_can_pin_it() {
        let certificates = SelfSignedCertificates::default();
        let mut used = Vec::new();
        let hours = (0..40 * 24)
            .map(|hour| SystemTime::UNIX_EPOCH + Duration::from_secs(20_000 * DAY_S + hour * 3600));
        let mut published = certificates.hashes(hours.clone().next().unwrap()).unwrap();
        for now in hours {
            let [in_use, _] = certificates.at(now).unwrap();
            assert!(published.contains(&in_use.sha256()));
            let validity = parameters(in_use.period).unwrap();
            let from = SystemTime::from(validity.not_before);
            let until = SystemTime::from(validity.not_after);
            assert!(from + Duration::from_secs(DAY_S) < now && now + Duration::from_secs(DAY_S) < until);
            assert!(until.duration_since(from).unwrap().as_secs() < 14 * DAY_S);
            published = certificates.hashes(now).unwrap();
            used.push(in_use.sha256());
        }
        used.dedup();
        assert_eq!(used.len(), 8);
    }
}
