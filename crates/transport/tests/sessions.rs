//! A client's session and a gateway's, on each transport, over loopback.

use bytes::Bytes;
use quinn_proto::crypto::rustls::{QuicClientConfig, QuicServerConfig};
use quinn_proto::{ClientConfig, DatagramEvent, Endpoint, ServerConfig};
use rustls::pki_types::PrivatePkcs8KeyDer;
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};
use web_transport_proto::ConnectRequest;
use worldmesh_replication::wire::{ALPN, Close, MAX_CLIENT_FRAME};
use worldmesh_transport::{
    End, QuicSession, ReceiveBuffer, Received, Session, TcpSocket, Transport, UdpSocket, WEBTRANSPORT_ALPN,
    WebSocketSession, transport_config,
};

const TRANSPORTS: [Transport; 3] = [Transport::Quic, Transport::WebTransport, Transport::WebSocket];
const PATIENCE: Duration = Duration::from_secs(60);

enum Peer {
    Quic {
        socket: UdpSocket,
        endpoint: Box<Endpoint>,
        buffer: ReceiveBuffer,
        session: Option<Box<QuicSession>>,
    },
    WebSocket {
        poll: mio::Poll,
        session: Box<WebSocketSession>,
    },
}

impl Peer {
    fn quic(endpoint: Endpoint, socket: std::net::UdpSocket, session: Option<QuicSession>) -> Self {
        let socket = UdpSocket::new(socket).unwrap();
        Self::Quic {
            socket,
            endpoint: endpoint.into(),
            buffer: ReceiveBuffer::default(),
            session: session.map(Box::new),
        }
    }

    fn websocket(stream: TcpStream, end: End) -> Self {
        stream.set_nonblocking(true).unwrap();
        let poll = mio::Poll::new().unwrap();
        let mut session =
            WebSocketSession::new(Instant::now(), Box::new(TcpSocket::new(stream)), end, Vec::new());
        session.socket().register(poll.registry(), mio::Token(0)).unwrap();
        Self::WebSocket { poll, session: session.into() }
    }

    fn session(&mut self) -> &mut dyn Session {
        match self {
            Self::Quic { session, .. } => &mut **session.as_mut().unwrap(),
            Self::WebSocket { session, .. } => &mut **session,
        }
    }

    /// Reads, flushes, and gives the next thing that was received.
    fn step(&mut self) -> Option<Received> {
        let now = Instant::now();
        match self {
            Self::Quic { socket, endpoint, buffer, session } => {
                let mut packets = Vec::new();
                let out = &mut Vec::new();
                while socket.receive(buffer, &mut packets) {}
                for packet in packets {
                    match endpoint.handle(now, packet.from, packet.to, packet.ecn, packet.bytes, out) {
                        Some(DatagramEvent::ConnectionEvent(_, event)) => {
                            session.as_mut()?.handle_packet(event)
                        }
                        Some(DatagramEvent::NewConnection(incoming)) => {
                            let (handle, connection) = endpoint.accept(incoming, now, out, None).unwrap();
                            *session = Some(QuicSession::new(handle, connection, None).into());
                        }
                        _ => out.clear(),
                    }
                }
                session.as_mut()?.flush(now, endpoint, socket, out);
            }
            Self::WebSocket { poll, session } => {
                let mut events = mio::Events::with_capacity(4);
                poll.poll(&mut events, Some(Duration::ZERO)).unwrap();
                for event in &events {
                    session.socket().note(event);
                }
                session.flush(now);
            }
        }
        self.session().receive(now)
    }

    /// Runs both ends until this one receives something. The other must receive nothing but `also`.
    fn next(&mut self, other: &mut Peer, also: Option<&Received>) -> Received {
        let give_up_at = Instant::now() + PATIENCE;
        loop {
            assert!(Instant::now() < give_up_at, "nothing came");
            match self.step() {
                None | Some(Received::Ping) => {}
                Some(received) => return received,
            }
            if let Some(received) = other.step().filter(|received| *received != Received::Ping) {
                assert_eq!(Some(&received), also);
            }
        }
    }
}

