//! The ways in which a test names a process, so that every method takes whichever name is at hand.

use super::Cluster;
use crate::node::{BotId, Node};
use worldmesh_model::ZoneId;

/// A name for a process: a [`Node`], a [`BotId`] or a [`ZoneId`], such as an entity's `zone`.
///
/// A method panics if it is given the id of a zone that the cluster has never had.
pub trait Who: sealed::Locate + Copy {}

impl<T: sealed::Locate + Copy> Who for T {}

mod sealed {
    use super::{Cluster, Node, ZoneId};

    pub trait Locate {
        fn node(self, cluster: &Cluster) -> Node;

        /// `None` unless it is a zone that has registered.
        fn zone_id(self, cluster: &Cluster) -> Option<ZoneId>
        where
            Self: Sized,
        {
            cluster.zone_id(self.node(cluster))
        }
    }
}

impl sealed::Locate for Node {
    fn node(self, _: &Cluster) -> Node {
        self
    }
}

impl sealed::Locate for BotId {
    fn node(self, _: &Cluster) -> Node {
        self.0
    }
}

impl sealed::Locate for ZoneId {
    #[track_caller]
    fn node(self, cluster: &Cluster) -> Node {
        let found = cluster.processes.zone_ids().find(|(_, id)| *id == self);
        found.unwrap_or_else(|| panic!("the cluster has never had a zone {self}")).0
    }

    fn zone_id(self, _: &Cluster) -> Option<ZoneId> {
        Some(self)
    }
}
