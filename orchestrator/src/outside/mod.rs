//! The outside API: how shops and tools send to the world, read it and follow it.
//!
//! It needs only the store, and shares no thread, queue or connection with the state machine. So it cannot delay a
//! survey, and a standby serves it as the leader does.
//!
//! | Module | Job |
//! |---|---|
//! | `order` | A request to an order for the store, with no I/O |
//! | `cursor` | A follower's place, and whether the journal still agrees with it, with no I/O |
//! | `desk` | One connection to the store, and the calls' work on it |
//! | `grpc` | Admission, bounds and streams |

mod cursor;
mod desk;
mod grpc;
mod order;
#[cfg(test)]
mod tests;

pub(crate) use grpc::serve;

use crate::BearerToken;
use tokio::net::TcpListener;
use worldmesh_net::TlsIdentity;
use worldmesh_store::Store;

/// Where the outside API is, and who may use it.
pub struct OutsideApi {
    /// Its socket.
    pub listener: TcpListener,
    /// With one it speaks TLS alone, and asks for no certificate.
    pub identity: Option<TlsIdentity>,
    /// Without one, anyone but a web page may call.
    pub token: Option<BearerToken>,
    /// Two connections of its own: one for calls, and one for followers.
    pub stores: [Box<dyn Store>; 2],
}
