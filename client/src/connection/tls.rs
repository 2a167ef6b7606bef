//! The QUIC and TLS settings of a client.

use crate::error::Error;
use quinn::crypto::rustls::QuicClientConfig;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::ring::kx_group;
use rustls::crypto::{
    CryptoProvider, WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{DigitallySignedStruct, RootCertStore, SignatureScheme};
use std::sync::Arc;
use worldmesh_replication::wire::ALPN;
use worldmesh_transport::{End, transport_config};

/// Newer datagrams repeat what older ones said, so few are worth queueing.
const DATAGRAM_BUFFER: usize = 8 << 10;

/// Which gateways a client trusts. It sends its token only to those.
#[derive(Clone, Debug)]
pub struct Trust {
    pub(super) config: quinn::ClientConfig,
    pub(super) host: String,
    verifier: Arc<dyn ServerCertVerifier>,
    is_anyone: bool,
}

fn provider() -> Arc<CryptoProvider> {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but needs only a C compiler")]
    let mut provider = rustls::crypto::ring::default_provider();
    // The default puts P-384 first, at several times the cost.
    provider.kx_groups = vec![kx_group::X25519, kx_group::SECP256R1];
    provider.into()
}

impl Trust {
    /// Any gateway, as a self-signed certificate requires. The traffic is encrypted, but anyone on the path could
    /// stand in for the gateway.
    pub fn anyone() -> Self {
        Self::signed_by(None)
    }

    /// Gateways whose certificates were signed by one of the authorities in `pem`, whatever their names. This is for
    /// a game's own authority, such as the `ca.pem` of its cluster.
    pub fn authority(pem: &[u8]) -> Result<Self, Error> {
        let mut roots = RootCertStore::empty();
        let pem = pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem);
        let (added, _) = roots.add_parsable_certificates(CertificateDer::pem_slice_iter(pem).flatten());
        if added == 0 {
            return Err(Error::Credentials("there is no authority's certificate in PEM form".to_owned()));
        }
        Ok(Self::signed_by(Some(roots)))
    }

    /// Gateways that the system would trust as `host`, as a browser does. Those that a client is sent on to must have
    /// that name in their certificates too.
    pub fn system(host: &str) -> Result<Self, Error> {
        let unusable =
            |error: &dyn std::fmt::Display| Error::Credentials(format!("cannot trust {host:?}: {error}"));
        let host = host.trim_matches(['[', ']']);
        ServerName::try_from(host).map_err(|error| unusable(&error))?;
        let verifier =
            rustls_platform_verifier::Verifier::new(provider()).map_err(|error| unusable(&error))?;
        Ok(Self::new(Arc::new(verifier), host))
    }

    fn signed_by(roots: Option<RootCertStore>) -> Self {
        let is_anyone = roots.is_none();
        let verifier = AnyNameVerifier { algorithms: provider().signature_verification_algorithms, roots };
        Self { is_anyone, ..Self::new(Arc::new(verifier), "localhost") }
    }

    fn new(verifier: Arc<dyn ServerCertVerifier>, host: &str) -> Self {
        Self { config: config(verifier.clone()), host: host.to_owned(), verifier, is_anyone: false }
    }

    /// Its TLS settings, with no protocol named, and the name to ask a gateway for.
    #[doc(hidden)]
    pub fn tls(&self) -> (rustls::ClientConfig, &str) {
        (tls_config(self.verifier.clone()), &self.host)
    }

    /// Whether it is [`Self::anyone`].
    #[doc(hidden)]
    pub fn is_anyone(&self) -> bool {
        self.is_anyone
    }
}

fn tls_config(verifier: Arc<dyn ServerCertVerifier>) -> rustls::ClientConfig {
    let tls = rustls::ClientConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&rustls::version::TLS13]);
    tls.expect("ring has TLS 1.3")
        .dangerous()
        .with_custom_certificate_verifier(verifier)
        .with_no_client_auth()
}

fn config(verifier: Arc<dyn ServerCertVerifier>) -> quinn::ClientConfig {
    let mut tls = tls_config(verifier);
    tls.alpn_protocols = vec![ALPN.to_vec()];
    let mut limits = transport_config(End::Client);
    limits.max_concurrent_uni_streams(0u8.into()).datagram_send_buffer_size(DATAGRAM_BUFFER);
    let mut config =
        quinn::ClientConfig::new(Arc::new(QuicClientConfig::try_from(tls).expect("ring has QUIC's ciphers")));
    config.transport_config(limits.into());
    config
}

/// Checks a certificate's chain, but not its name.
#[derive(Debug)]
struct AnyNameVerifier {
    algorithms: WebPkiSupportedAlgorithms,
    /// With none, any certificate is accepted.
    roots: Option<RootCertStore>,
}

type SignatureResult = Result<HandshakeSignatureValid, rustls::Error>;

impl ServerCertVerifier for AnyNameVerifier {
    fn verify_server_cert(
        &self,
        end_entity: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(roots) = &self.roots {
            rustls::client::verify_server_cert_signed_by_trust_anchor(
                &end_entity.try_into()?,
                roots,
                intermediates,
                now,
                self.algorithms.all,
            )?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> SignatureResult {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> SignatureResult {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
