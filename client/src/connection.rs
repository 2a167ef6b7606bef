//! Carries a [`Client`] over QUIC.

use crate::{Change, Client, Close, Error};
use bytes::{Buf, BytesMut};
use quinn::crypto::rustls::QuicClientConfig;
use quinn::{ConnectionError, Endpoint, RecvStream, SendStream, TransportConfig};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::ring::kx_group;
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{DigitallySignedStruct, SignatureScheme};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;
use tokio_stream::StreamExt;
use tokio_util::codec::{FramedRead, LengthDelimitedCodec};
use worldmesh_replication::wire::{ALPN, MAX_GATEWAY_FRAME};

const IDLE_TIMEOUT: Duration = Duration::from_secs(10);
/// Newer datagrams repeat what older ones said, so few are worth queueing.
const DATAGRAM_BUFFER: usize = 8 << 10;

/// A QUIC connection to a gateway.
pub struct Connection {
    endpoint: Endpoint,
    connection: quinn::Connection,
    writer: SendStream,
    unwritten: BytesMut,
    frames: FramedRead<RecvStream, LengthDelimitedCodec>,
}

/// Any free port from which `gateway` can be reached, on loopback if that is where it is.
#[doc(hidden)]
pub fn local_address_for(gateway: SocketAddr) -> SocketAddr {
    let local = match gateway.ip() {
        IpAddr::V4(ip) if ip.is_loopback() => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
        IpAddr::V6(ip) if ip.is_loopback() => Ipv6Addr::LOCALHOST.into(),
        IpAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    };
    SocketAddr::new(local, 0)
}

fn transport(error: impl std::fmt::Display) -> Error {
    Error::Transport(error.to_string())
}

impl From<ConnectionError> for Error {
    fn from(error: ConnectionError) -> Self {
        match &error {
            ConnectionError::ApplicationClosed(close) => {
                Close::from_code(close.error_code.into()).map_or_else(|| transport(&error), Self::Closed)
            }
            ConnectionError::TimedOut => transport("the gateway does not answer"),
            _ => transport(error),
        }
    }
}

impl Connection {
    /// Connects without checking who the gateway is, as its self-signed certificate requires. The traffic
    /// is encrypted, but anyone on the path could stand in for the gateway.
    pub async fn insecure(gateway: SocketAddr) -> Result<Self, Error> {
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but needs only a C compiler")]
        let mut provider = rustls::crypto::ring::default_provider();
        // The default puts P-384 first, at several times the cost.
        provider.kx_groups = vec![kx_group::X25519, kx_group::SECP256R1];
        let verifier = Arc::new(AnyCertificate(provider.signature_verification_algorithms));
        let tls = rustls::ClientConfig::builder_with_provider(provider.into())
            .with_protocol_versions(&[&rustls::version::TLS13]);
        let mut tls = tls
            .map_err(transport)?
            .dangerous()
            .with_custom_certificate_verifier(verifier)
            .with_no_client_auth();
        tls.alpn_protocols = vec![ALPN.to_vec()];
        let mut limits = TransportConfig::default();
        limits
            .max_concurrent_bidi_streams(0u8.into())
            .max_concurrent_uni_streams(0u8.into())
            .datagram_send_buffer_size(DATAGRAM_BUFFER)
            // The default of 333 ms makes each lost handshake packet cost a second or more.
            .initial_rtt(Duration::from_millis(100))
            .max_idle_timeout(IDLE_TIMEOUT.try_into().ok());
        let mut config =
            quinn::ClientConfig::new(Arc::new(QuicClientConfig::try_from(tls).map_err(transport)?));
        config.transport_config(limits.into());

        let endpoint = Endpoint::client(local_address_for(gateway)).map_err(transport)?;
        let connection = endpoint.connect_with(config, gateway, "localhost").map_err(transport)?.await?;
        let (writer, reader) = connection.open_bi().await?;
        let frames = LengthDelimitedCodec::builder().max_frame_length(MAX_GATEWAY_FRAME).new_read(reader);
        Ok(Self { endpoint, connection, writer, unwritten: BytesMut::new(), frames })
    }

    /// Sends what `client` has to send, then waits for one frame or datagram and hands it over.
    ///
    /// Cancel-safe, so it can be raced against the game's frame timer.
    pub async fn exchange(
        &mut self,
        client: &mut Client,
        report: impl FnMut(Change<'_>),
    ) -> Result<(), Error> {
        while let Some(frame) = client.poll_frame() {
            self.unwritten.extend((frame.len() as u32).to_be_bytes().into_iter().chain(frame));
        }
        while !self.unwritten.is_empty() {
            let written = self.writer.write(&self.unwritten).await.map_err(|error| self.failure(error))?;
            self.unwritten.advance(written);
        }
        if let Some(datagram) = client.poll_datagram() {
            // One that cannot be sent is lost like any other.
            _ = self.connection.send_datagram(datagram);
        }
        tokio::select! {
            datagram = self.connection.read_datagram() => client.handle_datagram(&datagram?, report),
            frame = self.frames.next() => match frame {
                Some(Ok(frame)) => client.handle_frame(&frame.freeze(), report),
                Some(Err(error)) => Err(self.failure(error)),
                None => Err(self.failure("the gateway ended its stream")),
            },
        }
    }

    /// Why the connection closed, if it did, which says more than a stream's error.
    fn failure(&self, error: impl std::fmt::Display) -> Error {
        self.connection.close_reason().map_or_else(|| transport(error), Error::from)
    }

    /// Logs out, and waits briefly for the gateway to be told.
    pub async fn close(self) {
        self.connection.close((Close::Left as u32).into(), &[]);
        _ = tokio::time::timeout(Duration::from_millis(250), self.endpoint.wait_idle()).await;
    }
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
