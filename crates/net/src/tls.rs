//! TLS between servers, and the certificates that a server shows.
//!
//! A peer belongs to the cluster if the cluster's authority signed its certificate. Names are not checked, because
//! servers are dialled at addresses that nobody knows beforehand. So that authority must sign for nothing else.

use crate::reloading::{KeyFile, Reloading};
use anyhow::{Context, anyhow, bail, ensure};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::ring::kx_group;
use rustls::crypto::{CryptoProvider, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{ClientHello, ResolvesServerCert, WebPkiClientVerifier};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, ServerConfig, SignatureScheme};
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, TlsConnector, client, server};

pub(crate) static PROVIDER: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but needs only a C compiler")]
    let mut provider = rustls::crypto::ring::default_provider();
    // The default puts P-384 first, at several times the cost.
    provider.kx_groups = vec![kx_group::X25519, kx_group::SECP256R1];
    provider.into()
});

fn tls13_server(
    client_verifier: Arc<dyn ClientCertVerifier>,
    certificates: Arc<dyn ResolvesServerCert>,
    protocols: &[&[u8]],
) -> ServerConfig {
    let builder = ServerConfig::builder_with_provider(PROVIDER.clone());
    let builder = builder.with_protocol_versions(&[&rustls::version::TLS13]).expect("ring has TLS 1.3");
    let mut config = builder.with_client_cert_verifier(client_verifier).with_cert_resolver(certificates);
    config.alpn_protocols = protocols.iter().map(|name| name.to_vec()).collect();
    config
}

/// TLS 1.3 for these protocols, with clients that show no certificate.
pub fn server_tls(certificates: Arc<dyn ResolvesServerCert>, protocols: &[&[u8]]) -> ServerConfig {
    tls13_server(WebPkiClientVerifier::no_client_auth(), certificates, protocols)
}

fn certificates(KeyFile { name, text }: &KeyFile) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let found = CertificateDer::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>();
    found
        .ok()
        .filter(|found| !found.is_empty())
        .with_context(|| format!("{name} holds no certificate in PEM form"))
}

fn certified_key(cert: &KeyFile, key: &KeyFile) -> anyhow::Result<CertifiedKey> {
    let chain = certificates(cert)?;
    let der = PrivateKeyDer::from_pem_slice(key.text.as_bytes())
        .map_err(|_| anyhow!("{} holds no private key in PEM form, or an encrypted one", key.name))?;
    CertifiedKey::from_der(chain, der, &PROVIDER).map_err(|error| match error {
        rustls::Error::InconsistentKeys(_) => anyhow!("{} is not the key of {}", key.name, cert.name),
        error => anyhow!("cannot use {} with {}: {error}", cert.name, key.name),
    })
}

/// A certificate and its key, which are reloaded when their files change.
#[derive(Clone, Debug)]
pub struct TlsIdentity(Arc<Reloading<CertifiedKey>>);

impl TlsIdentity {
    /// Each file comes with the flag that named it.
    pub fn load(cert: (&'static str, PathBuf), key: (&'static str, PathBuf)) -> anyhow::Result<Self> {
        Ok(Self(Reloading::new(vec![cert, key], |files| certified_key(&files[0], &files[1]))?.into()))
    }
}

impl ResolvesServerCert for TlsIdentity {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.0.get())
    }
}

/// Accepts any server that the authority signed for, whatever its name.
#[derive(Debug)]
struct AuthorityVerifier(Arc<RootCertStore>);

type SignatureCheck = Result<HandshakeSignatureValid, rustls::Error>;

