//! Makes a cluster's certificates and secrets, in one folder.
//!
//! What is there is kept, so it can run at every start. Each file appears whole or not at all, and what depends on a
//! new file is made again, so a run that was cut short is finished by the next.

use crate::reloading::KeyFile;
use crate::tokens::MAX_KEYS;
use anyhow::{Context, ensure};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer,
    KeyPair, KeyUsagePurpose,
};
use rustls::pki_types::PrivatePkcs8KeyDer;
use std::io::Write;
use std::path::Path;
use std::time::{Duration, SystemTime};
use worldmesh_text::read_secret;

const CA: &str = "ca.pem";
const CA_KEY: &str = "ca-key.pem";
const CERT: &str = "cert.pem";
const KEY: &str = "key.pem";
pub(crate) const TOKEN_KEY: &str = "token-key.pem";
pub(crate) const TOKEN_PUBLIC: &str = "token-public.pem";
const ADMIN_TOKEN: &str = "admin-token";
const API_TOKEN: &str = "api-token";
const STORE_PASSWORD: &str = "store-password";
/// Every file's name, and what it is for.
pub const FILES: [(&str, &str); 9] = [
    (CA, "--ca: the cluster's authority"),
    (CA_KEY, "signs certificates; no server needs it"),
    (CERT, "--cert: what servers and operators show"),
    (KEY, "--key"),
    (TOKEN_KEY, "--token-key of `token` and `bots`: signs tokens; no server needs it"),
    (TOKEN_PUBLIC, "--token-key of gateways: checks tokens"),
    (ADMIN_TOKEN, "--admin-token-file: opens the console"),
    (API_TOKEN, "--api-token-file: opens the outside API"),
    (STORE_PASSWORD, "a password for the database"),
];

const DAY: Duration = Duration::from_secs(24 * 3600);
const AUTHORITY_DAYS: u32 = 20 * 365;
const CERTIFICATE_DAYS: u32 = 5 * 365;
/// What comes before the seed of an Ed25519 key in PKCS #8 version 1. ring writes version 2, which OpenSSL refuses.
const PRIVATE_PREFIX: [u8; 16] =
    [0x30, 0x2e, 0x02, 0x01, 0x00, 0x30, 0x05, 0x06, 0x03, 0x2b, 0x65, 0x70, 0x04, 0x22, 0x04, 0x20];

/// Which files to replace, though they exist.
#[derive(Clone, Copy, Debug, Default)]
pub struct Renewal {
    /// The certificate, with the same key and authority.
    pub certificate: bool,
    /// The key that signs tokens. The old public keys are kept, so tokens that they signed still work.
    pub token_key: bool,
}

struct Folder<'a> {
    path: &'a Path,
    made: Vec<&'static str>,
}

impl Folder<'_> {
    fn has(&self, name: &str) -> bool {
        self.path.join(name).exists()
    }

    fn read(&self, name: &str) -> anyhow::Result<String> {
        read_secret("the file", &self.path.join(name))
    }

    fn write(&mut self, name: &'static str, text: &str) -> anyhow::Result<()> {
        let write = || {
            // Only its owner can read it.
            let mut file = tempfile::NamedTempFile::new_in(self.path)?;
            file.write_all(text.as_bytes())?;
            #[cfg(unix)]
            if [CA, CERT, TOKEN_PUBLIC].contains(&name) {
                file.as_file().set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644))?;
            }
            file.as_file().sync_all()?;
            file.persist(self.path.join(name)).map_err(std::io::Error::from)
        };
        write().with_context(|| format!("cannot write {}", self.path.join(name).display()))?;
        self.made.push(name);
        Ok(())
    }

    fn key(&self, name: &str) -> anyhow::Result<KeyPair> {
        let key = KeyPair::from_pem(&self.read(name)?).ok();
        key.with_context(|| format!("{} holds no private key; restore it", self.path.join(name).display()))
    }

    /// `certificate` is of no use with a new key, so it goes first.
    fn key_or_new(&mut self, name: &'static str, certificate: &str) -> anyhow::Result<KeyPair> {
        if !self.has(name) {
            _ = std::fs::remove_file(self.path.join(certificate));
            self.write(name, &KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?.serialize_pem())?;
        }
        self.key(name)
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn random<const N: usize>() -> anyhow::Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|error| anyhow::anyhow!("cannot get random numbers: {error}"))?;
    Ok(bytes)
}

