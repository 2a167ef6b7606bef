//! What a call asks for, and the guards that notice its writes and can undo them.

use super::context::Context;
use super::scope::CallScope;
use crate::ecs::Columns;
use crate::entity::{BATCH, CYCLE};
use crate::panics;
use std::any::TypeId;
use std::ops::{Deref, DerefMut};
use worldmesh_model::{Component, with_words};
use worldmesh_replication::prefetch;

/// How many calls ahead an entity is fetched.
const AHEAD: usize = 16;

/// A component that may be written. Reading through it is free; the first write keeps a copy to undo to,
/// and marks the component to be checked, replicated and saved.
pub struct Mut<'a, C> {
    value: &'a mut C,
    before: &'a mut Option<C>,
}

impl<C> Deref for Mut<'_, C> {
    type Target = C;

    #[inline]
    fn deref(&self) -> &C {
        self.value
    }
}

impl<C: Copy> DerefMut for Mut<'_, C> {
    #[inline]
    fn deref_mut(&mut self) -> &mut C {
        self.before.get_or_insert_with(|| *self.value);
        self.value
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Term {
    pub(super) type_id: TypeId,
    pub(super) name: &'static str,
}

/// The components that a call works on: `&C` to read one, `&mut C` to get a [`Mut`], or a tuple of up to
/// eight of those. `()` matches every entity. A game cannot implement it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a query",
    note = "ask for `&C`, `&mut C` or a tuple of those, where each `C` derives `Component`"
)]
pub trait Query: 'static {
    /// What the callback gets.
    type Item<'a>;
    #[doc(hidden)]
    type State<'a>;
    #[doc(hidden)]
    fn terms(terms: &mut Vec<Term>);
    #[doc(hidden)]
    fn state<'a>(columns: &mut Columns<'a>) -> Self::State<'a>;
    #[doc(hidden)]
    fn item<'a>(state: &'a mut Self::State<'_>, row: usize) -> Self::Item<'a>;
    /// `row` may be past the end.
    #[doc(hidden)]
    fn prefetch(state: &Self::State<'_>, row: usize);
    /// Shows the id and words of each component that was changed.
    #[doc(hidden)]
    fn written(state: &Self::State<'_>, row: usize, show: &mut impl FnMut(u16, &[u64]));
    #[doc(hidden)]
    fn finish(state: &mut Self::State<'_>, row: usize, undo: bool);
}

impl<C: Component> Query for &'static C {
    type Item<'a> = &'a C;
    type State<'a> = &'a [C];

    fn terms(terms: &mut Vec<Term>) {
        terms.push(Term { type_id: TypeId::of::<C>(), name: std::any::type_name::<C>() });
    }

    fn state<'a>(columns: &mut Columns<'a>) -> &'a [C] {
        columns.take()
    }

    #[inline]
    fn item<'a>(state: &'a mut &[C], row: usize) -> &'a C {
        &state[row]
    }

    #[inline]
    fn prefetch(column: &&[C], row: usize) {
        prefetch(column.as_ptr().wrapping_add(row));
    }

    #[inline]
    fn written(_: &&[C], _: usize, _: &mut impl FnMut(u16, &[u64])) {}

    #[inline]
    fn finish(_: &mut &[C], _: usize, _: bool) {}
}

