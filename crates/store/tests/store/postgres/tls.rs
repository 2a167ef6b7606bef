//! Each `sslmode`, against a server with a real certificate and one with none.

use super::*;
use crate::fixture::*;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use worldmesh_test_support::postgres::Stop;

fn authority(name: &str) -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

/// Restarts the server with a certificate for `host`, and with SCRAM, as most servers ask for.
fn secure(server: &Server, authority: &CertifiedIssuer<KeyPair>, host: &str, newest_version: &str) {
    let key = KeyPair::generate().unwrap();
    let certificate = CertificateParams::new([host.into()]).unwrap().signed_by(&key, authority).unwrap();
    server.stop(Stop::Fast);
    server.write_file("data/server.crt", &certificate.pem());
    server.write_file("data/server.key", &key.serialize_pem());
    server.write_file("data/pg_hba.conf", "host all all 127.0.0.1/32 scram-sha-256\n");
    server.configure(&format!("ssl = on\nssl_max_protocol_version = '{newest_version}'"));
    server.start_again();
}

/// Connects with these options, and returns the TLS version that the server sees, or nothing.
fn version(server: &Server, options: &str) -> String {
    let others = "application_name = 'worldmesh'";
    wait_until(|| !any_session(server, &server.url(), others));
    let mut s = Fixture::at(&format!("{}?{options}", server.url()));
    assert_eq!(s.execute(Request::ReadWorld), Ok(Reply::World(None)));
    server.sql(
        &server.url(),
        &format!("SELECT version FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE {others}"),
    )
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn each_mode_checks_what_it_promises() {
    let server = Server::start();
    let ours = authority("ours");
    let root = |name, pem: &str| format!("sslrootcert={}", server.write_file(name, pem).display());
    // Two files that were saved on Windows, and then joined.
    let joined = format!("\u{feff}{}\u{feff}{}", authority("old").pem(), ours.pem()).replace('\n', "\r\n");
    let trusted = root("ours.pem", &joined);
    let untrusted = root("other.pem", &authority("other").pem());
    let refused =
        |options: &str, cause, remedy| assert_refused(&format!("{}?{options}", server.url()), cause, remedy);

    assert_eq!(version(&server, ""), "");
    refused("sslmode=require", "does not support TLS", "turn on ssl");
    refused(&format!("sslmode=verify-full&{trusted}"), "does not support TLS", "turn on ssl");
    refused(&trusted, "does not support TLS", "turn on ssl");
    refused(&format!("sslmode=prefer&{trusted}"), "does not support TLS", "turn on ssl");

    secure(&server, &ours, "127.0.0.1", "TLSv1.3");
    assert_eq!(version(&server, "sslmode=disable"), "");
    for options in
        ["", "sslmode=require", &trusted, &format!("sslmode=verify-full&{trusted}&channel_binding=require")]
    {
        assert_eq!(version(&server, options), "TLSv1.3", "{options}");
    }
    for mode in ["prefer", "require", "verify-ca", "verify-full"] {
        refused(&format!("sslmode={mode}&{untrusted}"), "UnknownIssuer", "check sslrootcert");
    }
    // The cause depends on whether this machine has any authorities.
    refused("sslmode=verify-full", "certificate", "sslrootcert");
    refused("sslrootcert=system", "certificate", "sslrootcert");
    refused(&format!("sslmode=verify-ca&{trusted}.missing"), "cannot be read", "set sslrootcert");
    refused(&format!("sslmode=verify-ca&{}", root("notes", "notes")), "no authority", "set sslrootcert");

    let mut running = Fixture::at(&format!("{}?{trusted}", server.url()));
    secure(&server, &ours, "elsewhere.test", "TLSv1.2");
    assert_says(&running.execute(Request::ReadWorld).unwrap_err(), &["unavailable", "not valid for name"]);
    refused(&trusted, "not valid for name", "the host's name");
    assert_eq!(version(&server, &format!("sslmode=verify-ca&{trusted}")), "TLSv1.2");
    refused(&format!("sslmode=verify-full&{trusted}"), "not valid for name", "the host's name");
}
