//! Whole clusters in virtual time, with every checker on.

mod calls;
mod checkers;
mod crossing;
mod events;
mod ground;
mod handoffs;
mod mail;
mod messages;
mod mistakes;
mod numbers;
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
