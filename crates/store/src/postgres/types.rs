//! The schema's composite types, as the client library needs them to encode a parameter or decode a result.
//!
//! Left to itself, the library looks each type up in round trips of its own, with named statements that a pooler does
//! not keep. So they are all read at once here, and results travel as `bytea`, made by `record_send` or `array_send`.

use super::failure::Failure;
use postgres_types::{Field, FromSqlOwned, Kind, Oid, ToSql, Type};
use std::collections::BTreeMap;
use tokio_postgres::Row;

pub(super) const READ: &str = "
    SELECT pg_type.oid, typname::text, typelem,
           coalesce(array_agg(attname::text ORDER BY attnum) FILTER (WHERE attnum > 0), '{}'),
           coalesce(array_agg(atttypid ORDER BY attnum) FILTER (WHERE attnum > 0), '{}')
    FROM pg_type LEFT JOIN pg_attribute ON attrelid = typrelid AND NOT attisdropped
    WHERE typnamespace = (SELECT oid FROM pg_namespace WHERE nspname = 'worldmesh') GROUP BY 1, 2, 3";

const BUILT_IN: [Type; 6] =
    [Type::INT8, Type::INT4, Type::BOOL, Type::BYTEA, Type::INT8_ARRAY, Type::BYTEA_ARRAY];

/// A parameter of a statement.
pub(super) trait Value: ToSql + Sync {
    fn fits(&self, sql_type: &Type) -> bool;
}

impl<V: ToSql + Sync> Value for V {
    fn fits(&self, sql_type: &Type) -> bool {
        V::accepts(sql_type)
    }
}

#[derive(Default)]
pub(super) struct Types(Vec<Type>);

struct Described {
    name: String,
    /// 0 unless it is an array.
    element: Oid,
    fields: Vec<(String, Oid)>,
}

impl Types {
    /// From the rows of [`READ`].
    pub fn new(rows: &[Row]) -> Result<Self, Failure> {
        let mut described = BTreeMap::new();
        for row in rows {
            let names: Vec<String> = row.try_get(3)?;
            let fields = names.into_iter().zip(row.try_get::<_, Vec<Oid>>(4)?).collect();
            described.insert(
                row.try_get(0)?,
                Described { name: row.try_get(1)?, element: row.try_get(2)?, fields },
            );
        }
        let ours = described.keys().filter_map(|oid| build(*oid, &described));
        Ok(Self(BUILT_IN.into_iter().chain(ours).collect()))
    }

    pub fn of(&self, value: &dyn Value) -> Result<Type, Failure> {
        self.0.iter().find(|sql_type| value.fits(sql_type)).cloned().ok_or_else(missing)
    }

    pub fn decode<V: FromSqlOwned>(&self, bytes: Option<&[u8]>) -> Result<V, Failure> {
        let sql_type = self.0.iter().find(|sql_type| V::accepts(sql_type)).ok_or_else(missing)?;
        V::from_sql_nullable(sql_type, bytes).map_err(|error| Failure::Unreadable(error.to_string()))
    }
}

fn missing() -> Failure {
    Failure::Unreadable("its types are not those of this version of worldmesh".into())
}

/// `None` if it holds a type that is neither built in nor ours.
fn build(oid: Oid, described: &BTreeMap<Oid, Described>) -> Option<Type> {
    let Some(Described { name, element, fields }) = described.get(&oid) else { return Type::from_oid(oid) };
    let kind = if *element == 0 {
        let field = |(name, oid): &(String, Oid)| Some(Field::new(name.clone(), build(*oid, described)?));
        Kind::Composite(fields.iter().map(field).collect::<Option<_>>()?)
    } else {
        Kind::Array(build(*element, described)?)
    };
    Some(Type::new(name.clone(), oid, kind, "worldmesh".into()))
}
