//! The only code that touches flecs, and the only `unsafe` in the servers.
//!
//! Components are registered by size and alignment, so a game's types need know nothing of flecs. What
//! keeps this safe:
//! - A [`Key`] cannot be copied, and deleting consumes it, so no stale flecs id can be used. It names its [`Ecs`],
//!   and any other refuses it.
//! - Components are `Copy`, so flecs may move them and never needs to drop them.
//! - A column is handed out as a slice only for its own Rust type, and at most once for each `&mut Ecs`.
//! - Nothing is created, deleted or moved while a system runs, since that too needs `&mut Ecs`.
//! - The raw pointers keep an [`Ecs`] on the thread that made it.

#![allow(unsafe_code)]

use flecs_ecs::core::World;
use flecs_ecs::sys;
use std::any::TypeId;
use std::marker::PhantomData;
use std::ptr::NonNull;
use std::sync::{Mutex, PoisonError};
use worldmesh_model::Component;
use worldmesh_replication::prefetch;

/// The most components that one system or handler can ask for.
pub(crate) const MAX_TERMS: usize = 8;
/// Columns come from `malloc`.
pub(crate) const MAX_ALIGN: usize = 16;

/// flecs keeps process-wide state that making and dropping a world change without a lock. This one counts the
/// worlds that were made.
static LIFECYCLE: Mutex<u64> = Mutex::new(0);

/// A component's Rust type, erased.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ComponentType {
    type_id: TypeId,
    size: usize,
    align: usize,
    to_words: unsafe fn(*const u8, &mut [u64]),
    from_words: unsafe fn(*mut u8, &[u64]),
}

impl ComponentType {
    pub(crate) fn of<C: Component>() -> Self {
        Self {
            type_id: TypeId::of::<C>(),
            // To flecs, a size of zero means a tag, which has no column.
            size: size_of::<C>().max(align_of::<C>()),
            align: align_of::<C>(),
            // SAFETY: the caller passes a pointer to an initialised `C`.
            to_words: |at, words| unsafe { &*at.cast::<C>() }.write(words),
            // SAFETY: the caller passes a pointer to room for a `C`.
            from_words: |at, words| unsafe { at.cast::<C>().write(C::read(words)) },
        }
    }

    pub(crate) fn type_id(&self) -> TypeId {
        self.type_id
    }

    pub(crate) fn align(&self) -> usize {
        self.align
    }
}

/// A live entity of one [`Ecs`].
#[derive(Debug)]
pub(crate) struct Key {
    /// Its table and row, which flecs keeps up to date at one address for as long as the entity lives. flecs' own
    /// references rely on that, and it saves two searches of the entity index for each component that is read.
    record: NonNull<sys::ecs_record_t>,
    world: u64,
}

impl Key {
    /// Starts to bring into the cache where its components are.
    #[inline]
    pub(crate) fn prefetch(&self) {
        prefetch(self.record.as_ptr());
    }
}

/// The table of one kind.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TableId(usize);

#[derive(Clone, Copy, Debug)]
pub(crate) struct SystemId(usize);

/// The columns that a system or handler asked for, in its order, over some entities.
pub struct Columns<'a> {
    slots: &'a [u32],
    columns: [Option<(TypeId, *mut u8)>; MAX_TERMS],
    next: usize,
    borrow: PhantomData<&'a mut Ecs>,
}

impl<'a> Columns<'a> {
    /// The number that each entity was spawned with.
    #[inline]
    pub(crate) fn slots(&self) -> &'a [u32] {
        self.slots
    }

    /// The next column, which must be of `C`.
    #[inline]
    pub(crate) fn take<C: Component>(&mut self) -> &'a mut [C] {
        let (type_id, first) = self.columns[self.next].take().expect("the column was asked for");
        assert!(type_id == TypeId::of::<C>(), "columns are taken in the order of their terms");
        self.next += 1;
        // SAFETY: the column holds one initialised `C` for each slot, it is borrowed for `'a`, and it is
        // taken only once: `Ecs::assert_distinct` refuses a component that is named twice.
        unsafe { std::slice::from_raw_parts_mut(first.cast(), self.slots.len()) }
    }
}

type Visit<'a> = &'a mut dyn FnMut(&sys::ecs_iter_t);