impl ServerCertVerifier for AuthorityVerifier {
    fn verify_server_cert(
        &self,
        end_entity: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let algorithms = PROVIDER.signature_verification_algorithms.all;
        rustls::client::verify_server_cert_signed_by_trust_anchor(
            &end_entity.try_into()?,
            &self.0,
            intermediates,
            now,
            algorithms,
        )
        .map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> SignatureCheck {
        Err(rustls::PeerIncompatible::Tls12NotOffered.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        signer: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> SignatureCheck {
        verify_tls13_signature(message, signer, signed, &PROVIDER.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        PROVIDER.signature_verification_algorithms.supported_schemes()
    }
}

struct MutualTls {
    acceptor: TlsAcceptor,
    connector: TlsConnector,
}

fn any_name() -> ServerName<'static> {
    "localhost".try_into().expect("it is a name")
}

impl MutualTls {
    fn new(cert: &KeyFile, key: &KeyFile, ca: &KeyFile) -> anyhow::Result<Self> {
        let mut roots = RootCertStore::empty();
        let certified = certified_key(cert, key)?;
        ensure!(roots.add_parsable_certificates(certificates(ca)?).0 > 0, "{} holds no authority", ca.name);
        let roots = Arc::new(roots);
        let client_verifier =
            WebPkiClientVerifier::builder_with_provider(roots.clone(), PROVIDER.clone()).build()?;
        let server_verifier = Arc::new(AuthorityVerifier(roots));

        // Check its own certificate as its peers will, since they could report a fault only as a failed handshake.
        let first = &certified.cert[0];
        let intermediates = &certified.cert[1..];
        let now = UnixTime::now();
        let as_server = server_verifier.verify_server_cert(first, intermediates, &any_name(), &[], now);
        if let Err(error) =
            as_server.and_then(|_| client_verifier.verify_client_cert(first, intermediates, now))
        {
            bail!(
                "{} is refused by {} ({error}); it must be signed by that authority, in date, and fit for both \
                 servers and clients",
                cert.name,
                ca.name
            );
        }

        let certified = Arc::new(SingleCertAndKey::from(certified));
        let mut server = tls13_server(client_verifier, certified.clone(), &[b"h2", b"http/1.1"]);
        let mut client = ClientConfig::builder_with_provider(PROVIDER.clone())
            .with_protocol_versions(&[&rustls::version::TLS13])?
            .dangerous()
            .with_custom_certificate_verifier(server_verifier)
            .with_client_cert_resolver(certified);
        client.alpn_protocols = vec![b"h2".to_vec()];
        // A resumed session shows no certificate, so it would outlast one.
        client.resumption = rustls::client::Resumption::disabled();
        server.send_tls13_tickets = 0;
        Ok(Self { acceptor: Arc::new(server).into(), connector: Arc::new(client).into() })
    }
}

/// Whether a server could use this certificate, key and authority.
pub(crate) fn check(cert: &KeyFile, key: &KeyFile, ca: &KeyFile) -> anyhow::Result<()> {
    MutualTls::new(cert, key, ca).map(drop)
}

/// The TLS between servers, which decides who belongs to the cluster.
#[derive(Clone, Debug)]
pub struct ClusterTls(Option<Arc<Reloading<MutualTls>>>);

impl ClusterTls {
    /// No TLS: anyone belongs.
    pub const OPEN: Self = Self(None);

    /// Mutual TLS with the peers whose certificates `ca` signed. The files are reloaded when they change.
    pub fn mutual(cert: PathBuf, key: PathBuf, ca: PathBuf) -> anyhow::Result<Self> {
        let files = vec![("--cert", cert), ("--key", key), ("--ca", ca)];
        let tls = Reloading::new(files, |files| MutualTls::new(&files[0], &files[1], &files[2]))?;
        Ok(Self(Some(tls.into())))
    }

    /// Whether it is [`Self::OPEN`].
    pub fn is_open(&self) -> bool {
        self.0.is_none()
    }

    fn current(&self) -> io::Result<Arc<MutualTls>> {
        Ok(self.0.as_ref().ok_or(io::ErrorKind::Unsupported)?.get())
    }

    pub(crate) async fn accept(&self, stream: TcpStream) -> io::Result<server::TlsStream<TcpStream>> {
        self.current()?.acceptor.accept(stream).await
    }

    pub(crate) async fn connect(&self, stream: TcpStream) -> io::Result<client::TlsStream<TcpStream>> {
        self.current()?.connector.connect(any_name(), stream).await
    }
}
