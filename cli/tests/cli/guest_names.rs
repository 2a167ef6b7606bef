//! A guest's name is one account in whichever Unicode form it is typed. A token's is exactly its subject.

use crate::api_client::{ApiClient, account, grant};
use crate::cluster::TestWorld;
use crate::network::block_on;
use crate::secure::Secure;
use crate::wire::{Transport, Wire};
use worldmesh::client::{Client, Close, Connection, Error, Trust};
use worldmesh::prelude::*;
use worldmesh_frontier_rules::declare;
use worldmesh_replication::wire::{Frame, Hello};

const COMPOSED: &str = "Vi\u{1ec7}t";
const DECOMPOSED: &str = "Vie\u{323}\u{302}t";
/// As some Vietnamese keyboards type it.
const MIXED: &str = "Vi\u{ea}\u{323}t";

/// The id of the avatar that a client gets.
fn log_in(gateway: &str, name: &str, token: Option<&str>) -> Result<u64, Error> {
    block_on(async {
        let mut client = Client::new(Schema::of(declare), name)?;
        token.map_or(Ok(()), |token| client.set_token(token))?;
        let mut connection = Connection::open(&[gateway.parse().unwrap()], &Trust::anyone()).await?;
        while client.avatar().is_none() {
            connection.exchange(&mut client, |_| {}).await?;
        }
        connection.close().await;
        Ok(client.avatar().unwrap().id().to_bits())
    })
}

/// Makes an avatar whose account is exactly `name`, as a release that did not normalise names would have.
fn stored_avatar(site: &TestWorld, gateway: &str, name: &str) -> u64 {
    let avatar = log_in(gateway, "unnamed", None).unwrap();
    site.store.sql(&format!("UPDATE entity SET key = 'account:{name}' WHERE key = 'account:unnamed'"));
    avatar
}

#[test]
fn a_guest_has_one_avatar_in_every_form_and_tokens_are_not_normalised() {
    let secure = Secure::new(1);
    let (_gateway, address) = secure.gateway("--allow-guests");
    let avatar = log_in(&address, DECOMPOSED, None).unwrap();
    for name in [COMPOSED, MIXED] {
        assert_eq!(log_in(&address, name, None), Ok(avatar));
    }
    let store = secure.site.store.location();
    let shown = secure.site.run(&format!("inspect ~{MIXED} --json --store {store}")).exited(0).json();
    assert_eq!(shown["account"], format!("~{COMPOSED}"));

    let with_token = |name| log_in(&address, "", Some(&secure.token("keys", &format!("--account {name}"))));
    assert_ne!(with_token(DECOMPOSED).unwrap(), with_token(COMPOSED).unwrap());

    // The limit is on the normalised name: 189 bytes become 126, and 66 become 132.
    assert!(log_in(&address, &"e\u{301}".repeat(63), None).is_ok());
    assert_eq!(log_in(&address, &"\u{958}".repeat(22), None), Err(Error::Closed(Close::Account)));
}

#[test]
fn guests_who_were_stored_in_other_forms_keep_their_avatars() {
    let site = TestWorld::new();
    let cluster = site.cluster(1);
    let gateway = cluster.gateway_address();
    let decomposed = stored_avatar(&site, &gateway, DECOMPOSED);
    for name in [COMPOSED, DECOMPOSED, MIXED] {
        assert_eq!(log_in(&gateway, name, None), Ok(decomposed));
    }

    let composed = stored_avatar(&site, &gateway, COMPOSED);
    let mixed = stored_avatar(&site, &gateway, MIXED);
    for (name, avatar) in [(COMPOSED, composed), (DECOMPOSED, decomposed), (MIXED, mixed)] {
        assert_eq!(log_in(&gateway, name, None), Ok(avatar));
    }
}

#[test]
fn the_outside_api_finds_a_guest_in_any_form_and_a_token_holder_only_exactly() {
    let site = TestWorld::new();
    let (_orchestrator, api) = site.orchestrator_with_api(0, "");
    let _zone = site.zone();
    let gateway = site.gateway();
    gateway.wait_until_ready();
    let address = gateway.process.announced("the gateway is at ");
    let api = ApiClient::plain(&api);
    let guest = stored_avatar(&site, &address, &format!("~{COMPOSED}"));
    let typed = format!("~{DECOMPOSED}");
    assert_eq!(api.read(account(&typed)).unwrap().id, guest);
    assert_eq!(api.send(grant(account(&typed), 1)).unwrap().receiver, guest);

    stored_avatar(&site, &address, COMPOSED);
    assert_eq!(api.send(grant(account(DECOMPOSED), 2)).unwrap_err().code(), tonic::Code::NotFound);
}

#[test]
fn a_client_cannot_choose_its_spellings() {
    let secure = Secure::new(1);
    let (_gateway, address) = secure.gateway("--allow-guests");
    let ada = log_in(&address, "", Some(&secure.token("keys", "--account ada"))).unwrap();
    for token in [None, Some(secure.token("keys", "--account bo"))] {
        let mut client = Client::new(Schema::of(declare), "bo").unwrap();
        if let Some(token) = token {
            client.set_token(&token).unwrap();
        }
        let Ok(Frame::Hello(hello)) = Frame::decode(&client.poll_frame().unwrap()) else {
            panic!("no hello")
        };
        block_on(async {
            let mut wire = Wire::open(&address, Transport::Quic).await.unwrap();
            wire.send_frame(Frame::Hello(Hello { spellings: vec!["ada".to_owned()], ..hello }).encode())
                .await;
            while client.avatar().is_none() {
                wire.exchange(&mut client).await.unwrap();
            }
        });
        assert_ne!(client.avatar().unwrap().id().to_bits(), ada);
    }
}