impl<C: Component> Query for &'static mut C {
    type Item<'a> = Mut<'a, C>;
    type State<'a> = (&'a mut [C], Option<C>);

    fn terms(terms: &mut Vec<Term>) {
        <&C>::terms(terms);
    }

    fn state<'a>(columns: &mut Columns<'a>) -> Self::State<'a> {
        (columns.take(), None)
    }

    #[inline]
    fn item<'a>((column, before): &'a mut Self::State<'_>, row: usize) -> Mut<'a, C> {
        Mut { value: &mut column[row], before }
    }

    #[inline]
    fn prefetch((column, _): &Self::State<'_>, row: usize) {
        prefetch(column.as_ptr().wrapping_add(row));
    }

    #[inline]
    fn written((column, before): &Self::State<'_>, row: usize, show: &mut impl FnMut(u16, &[u64])) {
        // Borrowing a durable component mutably each tick must not keep its entity from ever being clean.
        if let Some(before) = before {
            with_words(2 * C::WORDS, |words| {
                let (old, new) = words.split_at_mut(C::WORDS);
                before.write(old);
                column[row].write(new);
                // Comparing the slices whole would load wider than was just stored, which stalls.
                if old.iter().zip(&*new).any(|(old, new)| old != new) {
                    show(C::ID, new);
                }
            });
        }
    }

    #[inline]
    fn finish((column, before): &mut Self::State<'_>, row: usize, undo: bool) {
        if undo && let Some(before) = before {
            column[row] = *before;
        }
        *before = None;
    }
}

macro_rules! tuples {
    ($(($($query:ident $index:tt),*))*) => {$(
        #[allow(unused_variables, clippy::unused_unit, reason = "for the empty tuple")]
        impl<$($query: Query),*> Query for ($($query,)*) {
            type Item<'a> = ($($query::Item<'a>,)*);
            type State<'a> = ($($query::State<'a>,)*);

            fn terms(terms: &mut Vec<Term>) {
                $($query::terms(terms);)*
            }

            fn state<'a>(columns: &mut Columns<'a>) -> Self::State<'a> {
                ($($query::state(columns),)*)
            }

            #[inline]
            fn item<'a>(state: &'a mut Self::State<'_>, row: usize) -> Self::Item<'a> {
                ($($query::item(&mut state.$index, row),)*)
            }

            #[inline]
            fn prefetch(state: &Self::State<'_>, row: usize) {
                $($query::prefetch(&state.$index, row);)*
            }

            #[inline]
            fn written(state: &Self::State<'_>, row: usize, show: &mut impl FnMut(u16, &[u64])) {
                $($query::written(&state.$index, row, show);)*
            }

            #[inline]
            fn finish(state: &mut Self::State<'_>, row: usize, undo: bool) {
                $($query::finish(&mut state.$index, row, undo);)*
            }
        }
    )*};
}

tuples! {
    ()
    (A 0)
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7)
}

/// Makes one call for each entity in `columns`, and keeps or undoes it.
#[inline]
pub(super) fn call_each<Q: Query>(
    mut columns: Columns<'_>,
    scope: &mut CallScope<'_>,
    callback: impl Fn(&mut Context<'_, '_>, Q::Item<'_>),
) {
    let slots = columns.slots();
    let mut state = Q::state(&mut columns);
    let mut needs_entities = false;
    for (row, slot) in slots.iter().enumerate() {
        // A system that only looks at its components must not pay for what it never reads.
        if row % BATCH == 0 {
            needs_entities = std::mem::take(&mut scope.visits) >= BATCH / 4;
        }
        if needs_entities && let Some(later) = slots.get(row + AHEAD) {
            scope.entities.prefetch(*later);
        }
        Q::prefetch(&state, row + AHEAD);
        let began = (slot % CYCLE == scope.timed_remainder).then(scope.stopwatch);
        scope.calls.visit(*slot);
        let mut cx = Context::new(scope, *slot);
        // A panic must not unwind through flecs. A game's codecs run in `written`, so that is covered too.
        let outcome = panics::catch(|| {
            cx.before_call();
            callback(&mut cx, Q::item(&mut state, row));
            Q::written(&state, row, &mut |component, words| cx.wrote(component, words));
        });
        Q::finish(&mut state, row, !cx.finish(outcome));
        if let Some(began) = began {
            let took =
                u32::try_from((scope.stopwatch)().saturating_sub(began).as_nanos()).unwrap_or(u32::MAX);
            scope.entities.spend(*slot, took);
        }
    }
}
