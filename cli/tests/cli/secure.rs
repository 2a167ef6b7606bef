//! A cluster with mutual TLS and tokens, from keys in `keys/`. Those in `other/` are a stranger's.

use crate::cluster::{Server, TestWorld};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};
use worldmesh_net::TokenSigner;

pub fn certificates(own: &str, authority: &str) -> String {
    format!("--cert {own}/cert.pem --key {own}/key.pem --ca {authority}/ca.pem")
}

pub struct Secure {
    pub orchestrator: Server,
    pub zones: Vec<Server>,
    pub site: TestWorld,
}

impl Secure {
    /// With no gateway yet.
    pub fn new(zones: usize) -> Self {
        let mut site = TestWorld::new();
        for line in ["keys keys", "keys other"] {
            site.run(line).exited(0);
        }
        site.security = certificates("keys", "keys");
        let orchestrator = site.orchestrator();
        let zones = (0..zones).map(|_| site.zone()).collect::<Vec<_>>();
        for server in zones.iter() {
            server.wait_until_ready();
        }
        Self { orchestrator, zones, site }
    }

    /// A gateway that is ready, and its address.
    pub fn gateway(&self, flags: &str) -> (Server, String) {
        let gateway = self.site.gateway_at(&format!("127.0.0.1:0 --token-key keys/token-public.pem {flags}"));
        gateway.wait_until_ready();
        let address = gateway.process.announced("the gateway is at ");
        (gateway, address)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.site.folder.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// What `token` prints, with the key in the folder `keys`.
    pub fn token(&self, keys: &str, flags: &str) -> String {
        self.site
            .run(&format!("token --token-key {keys}/token-key.pem {flags}"))
            .exited(0)
            .stdout
            .trim()
            .to_owned()
    }

    pub fn expired_token(&self) -> String {
        let signer = TokenSigner::load(&self.path("keys/token-key.pem")).unwrap();
        signer.sign("ada", "worldmesh", SystemTime::now() - Duration::from_secs(2)).unwrap()
    }
}
