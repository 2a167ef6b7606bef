//! Feeds and snapshots, joined end to end in memory and tested through the public API.

mod bad_input;
mod budget;
mod codec;
mod congestion;
mod cost;
mod handoff;
mod interest;
mod loss;
mod outages;
mod rig;
mod subscriptions;
mod vectors;
