use worldmesh_model::prelude::*;

#[derive(Component, Clone, Copy, Default)]
#[net(id = 1)]
struct Name(&'static str);

#[derive(Component, Clone, Default)]
#[net(id = 2)]
struct WithString(String);

#[derive(Component, Clone, Default)]
#[net(id = 3)]
struct NoCopy(u8);

#[derive(Component, Clone, Copy)]
#[net(id = 4)]
struct NoDefault(u8);

#[derive(Kind)]
#[net(id = 1)]
struct Player {
    position: Position,
}

fn main() {}
