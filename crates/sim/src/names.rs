//! The ways in which a test names a process, so that every verb takes whichever name is at hand.

use crate::{BotId, Cluster, Node};
use worldmesh_model::ZoneId;

/// A name for a process: a [`Node`], a [`BotId`] or a [`ZoneId`], such as an entity's `zone`.
///
/// A verb panics if it is given the id of a zone that the cluster has never had.
pub trait Who: sealed::Locate + Copy {}

impl<T: sealed::Locate + Copy> Who for T {}

pub(crate) mod sealed {
    pub trait Locate {
        fn node(self, cluster: &crate::Cluster) -> crate::Node;

        /// `None` unless it is a zone that has registered.
        fn zone_id(self, cluster: &crate::Cluster) -> Option<super::ZoneId>
        where
            Self: Sized,
        {
            cluster.processes[self.node(cluster).0].zone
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
        let found = cluster.nodes().find(|(_, process)| process.zone == Some(self));
        found.unwrap_or_else(|| panic!("the cluster has never had a zone {self}")).0
    }

    fn zone_id(self, _: &Cluster) -> Option<ZoneId> {
        Some(self)
    }
}