unsafe extern "C-unwind" fn visit_table(iterator: *mut sys::ecs_iter_t) {
    // SAFETY: flecs passes a valid iterator, whose `param` is the `Visit` that `Ecs::run` gave it.
    let visit = unsafe { &mut *(*iterator).param.cast::<Visit<'_>>() };
    // SAFETY: the same.
    visit(unsafe { &*iterator });
}

/// One flecs world. Components are named by their index in the list that it was made with.
pub(crate) struct Ecs {
    world: Option<World>,
    raw: *mut sys::ecs_world_t,
    /// Unique in the process.
    number: u64,
    components: Vec<(ComponentType, sys::ecs_entity_t)>,
    slot: sys::ecs_entity_t,
    tables: Vec<(*mut sys::ecs_table_t, Vec<usize>)>,
    systems: Vec<(sys::ecs_entity_t, Vec<usize>)>,
}

impl Ecs {
    pub(crate) fn new(types: &[ComponentType]) -> Self {
        let mut worlds = LIFECYCLE.lock().unwrap_or_else(PoisonError::into_inner);
        *worlds += 1;
        let world = World::new();
        let raw = world.ptr_mut();
        let register = |size: usize, align: usize| {
            assert!(align <= MAX_ALIGN);
            // SAFETY: all zeros is flecs' default for a descriptor, and the world is live.
            unsafe {
                let mut description: sys::ecs_component_desc_t = std::mem::zeroed();
                description.type_.size = size as i32;
                description.type_.alignment = align as i32;
                sys::ecs_component_init(raw, &description)
            }
        };
        let components = types.iter().map(|of| (*of, register(of.size, of.align))).collect();
        let slot = register(size_of::<u32>(), align_of::<u32>());
        Self {
            world: Some(world),
            raw,
            number: *worlds,
            components,
            slot,
            tables: Vec::new(),
            systems: Vec::new(),
        }
    }

    fn assert_distinct(components: &[usize]) {
        assert!(
            components.iter().enumerate().all(|(index, component)| !components[..index].contains(component))
        );
    }

    pub(crate) fn add_table(&mut self, components: &[usize]) -> TableId {
        let ids = components.iter().map(|component| self.components[*component].1).chain([self.slot]);
        // SAFETY: the world is live and the ids are its own. Null is the empty table. flecs frees a table
        // only when asked to, or when one of its ids is deleted, and neither ever happens here.
        let table =
            ids.fold(std::ptr::null_mut(), |table, id| unsafe { sys::ecs_table_add_id(self.raw, table, id) });
        self.tables.push((table, components.to_vec()));
        TableId(self.tables.len() - 1)
    }

    pub(crate) fn add_system(&mut self, components: &[usize]) -> SystemId {
        assert!(components.len() <= MAX_TERMS);
        Self::assert_distinct(components);
        let mut description = sys::ecs_system_desc_t { callback: Some(visit_table), ..Default::default() };
        let ids =
            [self.slot].into_iter().chain(components.iter().map(|component| self.components[*component].1));
        for (term, id) in description.query.terms.iter_mut().zip(ids) {
            term.id = id;
        }
        // SAFETY: the world is live, and the descriptor names only its own components.
        let system = unsafe { sys::ecs_system_init(self.raw, &description) };
        assert!(system != 0, "flecs accepts a query of plain components");
        self.systems.push((system, components.to_vec()));
        SystemId(self.systems.len() - 1)
    }

    /// Makes an entity. `words` gives the words of each of the table's components, by its place there.
    pub(crate) fn spawn<'a>(&mut self, table: TableId, slot: u32, words: impl Fn(usize) -> &'a [u64]) -> Key {
        let (table, components) = &self.tables[table.0];
        // SAFETY: the world and the table are live.
        let record = unsafe { sys::ecs_record_find(self.raw, sys::ecs_new_w_table(self.raw, *table)) };
        let key = Key { record: NonNull::new(record).expect("the entity was just made"), world: self.number };
        // SAFETY: the table has room for a `u32` in this column.
        unsafe { self.locate(&key, self.slot).expect("every table has slots").cast::<u32>().write(slot) };
        for (part, (of, id)) in components.iter().map(|component| self.components[*component]).enumerate() {
            // SAFETY: the column was registered for this type.
            unsafe { (of.from_words)(self.locate(&key, id).expect("it is in the table"), words(part)) };
        }
        key
    }

    pub(crate) fn delete(&mut self, key: Key) {
        // SAFETY: the world is live, and so is the entity.
        unsafe { sys::ecs_delete(self.raw, self.entity(&key)) };
    }

    /// Gives an entity a component, or a new value of one that it has, or takes it away.
    pub(crate) fn set(&mut self, key: &Key, component: usize, words: Option<&[u64]>) {
        let (of, id) = self.components[component];
        match (words, self.locate(key, id)) {
            // SAFETY: the world is live, so is the entity, and the id is the world's own.
            (None, Some(_)) => unsafe { sys::ecs_remove_id(self.raw, self.entity(key), id) },
            (None, None) => {}
            // SAFETY: the same. The column was registered for this type, and a new value is initialised at once.
            (Some(words), _) => unsafe {
                sys::ecs_add_id(self.raw, self.entity(key), id);
                (of.from_words)(self.locate(key, id).expect("it was just added"), words);
            },
        }
    }

    /// The one way from a key into flecs.
    #[inline]
    fn record(&self, key: &Key) -> *const sys::ecs_record_t {
        assert!(key.world == self.number, "a key is used in its own world");
        key.record.as_ptr()
    }

    fn entity(&self, key: &Key) -> sys::ecs_entity_t {
        // SAFETY: the record is that of a live entity of this world.
        let entity = unsafe { sys::ecs_record_get_entity(self.record(key)) };
        // SAFETY: the world is live.
        assert!(entity != 0 && unsafe { sys::ecs_is_alive(self.raw, entity) }, "a key outlived its entity");
        entity
    }

    #[inline]
    fn locate(&self, key: &Key, component: sys::ecs_entity_t) -> Option<*mut u8> {
        let record = self.record(key);
        // SAFETY: the record is that of a live entity of this world, so it has a table, and the column is that table's.
        unsafe {
            let column = sys::ecs_table_get_column_index(self.raw, (*record).table, component);
            (column >= 0).then(|| sys::ecs_record_get_by_column(record, column, 0).cast())
        }
    }

    /// Starts to bring a component into the cache, if the entity has it.
    #[inline]
    pub(crate) fn prefetch(&self, key: &Key, component: usize) {
        if let Some(at) = self.locate(key, self.components[component].1) {
            prefetch(at);
        }
    }

    /// Fills the first of `words` from a component. Returns false if the entity lacks it.
    #[inline]
    pub(crate) fn read(&self, key: &Key, component: usize, words: &mut [u64]) -> bool {
        let (of, id) = self.components[component];
        // SAFETY: the column was registered for this type, and `spawn` or `set` initialised the value.
        self.locate(key, id).map(|at| unsafe { (of.to_words)(at, words) }).is_some()
    }

    /// These components of one entity, if it has them all.
    pub(crate) fn columns(&mut self, key: &Key, components: &[usize]) -> Option<Columns<'_>> {
        Self::assert_distinct(components);
        let mut columns = [None; MAX_TERMS];
        for (column, (of, id)) in columns.iter_mut().zip(components.iter().map(|at| self.components[*at])) {
            *column = Some((of.type_id, self.locate(key, id)?));
        }
        // SAFETY: `spawn` initialised the slot, and nothing can move it while `self` is borrowed.
        let slots = std::slice::from_ref(unsafe { &*self.locate(key, self.slot)?.cast() });
        Some(Columns { slots, columns, next: 0, borrow: PhantomData })
    }

    /// Runs a flecs system, calling `each` for every table that matches it.
    pub(crate) fn run(&mut self, system: SystemId, mut each: impl FnMut(Columns<'_>)) {
        let (system, components) = &self.systems[system.0];
        let mut visit: Visit<'_> = &mut |iterator| {
            let Ok(len @ 1..) = usize::try_from(iterator.count) else { return };
            let field = |index: usize, size| {
                // SAFETY: the system has this field, with this size, on the matched entities themselves.
                unsafe { sys::ecs_field_w_size(iterator, size, index as i8) }.cast::<u8>()
            };
            let mut columns = [None; MAX_TERMS];
            for (index, (of, _)) in components.iter().map(|component| self.components[*component]).enumerate()
            {
                columns[index] = Some((of.type_id, field(index + 1, of.size)));
            }
            // SAFETY: field 0 is one initialised slot for each of the `len` entities.
            let slots = unsafe { std::slice::from_raw_parts(field(0, size_of::<u32>()).cast(), len) };
            each(Columns { slots, columns, next: 0, borrow: PhantomData });
        };
        // SAFETY: the world and the system are live, and `visit` outlives the call.
        unsafe { sys::ecs_run(self.raw, *system, 0.0, (&raw mut visit).cast()) };
    }
}

impl Drop for Ecs {
    fn drop(&mut self) {
        let _lifecycle = LIFECYCLE.lock().unwrap_or_else(PoisonError::into_inner);
        self.world = None;
    }
}
