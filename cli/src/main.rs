//! The stock `worldmesh` program, with the example games.

use worldmesh_asteroids_server as asteroids;
use worldmesh_frontier_server as frontier;

fn main() -> std::process::ExitCode {
    worldmesh::Binary::default()
        .game(frontier::build, frontier::Rambler::new)
        .page(frontier::page())
        .small_world(frontier::build_small, frontier::small_bot)
        .game(asteroids::build, asteroids::Pilot::new)
        .page(asteroids::page())
        .small_world(asteroids::build_small, asteroids::Pilot::new)
        .run_with::<worldmesh_bench::Commands>()
}
