//! The yard as a program, with every command.

use worldmesh_physics_example::{Kicker, PAGE, build};

fn main() -> std::process::ExitCode {
    worldmesh::Binary::default().game(build, Kicker::new).page(PAGE).run()
}
