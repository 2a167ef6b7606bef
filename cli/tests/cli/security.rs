//! Nobody gets in who does not belong: not among the servers, and not as a player.

use crate::cluster::{assert_played_cleanly, zones_of};
use crate::network::{block_on, http_status};
use crate::process::{Process, eventually, number, worldmesh};
use crate::secure::{Secure, certificates};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use rustix::process::Signal;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use std::io::{Read, Write};
use std::net::{TcpStream, UdpSocket};
use std::sync::Arc;
use tonic::transport::Endpoint;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;
use worldmesh::client::{Client, Close, Connection, Error, Trust};
use worldmesh::prelude::*;
use worldmesh_frontier_rules::{Name, declare};

/// The name of the avatar that a client gets.
fn log_in(gateway: &str, trust: &Trust, token: Option<&str>) -> Result<String, Error> {
    block_on(async {
        let mut client = Client::new(Schema::of(declare), "ada")?;
        token.map_or(Ok(()), |token| client.set_token(token))?;
        let mut connection = Connection::open(&[gateway.parse().unwrap()], trust).await?;
        while client.avatar().is_none() {
            connection.exchange(&mut client, |_| {}).await?;
        }
        connection.close().await;
        Ok(client.avatar().unwrap().get::<Name>().unwrap().0.to_string())
    })
}

fn trust(secure: &Secure, keys: &str) -> Trust {
    Trust::authority(secure.read(&format!("{keys}/ca.pem")).as_bytes()).unwrap()
}

/// A token as a login service of the game's own would make it, whatever its claims.
fn foreign_token(secure: &Secure, sub: &str, exp: u64) -> String {
    let key = PrivatePkcs8KeyDer::from_pem_file(secure.path("keys/token-key.pem")).unwrap();
    let claims = serde_json::json!({ "sub": sub, "aud": "worldmesh", "exp": exp });
    jsonwebtoken::encode(
        &Header::new(Algorithm::EdDSA),
        &claims,
        &EncodingKey::from_ed_der(key.secret_pkcs8_der()),
    )
    .unwrap()
}

/// TLS by a client that checks the server against `authority`, and has no certificate itself.
fn connect_tls(
    address: &str,
    authority: &str,
) -> std::io::Result<impl Read + Write + std::fmt::Debug + use<>> {
    let mut roots = rustls::RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(authority.as_bytes()).unwrap()).unwrap();
    #[allow(deprecated, reason = "ring is the one provider in this build")]
    let config = rustls::ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
    let client = rustls::ClientConnection::new(Arc::new(config), "localhost".try_into().unwrap()).unwrap();
    Ok(rustls::StreamOwned::new(client, TcpStream::connect(address)?))
}

fn https_get(address: &str, authority: &str, path: &str) -> std::io::Result<String> {
    let mut stream = connect_tls(address, authority)?;
    let mut response = String::new();
    stream.write_all(
        format!("GET {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n").as_bytes(),
    )?;
    stream.read_to_string(&mut response).map(|_| response)
}

#[test]
fn bots_with_tokens_trade_across_zones_and_no_secret_is_printed() {
    let secure = Secure::new(2);
    let site = &secure.site;
    let (gateway, address) = secure.gateway("");
    let token = secure.token("keys", "--account ada");
    let bad = secure.token("other", "--account ada");
    let start = |flags: &str| {
        let line = format!("bots --gateway {address} --ca keys/ca.pem --seconds 600 --json {flags}");
        Process::start(worldmesh(&site.folder, &line).env("RUST_LOG", "debug"))
    };
    let many = start("--count 8 --token-key keys/token-key.pem");
    let one = start(&format!("--count 1 --token {token}"));
    let refused = start(&format!("--count 1 --token {bad}")).wait().exited(1);
    assert!(refused.stderr.contains("a valid token is needed"), "{refused:?}");
    let status = eventually("handoffs and trades", || {
        let status = site.admin("status --json").exited(0).json();
        let is_busy =
            status["clients"] == 9 && number(&status, "handoffs") > 0.0 && site.audited_trades() > 0.0;
        if is_busy { Ok(status) } else { Err(status.to_string()) }
    });
    let many = many.stop(Signal::INT).exited(0);
    let one = one.stop(Signal::INT).exited(0);
    assert_played_cleanly(&many.json(), 8);

    let servers = secure.zones.iter().chain([&secure.orchestrator, &gateway]);
    let logs: String = servers.map(|server| server.process.read("stderr")).collect();
    assert!(!logs.contains("INSECURE"), "{logs}");
    let printed = [logs, status.to_string(), many.stderr, one.stderr, refused.stderr].concat();
    let key_line = |name| secure.read(name).lines().nth(1).unwrap().to_owned();
    for secret in [token, bad, key_line("keys/key.pem"), key_line("keys/token-key.pem")] {
        assert!(!printed.contains(secret.rsplit('.').next().unwrap()), "{secret}");
    }
}

