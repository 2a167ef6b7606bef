//! A client that logs in to Frontier and stands still, to tell whether a world is the one that it saw before.

use crate::network::block_on;
use worldmesh::client::{Client, Connection};
use worldmesh::prelude::*;
use worldmesh_frontier_rules::{Site, declare};

/// The visitor's avatar and some structures around it. Where they stand is drawn anew for each world.
#[derive(Debug)]
pub struct Landmarks {
    avatar: (EntityId, DVec3),
    structures: Vec<(EntityId, DVec3)>,
}

impl Landmarks {
    pub fn seen_from(gateway: &str) -> Self {
        visit(gateway, |view| !view.structures.is_empty())
    }

    #[track_caller]
    pub fn assert_still_seen_from(&self, gateway: &str) {
        let has_all =
            |view: &Self| self.structures.iter().all(|structure| view.structures.contains(structure));
        // A view fills over some ticks, but another avatar shows at once that this is another world.
        let now = visit(gateway, |view| view.avatar != self.avatar || has_all(view));
        assert_eq!(now.avatar, self.avatar);
    }
}

#[track_caller]
fn visit(gateway: &str, is_enough: impl Fn(&Landmarks) -> bool) -> Landmarks {
    block_on(async {
        let mut client = Client::new(Schema::of(declare), "visitor").unwrap();
        let mut connection = Connection::insecure(&[gateway.parse().unwrap()]).await.unwrap();
        loop {
            connection.exchange(&mut client, |_| {}).await.unwrap();
            let Some(avatar) = client.avatar() else { continue };
            let structures = client.entities().filter(|seen| seen.get::<Site>().is_some());
            let view = Landmarks {
                avatar: (avatar.id(), avatar.position()),
                structures: structures.map(|seen| (seen.id(), seen.position())).collect(),
            };
            if is_enough(&view) {
                connection.close().await;
                return view;
            }
        }
    })
}
