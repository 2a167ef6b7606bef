//! What each role cannot do does not compile. Each case follows a twin that does, so it fails for its one difference.
//!
//! Game code cannot write to another entity, whether that is owned or mirrored.
//! ```
//! # use worldmesh::{client::*, prelude::*};
//! # #[derive(Component, Clone, Copy, Default)] #[net(id = 1)] struct Health(u16);
//! fn f(other: Other) { _ = other.get::<Health>().unwrap().0 == 0 }
//! ```
//! ```compile_fail,E0594
//! # use worldmesh::{client::*, prelude::*};
//! # #[derive(Component, Clone, Copy, Default)] #[net(id = 1)] struct Health(u16);
//! fn f(other: Other) { _ = other.get::<Health>().unwrap().0 = 0 }
//! ```
//!
//! Nor to a component that it asked only to read.
//! ```
//! # use worldmesh::{client::*, prelude::*};
//! # #[derive(Component, Clone, Copy, Default)] #[net(id = 1)] struct Health(u16);
//! fn f(game: &mut Game) { game.system::<&mut Health>(Phase::Act, |_, mut it| it.0 = 0) }
//! ```
//! ```compile_fail,E0594
//! # use worldmesh::{client::*, prelude::*};
//! # #[derive(Component, Clone, Copy, Default)] #[net(id = 1)] struct Health(u16);
//! fn f(game: &mut Game) { game.system::<&Health>(Phase::Act, |_, mut it| it.0 = 0) }
//! ```
//!
//! A client cannot write to an entity in its view.
//! ```
//! # use worldmesh::{client::*, prelude::*};
//! # #[derive(Component, Clone, Copy, Default)] #[net(id = 1)] struct Health(u16);
//! fn f(seen: Seen) { _ = seen.get::<Health>().unwrap().0 == 0 }
//! ```
//! ```compile_fail,E0594
//! # use worldmesh::{client::*, prelude::*};
//! # #[derive(Component, Clone, Copy, Default)] #[net(id = 1)] struct Health(u16);
//! fn f(seen: Seen) { _ = seen.get::<Health>().unwrap().0 = 0 }
//! ```
//!
//! Nor in its scene.
//! ```
//! # use worldmesh::{client::*, prelude::*};
//! # #[derive(Component, Clone, Copy, Default)] #[net(id = 1)] struct Health(u16);
//! fn f(shown: Shown) { _ = shown.get::<Health>().unwrap().0 == 0 }
//! ```
//! ```compile_fail,E0594
//! # use worldmesh::{client::*, prelude::*};
//! # #[derive(Component, Clone, Copy, Default)] #[net(id = 1)] struct Health(u16);
//! fn f(shown: Shown) { _ = shown.get::<Health>().unwrap().0 = 0 }
//! ```
//!
//! It cannot steer an entity in the Client role.
//! ```
//! # use worldmesh::{client::*, prelude::*};
//! # #[derive(Input, Clone, Copy)] #[net(id = 1)] struct Walk;
//! fn f(client: &mut Client, seen: Seen) { _ = client.send_input_to(seen.controlled().unwrap(), &Walk) }
//! ```
//! ```compile_fail,E0308
//! # use worldmesh::{client::*, prelude::*};
//! # #[derive(Input, Clone, Copy)] #[net(id = 1)] struct Walk;
//! fn f(client: &mut Client, seen: Seen) { _ = client.send_input_to(seen.id(), &Walk) }
//! ```
//!
//! Nor call an RPC on one, unless that is open.
//! ```
//! # use worldmesh::{client::*, prelude::*};
//! # #[derive(Rpc, Clone, Copy)] #[net(id = 1, open)] struct Open;
//! # #[derive(Rpc, Clone, Copy)] #[net(id = 2)] struct Closed;
//! fn f(client: &mut Client, seen: Seen) { _ = client.call_open(seen.id(), &Open) }
//! ```
//! ```compile_fail,E0277
//! # use worldmesh::{client::*, prelude::*};
//! # #[derive(Rpc, Clone, Copy)] #[net(id = 1, open)] struct Open;
//! # #[derive(Rpc, Clone, Copy)] #[net(id = 2)] struct Closed;
//! fn f(client: &mut Client, seen: Seen) { _ = client.call_open(seen.id(), &Closed) }
//! ```
