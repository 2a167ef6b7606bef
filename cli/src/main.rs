//! The stock `worldmesh` program, with the example games.

use worldmesh_frontier_server as frontier;

fn main() -> std::process::ExitCode {
    worldmesh::Binary::default()
        .game(frontier::build, frontier::Rambler::new)
        .small_world(frontier::build_small, frontier::small_bot)
        .run()
}
