//! What operators and outside programs use to reach a worldmesh cluster: the console, which is a web page, and the
//! outside API, which is a gRPC service.
//!
//! Both are served in an orchestrator's process, and [`serve`] runs the three together. The console knows the
//! orchestrator only by its observations and its handle. The outside API needs only the store.

mod bearer;
mod console;
mod outside;
mod row_decoder;
mod server;

pub use bearer::BearerToken;
pub use console::{ConsoleOptions, DevOperation, DevRequest};
pub use outside::OutsideApi;
pub use row_decoder::RowDecoder;
pub use server::{OrchestratorServer, serve};
