//! The QUIC and TLS settings of a client.

use crate::Error;
use crate::connection::transport;
use quinn::TransportConfig;
use quinn::crypto::rustls::QuicClientConfig;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::ring::kx_group;
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{DigitallySignedStruct, SignatureScheme};
use std::sync::Arc;
use std::time::Duration;
use worldmesh_replication::wire::ALPN;

const IDLE_TIMEOUT: Duration = Duration::from_secs(10);
/// Newer datagrams repeat what older ones said, so few are worth queueing.
const DATAGRAM_BUFFER: usize = 8 << 10;

/// Settings that accept any certificate.
pub(crate) fn insecure() -> Result<quinn::ClientConfig, Error> {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but needs only a C compiler")]
    let mut provider = rustls::crypto::ring::default_provider();
    // The default puts P-384 first, at several times the cost.
    provider.kx_groups = vec![kx_group::X25519, kx_group::SECP256R1];
    let verifier = Arc::new(AnyCertificate(provider.signature_verification_algorithms));
    let tls = rustls::ClientConfig::builder_with_provider(provider.into())
        .with_protocol_versions(&[&rustls::version::TLS13]);
    let mut tls =
        tls.map_err(transport)?.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth();
    tls.alpn_protocols = vec![ALPN.to_vec()];
    let mut limits = TransportConfig::default();
    limits
        .max_concurrent_bidi_streams(0u8.into())
        .max_concurrent_uni_streams(0u8.into())
        .datagram_send_buffer_size(DATAGRAM_BUFFER)
        // The default of 333 ms makes each lost handshake packet cost a second or more.
        .initial_rtt(Duration::from_millis(100))
        .max_idle_timeout(IDLE_TIMEOUT.try_into().ok());
    let mut config = quinn::ClientConfig::new(Arc::new(QuicClientConfig::try_from(tls).map_err(transport)?));
    config.transport_config(limits.into());
    Ok(config)
}

#[derive(Debug)]
struct AnyCertificate(WebPkiSupportedAlgorithms);

type Signed = Result<HandshakeSignatureValid, rustls::Error>;

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        by: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Signed {
        verify_tls12_signature(message, by, signed, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        by: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Signed {
        verify_tls13_signature(message, by, signed, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