#[test]
fn an_expired_forged_or_misdirected_token_and_a_guest_are_each_refused() {
    let secure = Secure::new(1);
    let (_gateway, address) = secure.gateway("--audience north");
    let trust = trust(&secure, "keys");
    let verdict = |token: Option<&str>| log_in(&address, &trust, token);
    assert_eq!(verdict(Some(&secure.token("keys", "--account bo --audience north"))), Ok("bo".to_owned()));
    for (token, reason) in [
        (Some(secure.expired_token()), Close::Expired),
        (Some(secure.token("other", "--account ada --audience north")), Close::Unauthorised),
        (Some(secure.token("keys", "--account ada --audience south")), Close::Unauthorised),
        (Some("garbage".to_owned()), Close::Unauthorised),
        (None, Close::Unauthorised),
    ] {
        assert_eq!(verdict(token.as_deref()), Err(Error::Closed(reason)), "{token:?}");
    }
    assert_eq!(secure.site.store.sql("SELECT count(*) FROM entity WHERE key LIKE '%ada'"), [0]);
}

#[test]
fn a_guest_cannot_take_the_account_of_a_player_with_a_token() {
    let secure = Secure::new(1);
    let (_gateway, address) = secure.gateway("--allow-guests");
    let trust = trust(&secure, "keys");
    assert_eq!(log_in(&address, &trust, Some(&secure.token("keys", "--account ada"))).unwrap(), "ada");
    assert_eq!(log_in(&address, &trust, None).unwrap(), "~ada");
    assert_eq!(log_in(&address, &trust, Some(&secure.expired_token())), Err(Error::Closed(Close::Expired)));
}

#[test]
fn a_token_for_a_guests_account_or_in_milliseconds_is_refused_and_the_operator_is_told_once() {
    let secure = Secure::new(1);
    // It takes no guests, but another gateway of the same world may.
    let (gateway, address) = secure.gateway("");
    let trust = trust(&secure, "keys");
    let soon_s = jsonwebtoken::get_current_timestamp() + 3600;
    assert_eq!(log_in(&address, &trust, Some(&foreign_token(&secure, "ada", soon_s))).unwrap(), "ada");
    for (sub, exp, cause) in [("~ada", soon_s, "marks guests"), ("ada", soon_s * 1000, "not milliseconds")] {
        let token = foreign_token(&secure, sub, exp);
        for _ in 0..2 {
            assert_eq!(log_in(&address, &trust, Some(&token)), Err(Error::Closed(Close::Unauthorised)));
        }
        eventually("one warning", || {
            let log = gateway.process.read("stderr");
            let warnings = log.lines().filter(|line| line.contains("WARN") && line.contains(cause));
            if warnings.count() == 1 { Ok(()) } else { Err(log) }
        });
    }
    let refused = secure.site.run("token --token-key keys/token-key.pem --account ~ada");
    assert!(refused.stdout.is_empty() && refused.stderr.contains("marks guests"), "{refused:?}");
}

#[test]
fn a_peer_without_the_clusters_certificate_is_refused_by_every_server() {
    let secure = Secure::new(1);
    let site = &secure.site;
    let authority = secure.read("keys/ca.pem");
    let status = site.admin("status --json").exited(0).json();
    for address in [
        site.orchestrators[0].address.to_string(),
        zones_of(&status)[0]["address"].as_str().unwrap().to_owned(),
    ] {
        let error = https_get(&address, &authority, "/healthz").unwrap_err();
        assert!(error.to_string().contains("CertificateRequired"), "{error}");
    }
    // The stranger believes the cluster, so only the cluster's own check stands in its way.
    std::fs::write(secure.path("other/both.pem"), authority + &secure.read("other/ca.pem")).unwrap();
    let stranger = "--cert other/cert.pem --key other/key.pem --ca other/both.pem";
    for (flags, cause) in
        [("--insecure-dev", ""), (stranger, ""), (&certificates("other", "other"), "UnknownIssuer")]
    {
        site.run(&format!("status --orchestrator {} {flags}", site.url())).refused(1, &["no leader", cause]);
    }
    secure.orchestrator.process.announced("a TLS handshake failed; ");
    assert_eq!(http_status(&secure.orchestrator.http, "/readyz"), 200);
}

