//! Whole clusters in virtual time, with every checker on.

mod calls;
mod checkers;
mod crossing;
mod ground;
mod messages;
mod numbers;
mod relay;
mod restart;
mod sessions;
mod storms;
mod view;
