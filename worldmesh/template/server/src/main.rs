//! The game's program, with every command of worldmesh.

fn main() -> std::process::ExitCode {
    worldmesh::Binary::default()
        .game(server::build, server::Bot::new)
        .page([
            ("index.html", include_str!("../page/index.html")),
            ("main.js", include_str!("../page/main.js")),
        ])
        .run()
}
