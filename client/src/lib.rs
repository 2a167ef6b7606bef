//! The Rust client for worldmesh.
//!
//! [`Client`] is the protocol as a state machine with no I/O, and [`Connection`] carries it over QUIC.
//!
//! ```no_run
//! use worldmesh_client::{Change, Client, Connection};
//! # use worldmesh_model::prelude::*;
//! # #[derive(Input, Clone, Copy)] #[net(id = 1)] struct Jump;
//! # fn declare(schema: &mut impl Declare) { schema.input::<Jump>() }
//!
//! # async fn play() -> Result<(), Box<dyn std::error::Error>> {
//! let mut client = Client::new(Schema::of(declare), "ada")?;
//! let mut connection = Connection::insecure(&["127.0.0.1:7777".parse()?]).await?;
//! loop {
//!     let exchanged = connection.exchange(&mut client, |change| {
//!         if let Change::Entered(entity) = change {
//!             println!("{} is at {}", entity.id(), entity.position());
//!         }
//!     }).await;
//!     match exchanged {
//!         Err(error) if error.is_passing() => connection.resume(&mut client).await?,
//!         exchanged => exchanged?,
//!     }
//!     if client.avatar().is_some() && client.unapplied_inputs() == 0 {
//!         client.send_input(&Jump)?;
//!     }
//! }
//! # }
//! ```

mod behaviour;
mod client;
mod connection;
mod error;
mod events;
mod pace;
mod tls;

pub use behaviour::Behaviour;
pub use client::{Client, Traffic};
pub use connection::{Connection, SILENCE, local_address_for, resolve};
pub use error::{Error, InputError};
pub use events::Heard;
pub use worldmesh_replication::snapshot::{Change, Seen};
pub use worldmesh_replication::wire::Close;
