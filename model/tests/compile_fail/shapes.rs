use worldmesh_model::prelude::*;

#[derive(Component, Clone, Copy, Default)]
#[net(id = 1)]
struct Generic<T>(T);

#[derive(Message, Clone, Copy)]
#[net(id = 1)]
enum NotAStruct {
    Only,
}

#[derive(Field, Clone, Copy)]
enum Unnumbered {
    Idle,
}

#[derive(Field, Clone, Copy)]
enum WithData {
    Chasing(u8),
}

#[derive(Field, Clone, Copy)]
enum Empty {}

#[derive(Field, Clone, Copy)]
struct TooManyFields(
    u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8,
    u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8,
    u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8,
    u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8,
    u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8,
);

fn main() {}
