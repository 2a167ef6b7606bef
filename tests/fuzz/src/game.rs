//! The game that the targets play: that of the protocol's test vectors, which has every type of field.

use super::kinds::{self, Containers, Floats, Integers};
use std::sync::{Arc, LazyLock};
use worldmesh_model::Catalog;
use worldmesh_model::prelude::*;

#[derive(Message, Clone, Copy)]
#[net(id = 1, durable)]
pub struct Parcel(pub Integers, pub Floats, pub Containers);

/// At version 2, so that there is an earlier one for a row to be of.
pub static CATALOG: LazyLock<Arc<Catalog>> = LazyLock::new(|| {
    let mut schema = kinds::schema();
    schema.message::<Parcel>();
    schema.settings.version = 2;
    schema.settings.rewind_s = 0.2;
    Catalog::new(schema).unwrap().into()
});

/// Reads every component of something that has `get`.
macro_rules! read_components {
    ($entity:expr) => {{
        use super::kinds::*;
        let entity = &$entity;
        std::hint::black_box((
            (entity.get::<Motion>(), entity.get::<Sheet>(), entity.get::<Flight>(), entity.get::<Stunned>()),
            (entity.get::<Quest>(), entity.get::<Fuse>(), entity.get::<Integers>(), entity.get::<Floats>()),
            entity.get::<Containers>().map(|containers| containers.0.len()),
            entity.get::<worldmesh_model::Attachment>(),
        ));
    }};
}

pub(super) use read_components;
