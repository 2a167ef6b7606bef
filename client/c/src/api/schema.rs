//! Walking the schema that the gateway has sent.

use crate::handles::with_session;
use crate::memory::{Extensible, Out, read_text, write_words};
use crate::normalise::normalise;
use crate::session::require_schema;
use crate::status::Status;
use crate::types::{Client, Item, Type};
use std::ffi::{c_char, c_void};

/// An item of the schema. What does not apply to it is 0 or empty.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ItemInfo {
    pub r#type: Type,
    /// Some of WorldmeshItemFlag.
    pub flags: u32,
    /// The id that the game gave it.
    pub id: u32,
    pub children: u32,
    /// A field's bytes from the start of the whole value. Inside an array or a list, this is for the first item.
    pub offset: u32,
    /// The bytes of a value or a field.
    pub size: u32,
    /// How many parts, items or bytes it has room for.
    pub length: u32,
    /// The bits of each of its numbers in the game's own code. Floats of 32 are rounded to that both ways.
    pub width: u32,
    /// The range that the game declared for its numbers, or infinity.
    pub min: f64,
    pub max: f64,
    /// Floats are sent as multiples of this.
    pub step: f64,
    pub number: f64,
    /// Both last until worldmesh_free().
    pub name: *const c_char,
    pub text: *const c_char,
}

impl Extensible for ItemInfo {
    const FIRST_VERSION_BYTES: usize = 64 + 2 * size_of::<usize>();
}

/// Finds a child of `parent` by name, or one further down by a path such as `Motion.position`. The fields of a tuple
/// are named `0`, `1` and so on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn worldmesh_find(
    client: Client,
    parent: Item,
    path: *const c_char,
    item: *mut Item,
) -> Status {
    with_session(client, |session| {
        // SAFETY: the header's promise.
        let path = unsafe { read_text(path, "path")? };
        // SAFETY: the header's promise.
        let out = unsafe { Out::number(item, "item")? };
        Ok(out.set(require_schema(&session.items)?.find(parent, path)?))
    })
}

/// Gives the child of `parent` at `index`, from 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn worldmesh_child(
    client: Client,
    parent: Item,
    index: u32,
    item: *mut Item,
) -> Status {
    with_session(client, |session| {
        // SAFETY: the header's promise.
        let out = unsafe { Out::number(item, "item")? };
        let node = require_schema(&session.items)?.get(parent)?;
        match node.children.get(index as usize) {
            Some(child) => Ok(out.set(*child)),
            None => Status::Argument.error(format!(
                "{} has {} children, so none at {index}",
                node.name(),
                node.children.len()
            )),
        }
    })
}

/// Says what an item is.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn worldmesh_describe(
    client: Client,
    item: Item,
    info: *mut ItemInfo,
    size: u32,
) -> Status {
    with_session(client, |session| {
        // SAFETY: the header's promise.
        let out = unsafe { Out::sized(info, size, "info")? };
        let node = require_schema(&session.items)?.get(item)?;
        Ok(out.set(ItemInfo {
            r#type: node.r#type,
            flags: node.flags,
            id: node.id.into(),
            children: node.children.len() as u32,
            offset: node.offset,
            size: node.size,
            length: node.length,
            width: node.width.into(),
            min: node.precision.min.unwrap_or(f64::NEG_INFINITY),
            max: node.precision.max.unwrap_or(f64::INFINITY),
            step: node.precision.step.unwrap_or(0.0),
            number: node.number,
            name: node.name.as_ptr(),
            text: node.text.as_ptr(),
        }))
    })
}

/// Copies out a kind's constant. `size` must be exactly its size.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn worldmesh_read_constant(
    client: Client,
    constant: Item,
    value: *mut c_void,
    size: u32,
) -> Status {
    with_session(client, |session| {
        let items = require_schema(&session.items)?;
        let node = items.require_type(constant, &[Type::Constant], "a constant")?.require_size(size)?;
        let mut words = items.catalog[node.kind].constant_words(node.id).expect("it is this kind's").to_vec();
        normalise(&node.fields, &mut words);
        // SAFETY: the header's promise.
        unsafe { write_words(value, size, Some(&words)) }
    })
}
