//! What the zones of a simulated Frontier ask of their store.

use std::collections::BTreeMap;
use std::time::Duration;
use worldmesh::extension::LoadedGame;
use worldmesh_model::EntityId;
use worldmesh_sim::measure::{Measure, StoreExchange};
use worldmesh_sim::{Cluster, Options};
use worldmesh_store::{Reply, Request, Row};

/// Two, so that some mail and some entities cross a border.
pub(super) const ZONES: u32 = 2;

pub(super) struct Recording {
    /// The rows that the world began with, whose serials count from 1.
    pub generated: Vec<Row>,
    /// The commits, peeks and logins, in order.
    pub exchanges: Vec<StoreExchange>,
    /// The key of each keyed entity that a zone has claimed.
    pub keys: BTreeMap<EntityId, String>,
}

impl Recording {
    /// Has `players` bots play for `length`. After each second, `go_on` is told how far it has come. `None` if that
    /// has said to stop.
    pub fn make(
        game: &LoadedGame,
        players: u32,
        length: Duration,
        mut go_on: impl FnMut(Duration) -> bool,
    ) -> Option<Self> {
        let mut cluster = Cluster::new(game.rules.clone(), Options { check: false, ..Options::default() });
        cluster.record_store_exchanges();
        cluster.add_zones(ZONES as usize);
        for number in 0..players {
            cluster.add_bot(&format!("bot-{number}"), (game.behaviour)(number));
        }
        while cluster.now() < length {
            cluster.run_for(Duration::from_secs(1).min(length - cluster.now()));
            if !go_on(cluster.now()) {
                return None;
            }
        }

        let mut recording = Self { generated: Vec::new(), exchanges: Vec::new(), keys: BTreeMap::new() };
        for exchange in cluster.take_store_exchanges() {
            if let Reply::Committed(reply) = &exchange.reply {
                let keyed =
                    reply.claimed.iter().filter_map(|stored| Some((stored.row.id, stored.key.clone()?)));
                recording.keys.extend(keyed);
            }
            match exchange.request {
                Request::CreateWorld(_, rows) if recording.generated.is_empty() => recording.generated = rows,
                Request::Commit(_) | Request::Peek(_) | Request::Login(_) => {
                    recording.exchanges.push(exchange)
                }
                _ => {}
            }
        }
        Some(recording)
    }
}
