use worldmesh_model::prelude::*;

#[derive(Component, Clone, Copy, Default)]
struct NoId;

#[derive(Component, Clone, Copy, Default)]
#[net(id = 0)]
struct ZeroId;

#[derive(Component, Clone, Copy, Default)]
#[net(id = 1)]
struct NoFieldId {
    health: u8,
}

#[derive(Component, Clone, Copy, Default)]
#[net(id = 1)]
struct SameFieldId {
    #[net(id = 1)]
    health: u8,
    #[net(id = 1)]
    mana: u8,
}

#[derive(Component, Clone, Copy, Default)]
#[net(id = 1, durabel)]
struct Misspelt;

#[derive(Component, Clone, Copy, Default)]
#[net(id = 1, durable, transient)]
struct Undecided;

#[derive(Component, Clone, Copy, Default)]
#[net(id = 1)]
struct Twice(#[net(max = 1, max = 2)] u8);

#[derive(Component, Clone, Copy, Default)]
#[net(id = 1)]
struct UnknownAudience(#[net(audience = Owner)] u8);

#[derive(Component, Clone, Copy, Default)]
#[net(id = 1)]
struct Infinite(#[net(min = 0, max = 1e999, step = 1)] f64);

#[derive(Input, Clone, Copy)]
#[net(id = 1)]
struct InputWithAudience(#[net(audience = Server)] u8);

#[derive(Field, Clone, Copy)]
#[net(id = 1)]
struct FieldWithId(u8);

fn main() {}
