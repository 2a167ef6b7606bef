//! A real client that plays Frontier over QUIC.

use crate::cluster::TestWorld;
use crate::network::block_on;
use worldmesh::client::{Client, Connection, Error};
use worldmesh::prelude::*;
use worldmesh_frontier_rules::{Ask, Notice, Purse, Said, Say, declare};

async fn join(gateway: &str) -> (Client, Connection) {
    let mut client = Client::loading(Schema::of(declare), "ada").unwrap();
    let mut connection = Connection::insecure(&[gateway.parse().unwrap()]).await.unwrap();
    while client.avatar().is_none() {
        connection.exchange(&mut client, |_| {}).await.unwrap();
        client.loaded();
    }
    (client, connection)
}

#[test]
fn a_quit_loses_no_last_call_and_a_flood_of_chat_is_kicked_with_the_reason() {
    let site = TestWorld::new();
    let cluster = site.cluster(2);
    block_on(async {
        let (mut client, connection) = join(&cluster.gateway_address()).await;
        for price in 1..=40 {
            client.call(&Ask(price)).unwrap();
        }
        assert!(connection.quit(&mut client).await);

        let (mut client, mut connection) = join(&cluster.gateway_address()).await;
        assert_eq!(client.avatar().unwrap().get::<Purse>().unwrap().asking, 40);
        for _ in 0..20 {
            client.call(&Say(Text::truncated("<b>hello</b>"))).unwrap();
        }
        let error = loop {
            if let Err(error) = connection.exchange(&mut client, |_| {}).await {
                break error;
            }
        };
        assert_eq!(error, Error::Kicked("You are talking too fast.".to_owned()));
        let events: Vec<_> = std::iter::from_fn(|| client.poll_event()).collect();
        assert_eq!(&*events[0].get::<Notice>().unwrap().0, "Welcome to the frontier.");
        assert!(
            events.iter().any(|event| event.get::<Said>().is_some_and(|said| &*said.text == "<b>hello</b>"))
        );
    });
}