fn parameters(subject: String, names: Vec<String>, days: u32) -> anyhow::Result<CertificateParams> {
    let mut parameters = CertificateParams::new(names).context("--name takes a host's name or address")?;
    parameters.distinguished_name = DistinguishedName::new();
    parameters.distinguished_name.push(DnType::CommonName, subject);
    // Other machines' clocks may be behind.
    parameters.not_before = (SystemTime::now() - DAY).into();
    parameters.not_after = (SystemTime::now() + days * DAY).into();
    Ok(parameters)
}

fn authority(key: &KeyPair) -> anyhow::Result<CertificateParams> {
    let subject = format!("worldmesh authority {}", hex(&key.public_key_raw()[1..5]));
    let mut parameters = parameters(subject, Vec::new(), AUTHORITY_DAYS)?;
    parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    Ok(parameters)
}

fn make_certificates(folder: &mut Folder<'_>, names: &[String], renew: bool) -> anyhow::Result<()> {
    let names = ["localhost", "127.0.0.1", "::1"].map(String::from).into_iter().chain(names.iter().cloned());
    let mut server = parameters("worldmesh server".to_owned(), names.collect(), CERTIFICATE_DAYS)?;
    if [CA, CERT, KEY].iter().all(|name| folder.has(name)) && !renew {
        return Ok(());
    }
    ensure!(
        folder.has(CA_KEY) || !folder.has(CA),
        "a certificate cannot be signed without {CA_KEY}; put it back, or remove {CA} and {CERT} to start a new authority"
    );
    ensure!(
        folder.has(CA) || !folder.has(CERT),
        "there is a {CERT} but no {CA}; add its authority's, or remove it"
    );
    let ca_key = folder.key_or_new(CA_KEY, CERT)?;
    if !folder.has(CA) {
        folder.write(CA, &authority(&ca_key)?.self_signed(&ca_key)?.pem())?;
    }
    server.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    server.extended_key_usages =
        vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
    server.use_authority_key_identifier_extension = true;
    let key = folder.key_or_new(KEY, CERT)?;
    let cert = server.signed_by(&key, &Issuer::new(authority(&ca_key)?, ca_key))?.pem();
    let file = |name: &str, text| KeyFile { name: name.to_owned(), text };
    crate::tls::check(
        &file(CERT, cert.clone()),
        &file(KEY, key.serialize_pem()),
        &file(CA, folder.read(CA)?),
    )
    .with_context(|| {
        format!("{CA} was not made by `keys`, or is out of date; have your own authority sign {CERT}")
    })?;
    folder.write(CERT, &cert)
}

fn make_token_keys(folder: &mut Folder<'_>, rotate: bool) -> anyhow::Result<()> {
    let public_keys =
        if folder.has(TOKEN_PUBLIC) { folder.read(TOKEN_PUBLIC)? + "\n" } else { String::new() };
    ensure!(
        !rotate || public_keys.matches("-----BEGIN").count() < MAX_KEYS,
        "{TOKEN_PUBLIC} has {MAX_KEYS} keys, which is all that a gateway takes; remove the last, oldest ones first"
    );
    // With public keys alone, the private one is with the login service.
    if rotate || !folder.has(TOKEN_KEY) && !folder.has(TOKEN_PUBLIC) {
        let der = PrivatePkcs8KeyDer::from([&PRIVATE_PREFIX[..], &random::<32>()?].concat());
        folder.write(
            TOKEN_KEY,
            &KeyPair::from_pkcs8_der_and_sign_algo(&der, &rcgen::PKCS_ED25519)?.serialize_pem(),
        )?;
    }
    if folder.has(TOKEN_KEY) {
        let newest = folder.key(TOKEN_KEY)?.public_key_pem();
        if newest.lines().nth(1).is_none_or(|key| !public_keys.contains(key)) {
            folder.write(TOKEN_PUBLIC, &(newest + &public_keys))?;
        }
    }
    Ok(())
}

/// Makes the [`FILES`] that `path` lacks, and names them. A new certificate is for this machine's loopback and `names`.
pub fn make(path: &Path, names: &[String], renewal: Renewal) -> anyhow::Result<Vec<&'static str>> {
    std::fs::create_dir_all(path).with_context(|| format!("cannot make the folder {}", path.display()))?;
    let mut folder = Folder { path, made: Vec::new() };
    make_certificates(&mut folder, names, renewal.certificate)?;
    make_token_keys(&mut folder, renewal.token_key)?;
    for name in [ADMIN_TOKEN, API_TOKEN, STORE_PASSWORD] {
        if !folder.has(name) {
            folder.write(name, &hex(&random::<24>()?))?;
        }
    }
    Ok(folder.made)
}