#[allow(deprecated, reason = "ring is the one provider in this build")]
fn quic_pair(request: Option<ConnectRequest>) -> (Peer, Peer) {
    let identity = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
    let chain = vec![identity.cert.der().clone()];
    let mut roots = rustls::RootCertStore::empty();
    roots.add(chain[0].clone()).unwrap();
    let mut tls =
        rustls::ServerConfig::builder().with_no_client_auth().with_single_cert(chain, key.into()).unwrap();
    tls.alpn_protocols = vec![ALPN.to_vec(), WEBTRANSPORT_ALPN.to_vec()];
    let mut server = ServerConfig::with_crypto(Arc::new(QuicServerConfig::try_from(tls).unwrap()));
    server.transport_config(transport_config(End::Gateway).into());
    let mut tls = rustls::ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
    tls.alpn_protocols = vec![if request.is_some() { WEBTRANSPORT_ALPN } else { ALPN }.to_vec()];
    let mut client = ClientConfig::new(Arc::new(QuicClientConfig::try_from(tls).unwrap()));
    client.transport_config(transport_config(End::Client).into());

    let [near, far] = [(); 2].map(|()| std::net::UdpSocket::bind("127.0.0.1:0").unwrap());
    let mut endpoint = Endpoint::new(Arc::default(), None, false, None);
    let (handle, connection) =
        endpoint.connect(Instant::now(), client, far.local_addr().unwrap(), "localhost").unwrap();
    let client = Peer::quic(endpoint, near, Some(QuicSession::new(handle, connection, request)));
    (client, Peer::quic(Endpoint::new(Arc::default(), Some(server.into()), false, None), far, None))
}

fn request(path: &str) -> Option<ConnectRequest> {
    Some(ConnectRequest::new(url::Url::parse(&format!("https://localhost{path}")).unwrap()))
}

/// A client and a gateway, after the client's first frame.
fn open_pair(transport: Transport) -> (Peer, Peer) {
    let (mut client, mut gateway) = match transport {
        Transport::Quic => quic_pair(None),
        Transport::WebTransport => quic_pair(request("/game/play")),
        Transport::WebSocket => {
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            let client =
                Peer::websocket(TcpStream::connect(listener.local_addr().unwrap()).unwrap(), End::Client);
            (client, Peer::websocket(listener.accept().unwrap().0, End::Gateway))
        }
    };
    client.session().send_frame(frame(5));
    let opened = Some(&Received::Opened);
    assert_eq!(gateway.next(&mut client, opened), Received::Opened);
    assert_eq!(gateway.next(&mut client, opened), Received::Frame(frame(5)));
    assert_eq!([client.session().transport(), gateway.session().transport()], [transport; 2]);
    (client, gateway)
}

fn frame(length: usize) -> Bytes {
    (0..length).map(|at| (at % 251 + 1) as u8).collect()
}

#[test]
fn frames_larger_than_any_window_come_whole_and_in_order() {
    for transport in TRANSPORTS {
        let (mut client, mut gateway) = open_pair(transport);
        let lengths = [1 << 20, 1, 70_000];
        for length in lengths {
            gateway.session().send_frame(frame(length));
        }
        assert!(gateway.session().unsent_bytes() > 1 << 20);
        for length in lengths {
            assert!(client.next(&mut gateway, None) == Received::Frame(frame(length)), "{transport:?}");
        }
        gateway.step();
        assert_eq!(gateway.session().unsent_bytes(), 0);
    }
}

#[test]
fn a_datagram_of_the_largest_size_comes_through() {
    for transport in TRANSPORTS {
        let (mut client, mut gateway) = open_pair(transport);
        let largest = frame(gateway.session().link().max_datagram);
        assert!(largest.len() > 1000);
        gateway.session().send_datagram(&largest);
        assert_eq!(client.next(&mut gateway, None), Received::Datagram(largest));
    }
}

#[test]
fn each_end_learns_why_the_other_closed_and_both_finish() {
    for transport in TRANSPORTS {
        for reason in [Close::Left, Close::Replaced] {
            let (client, gateway) = open_pair(transport);
            let (mut closer, mut other) =
                if reason == Close::Left { (client, gateway) } else { (gateway, client) };
            closer.session().close(Instant::now(), reason);
            assert_eq!(other.next(&mut closer, None), Received::Closed(Some(reason)), "{transport:?}");
            let give_up_at = Instant::now() + PATIENCE;
            while !closer.session().is_finished(Instant::now())
                || !other.session().is_finished(Instant::now())
            {
                assert!(closer.step().is_none() && other.step().is_none() && Instant::now() < give_up_at);
                std::thread::sleep(Duration::from_millis(1));
            }
        }
    }
}

#[test]
fn a_frame_that_is_too_long_closes_the_session() {
    for transport in TRANSPORTS {
        let (mut client, mut gateway) = open_pair(transport);
        client.session().send_frame(frame(MAX_CLIENT_FRAME));
        assert_eq!(gateway.next(&mut client, None), Received::Frame(frame(MAX_CLIENT_FRAME)));
        client.session().send_frame(frame(MAX_CLIENT_FRAME + 1));
        assert_eq!(gateway.next(&mut client, None), Received::Closed(Some(Close::Protocol)), "{transport:?}");
        assert_eq!(client.next(&mut gateway, None), Received::Closed(Some(Close::Protocol)), "{transport:?}");
    }
}

#[test]
fn a_request_for_another_path_never_opens() {
    let (mut client, mut gateway) = quic_pair(request("/other"));
    assert_eq!(gateway.next(&mut client, None), Received::Closed(None));
    assert!(matches!(client.next(&mut gateway, None), Received::Closed(_)));
}
