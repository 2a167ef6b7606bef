//! The pages of the manual whose `rust` blocks are doctests. `tests/docs` fails if one is missing here.

#[doc = include_str!("../../docs/guide/instances.md")]
struct Instances;

#[doc = include_str!("../../docs/guide/netcode.md")]
struct Netcode;

#[doc = include_str!("../../docs/guide/patches.md")]
struct Patches;

#[doc = include_str!("../../docs/guide/relevancy.md")]
struct Relevancy;

#[doc = include_str!("../../docs/reference/client.md")]
struct Client;

#[doc = include_str!("../../docs/reference/game-api.md")]
struct GameApi;

#[doc = include_str!("../../docs/reference/schema.md")]
struct Schema;
