//! Whole clusters in virtual time, with every checker on.

mod balancing;
mod calls;
mod checkers;
mod crossing;
mod draining;
mod events;
mod gateways;
mod ground;
mod handoffs;
mod mail;
mod messages;
mod mistakes;
mod numbers;
mod overload;
mod quarantine;
mod recovery;
mod relay;
mod restart;
mod resuming;
mod saving;
mod sessions;
mod stage;
mod standby;
mod storms;
mod view;