#[test]
fn a_client_sends_nothing_to_a_gateway_that_it_does_not_trust() {
    let secure = Secure::new(1);
    let (_gateway, address) = secure.gateway("");
    let token = secure.token("keys", "--account ada");
    let error = log_in(&address, &trust(&secure, "other"), Some(&token)).unwrap_err();
    assert!(error.to_string().contains("UnknownIssuer") && !error.is_passing(), "{error}");
    // On Linux, the system's authorities are those in this file.
    let bots = |authority: &str, seconds: u32| {
        let line = format!("bots --gateway {address} --count 1 --seconds {seconds} --token {token}");
        Process::start(
            worldmesh(&secure.site.folder, &line).env("SSL_CERT_FILE", authority).env_remove("SSL_CERT_DIR"),
        )
    };
    assert!(bots("other/ca.pem", 2).wait().exited(1).stderr.contains("1 of 1 bots could not join"));
    if cfg!(target_os = "linux") {
        let _playing = bots("keys/ca.pem", 600);
        eventually("a login", || {
            (secure.site.store.row_counts().avatars == 1).then_some(()).ok_or(String::new())
        });
    }
}

#[test]
fn a_public_certificate_turns_on_https_and_follows_its_files() {
    let secure = Secure::new(1);
    let (_gateway, address) =
        secure.gateway("--allow-guests --public-cert other/cert.pem --public-key other/key.pem");
    let response = https_get(&address, &secure.read("other/ca.pem"), "/certificate").unwrap();
    assert!(response.ends_with(r#"{"sha256":[]}"#), "{response}");
    assert!(log_in(&address, &trust(&secure, "other"), None).is_ok());

    std::fs::remove_dir_all(secure.path("other")).unwrap();
    secure.site.run("keys other").exited(0);
    eventually("the new one", || {
        https_get(&address, &secure.read("other/ca.pem"), "/").map_err(|error| error.to_string())
    });
    assert!(log_in(&address, &trust(&secure, "other"), None).is_ok());
}

#[test]
fn a_websocket_plays_over_tls() {
    use tokio_tungstenite::tungstenite::{self, Message};
    let secure = Secure::new(1);
    let (_gateway, address) =
        secure.gateway("--allow-guests --public-cert other/cert.pem --public-key other/key.pem");
    let stream = connect_tls(&address, &secure.read("other/ca.pem")).unwrap();
    let (mut socket, _) = tungstenite::client("wss://localhost/play", stream).unwrap();
    let mut client = Client::new(Schema::of(declare), "ada").unwrap();
    while client.traffic().ticks < 30 {
        while let Some(frame) = client.poll_frame() {
            socket.send(Message::Binary(frame)).unwrap();
        }
        if let Some(datagram) = client.poll_datagram() {
            socket.send(Message::binary([&[0], &datagram[..]].concat())).unwrap();
        }
        match socket.read().unwrap() {
            Message::Binary(message) if message[0] == 0 => {
                client.handle_datagram(&message[1..], |_| {}).unwrap()
            }
            Message::Binary(frame) => client.handle_frame(&frame, |_| {}).unwrap(),
            other => assert!(other.is_ping(), "{other:?}"),
        }
    }
    assert_eq!(client.avatar().unwrap().get::<Name>().unwrap().0.to_string(), "~ada");
}

#[test]
fn the_authority_is_replaced_with_no_restart_and_a_bad_file_changes_nothing() {
    let secure = Secure::new(1);
    let status = |keys: &str| {
        let ended = secure.site.run(&format!(
            "status --orchestrator {} {}",
            secure.site.url(),
            certificates(keys, keys)
        ));
        if ended.code == Some(0) { Ok(()) } else { Err(ended.stderr) }
    };
    let copy = |from: &str, to: &str, name: &str| {
        std::fs::create_dir_all(secure.path(to)).unwrap();
        std::fs::write(secure.path(to).join(name), secure.read(&format!("{from}/{name}"))).unwrap();
    };
    let files = ["cert.pem", "key.pem", "ca.pem"];
    for name in files.iter() {
        copy("keys", "old", name);
    }

    copy("other", "keys", "cert.pem");
    eventually("a warning", || {
        status("old").unwrap();
        let log = secure.orchestrator.process.read("stderr");
        log.contains("--key keys/key.pem is not the key of --cert keys/cert.pem").then_some(()).ok_or(log)
    });
    for name in files.iter() {
        copy("other", "keys", name);
    }
    eventually("the new authority", || status("other"));
    assert!(status("old").is_err());
    // A newcomer links up with the zone that began under the old one.
    let (_gateway, address) = secure.gateway("--allow-guests");
    assert!(log_in(&address, &trust(&secure, "other"), None).is_ok());
}

#[test]
fn a_token_key_is_rotated_and_then_withdrawn_with_no_restart() {
    let secure = Secure::new(1);
    let (_gateway, address) = secure.gateway("");
    let trust = trust(&secure, "keys");
    let old = secure.token("keys", "--account ada");
    secure.site.run("keys keys --rotate-token-key").exited(0);
    let new = secure.token("keys", "--account bo");
    eventually("the new key", || log_in(&address, &trust, Some(&new)).map_err(|error| error.to_string()));
    assert!(log_in(&address, &trust, Some(&old)).is_ok());

    std::fs::remove_file(secure.path("keys/token-public.pem")).unwrap();
    secure.site.run("keys keys").exited(0);
    let refusal =
        eventually("the old key to go", || log_in(&address, &trust, Some(&old)).err().ok_or(String::new()));
    assert_eq!(refusal, Error::Closed(Close::Unauthorised));
    assert!(log_in(&address, &trust, Some(&new)).is_ok());
}

#[test]
fn one_address_holds_only_so_many_connections_of_any_transport() {
    let secure = Secure::new(1);
    let (gateway, address) = secure.gateway("--allow-guests --connections-per-address 12");
    let line = format!("bots --gateway {address} --ca keys/ca.pem --count 16 --seconds 600 --json");
    let bots = Process::start(&mut worldmesh(&secure.site.folder, &line));
    // An avatar is stored before its bot has seen it, and an input only after.
    eventually("twelve players", || {
        let has_input =
            |item: &_| matches!(item, worldmesh_store::DumpItem::Row(it, _) if it.row.last_input > 0);
        let playing = secure.site.store.dump().into_iter().filter(has_input).count();
        (playing >= 12).then_some(()).ok_or(playing.to_string())
    });
    let mut stream = TcpStream::connect(&address).unwrap();
    let mut response = String::new();
    _ = stream.write_all(b"GET / HTTP/1.0\r\n\r\n").and_then(|()| stream.read_to_string(&mut response));
    assert_eq!(response, "");
    assert_eq!(bots.stop(Signal::INT).exited(1).json()["connected"], 12);
    eventually("room again", || {
        log_in(&address, &trust(&secure, "keys"), None).map_err(|error| error.to_string())
    });
    assert!(gateway.counted("refusals", "address_quota") >= 5.0);
    let log = gateway.process.stop(Signal::TERM).exited(0).stderr;
    assert!(log.contains("one address may hold 12") && log.contains("--connections-per-address"), "{log}");
}

#[test]
#[cfg(target_os = "linux")]
fn a_gateway_that_runs_out_of_files_names_the_limit_and_recovers() {
    let secure = Secure::new(1);
    let (gateway, address) = secure.gateway("--allow-guests --threads 2");
    gateway.process.limit_open_files(64);
    let crowd = Vec::from_iter((0..80).map(|_| TcpStream::connect(&address).unwrap()));
    assert!(gateway.process.announced("this process may have ").starts_with("64"));
    assert!(log_in(&address, &trust(&secure, "keys"), None).is_ok(), "QUIC needs no file");
    drop(crowd);
    assert_eq!(http_status(&address, "/certificate"), 200);
    assert!(gateway.counted("refusals", "open_files") > 0.0);
}

#[test]
fn first_packets_that_prove_nothing_cost_their_address_nothing() {
    let secure = Secure::new(1);
    let (_gateway, address) = secure.gateway("--allow-guests --connections-per-address 2");
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    for number in 0..50 {
        // An Initial of QUIC version 1, with an 8-byte id, no token, and 1,182 bytes that do not decrypt.
        let head = [&[0xc0, 0, 0, 0, 1, 8][..], &[number; 8], &[0, 0, 0x44, 0x9e]].concat();
        socket.send_to(&[head, vec![7; 1182]].concat(), &address).unwrap();
    }
    // The login goes through the same queue, so it comes after all of those.
    assert!(log_in(&address, &trust(&secure, "keys"), None).is_ok());
    assert_eq!(http_status(&address, "/certificate"), 200);
}

#[test]
fn a_stranger_cannot_make_a_gateway_hold_a_large_request() {
    let secure = Secure::new(1);
    let (_gateway, address) = secure.gateway("");
    let refusal = block_on(async {
        let channel = Endpoint::from_shared(format!("http://{address}")).unwrap().connect().await.unwrap();
        HealthClient::new(channel).check(HealthCheckRequest { service: "x".repeat(5000) }).await.unwrap_err()
    });
    assert_eq!(refusal.code(), tonic::Code::OutOfRange, "{refusal}");
}
