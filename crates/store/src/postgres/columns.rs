//! How unsigned numbers and strings become PostgreSQL's `bigint` and `bytea`, and come back unchanged.

use bytes::BytesMut;
use postgres_types::{FromSql, IsNull, ToSql, Type, accepts, to_sql_checked};
use std::error::Error;
use std::fmt::Debug;
use worldmesh_model::{EntityId, ZoneId};

type SqlResult<V> = Result<V, Box<dyn Error + Sync + Send>>;

/// A number as a `bigint`.
#[derive(Clone, Copy, Debug)]
pub(super) struct BigInt<N>(pub N);

/// A number that SQL orders by. Flipping the top bit makes signed order its order.
#[derive(Clone, Copy, Debug)]
pub(super) struct Flipped(pub u64);

/// A bound on numbers that count up from 1, capped at what a `bigint` can hold.
pub(super) fn clamp(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

pub(super) trait Number: Copy + Debug {
    fn store(self) -> i64;
    fn load(stored: i64) -> Option<Self>;
}

macro_rules! numbers {
    ($($type:ty: |$number:ident| $store:expr, |$stored:ident| $load:expr;)*) => {$(
        impl Number for $type {
            fn store(self) -> i64 {
                let $number = self;
                $store
            }

            fn load($stored: i64) -> Option<Self> {
                $load
            }
        }
    )*};
}

numbers! {
    u16: |number| number.into(), |stored| stored.try_into().ok();
    u32: |number| number.into(), |stored| stored.try_into().ok();
    u64: |number| number.cast_signed(), |stored| Some(stored.cast_unsigned());
    ZoneId: |zone| zone.0.into(), |stored| stored.try_into().ok().map(ZoneId);
    Flipped: |number| number.0.cast_signed() ^ i64::MIN, |stored| Some(Self((stored ^ i64::MIN).cast_unsigned()));
    EntityId: |id| Flipped(id.to_bits()).store(), |stored| Self::from_bits(Flipped::load(stored)?.0);
}

impl<N: Number> ToSql for BigInt<N> {
    fn to_sql(&self, column: &Type, out: &mut BytesMut) -> SqlResult<IsNull> {
        self.0.store().to_sql(column, out)
    }

    accepts!(INT8);
    to_sql_checked!();
}

impl<N: Number> FromSql<'_> for BigInt<N> {
    fn from_sql(column: &Type, raw: &[u8]) -> SqlResult<Self> {
        let stored = i64::from_sql(column, raw)?;
        N::load(stored).map(Self).ok_or_else(|| format!("{stored} is out of range").into())
    }

    accepts!(INT8);
}

/// A string as a `bytea`, because `text` cannot hold a NUL.
#[derive(Debug)]
pub(super) struct Utf8(pub String);

impl ToSql for Utf8 {
    fn to_sql(&self, column: &Type, out: &mut BytesMut) -> SqlResult<IsNull> {
        self.0.as_bytes().to_sql(column, out)
    }

    accepts!(BYTEA);
    to_sql_checked!();
}

impl FromSql<'_> for Utf8 {
    fn from_sql(_: &Type, raw: &[u8]) -> SqlResult<Self> {
        Ok(Self(str::from_utf8(raw)?.into()))
    }

    accepts!(BYTEA);
}
