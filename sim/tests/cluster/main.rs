//! Whole clusters in virtual time, with every checker on.

mod calls;
mod checkers;
mod crossing;
mod ground;
mod messages;
mod numbers;
mod restart;
mod sessions;
mod view;
