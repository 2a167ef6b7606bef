//! Walking the schema that the gateway has sent.

use super::{Client, Item};
use crate::handles::with;
use crate::memory::{Growing, Out, read_text, write_words};
use crate::session::known;
use crate::status::Status;
use crate::words::tidy;
use std::ffi::{c_char, c_void};

/// The items at the top of every schema.
#[repr(u32)]
#[derive(Clone, Copy)]
pub enum Group {
    Kinds = 1,
    Components = 2,
    Inputs = 3,
    Rpcs = 4,
    Events = 5,
    /// The world's settings, such as `name` and `tick_rate`. The game's own are under `game`.
    Settings = 6,
}

/// What an item is. For a field, it is also how that lies in a value.
#[repr(u32)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Type {
    /// It only holds others.
    #[default]
    Group = 1,
    /// Its children are its components, and then its constants.
    Kind = 2,
    /// This and the next four are values, whose children are their fields.
    Component = 3,
    Constant = 4,
    Input = 5,
    Rpc = 6,
    Event = 7,
    /// It has a `text`, and a `number` too if it is one. True is 1.
    Setting = 8,
    /// It has a `number`.
    Variant = 9,
    /// uint64_t: 0 or 1.
    Bool = 32,
    /// int64_t.
    Int = 33,
    /// uint64_t.
    Uint = 34,
    /// double.
    Float = 35,
    /// double[length].
    Vector = 36,
    /// double[3]: x, y and z in metres. y is up.
    Position = 37,
    /// double: radians from the x axis towards the z axis.
    Angle = 38,
    /// double[4]: x, y, z and w.
    Quat = 39,
    /// uint64_t. Its children are its variants.
    Enum = 40,
    /// WorldmeshEntity.
    Entity = 41,
    /// uint64_t: the tick at which it is due, or 0.
    Timer = 42,
    /// uint64_t: a count of jumps, from 0 to 255.
    Teleports = 43,
    /// WORLDMESH_BYTES(length), in UTF-8.
    Text = 44,
    /// WORLDMESH_BYTES(length).
    Bytes = 45,
    /// `length` of its one child, which is named `item`.
    Array = 46,
    /// A uint64_t that counts those in use, and then an array.
    List = 47,
    /// Its children, in order.
    Struct = 48,
}

/// The bits of WorldmeshItemInfo.flags.
#[repr(u32)]
pub enum ItemFlag {
    /// A kind that never moves.
    Static = 1,
    /// A kind that is seen at any distance.
    AlwaysRelevant = 2,
    /// A component that can have a step.
    Predicted = 4,
    /// An RPC or an event that may be lost.
    Unreliable = 8,
    /// An RPC that can be sent to any entity.
    Open = 16,
    /// An event whose cause no crash can take back.
    Committed = 32,
    /// A field that is all zeros unless this client controls the entity.
    Autonomous = 64,
    /// A field that is always all zeros, since no client is sent it.
    Hidden = 128,
    /// A kind that has no position.
    Placeless = 256,
}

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

impl Growing for ItemInfo {
    const FIRST_BYTES: usize = 64 + 2 * size_of::<usize>();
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
    with(client, |session| {
        // SAFETY: the header's promise.
        let (path, out) = unsafe { (read_text(path, "path")?, Out::number(item, "item")?) };
        Ok(out.set(known(&session.items)?.find(parent, path)?))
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
    with(client, |session| {
        // SAFETY: the header's promise.
        let out = unsafe { Out::number(item, "item")? };
        let node = known(&session.items)?.get(parent)?;
        match node.children.get(index as usize) {
            Some(child) => Ok(out.set(*child)),
            None => Status::Argument.because(format!(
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
    with(client, |session| {
        // SAFETY: the header's promise.
        let out = unsafe { Out::sized(info, size, "info")? };
        let node = known(&session.items)?.get(item)?;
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
    with(client, |session| {
        let items = known(&session.items)?;
        let node = items.of_type(constant, &[Type::Constant], "a constant")?.of_size(size)?;
        let mut words = items.catalog[node.kind].constant_words(node.id).expect("it is this kind's").to_vec();
        tidy(&node.fields, &mut words);
        // SAFETY: the header's promise.
        unsafe { write_words(value, size, Some(&words)) }
    })
}
