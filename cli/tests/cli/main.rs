//! The `worldmesh` program as a user meets it: real processes, on loopback, in temporary folders.
//!
//! Nothing here asserts a rate or a latency. Tests wait for conditions, so a slow machine only slows them.

#![cfg(unix)]

mod api_client;
mod bad_clients;
mod cluster;
mod drill;
mod landmarks;
mod network;
mod own_game;
mod process;
mod secure;
mod store;
mod udp_relay;
mod wire;

mod admin;
mod audit;
mod backups;
mod bench_logins;
mod bench_store;
mod c_library;
mod closed_pipes;
mod console;
mod dev;
mod drills;
mod game_faults;
mod guest_names;
mod hostile_clients;
mod keys;
mod limits;
mod limits_page;
mod new;
mod old_worlds;
mod outside;
mod overload;
mod patches;
mod player_networks;
mod playing;
mod refusals;
mod repairs;
mod replay;
mod saving;
mod scaling;
mod schema;
mod security;
mod separate_processes;
mod settings;
mod sim;
mod transports;
mod variables;
mod web;

use worldmesh_test_support::postgres;
