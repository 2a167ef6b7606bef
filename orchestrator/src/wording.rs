//! How cells and counts are written for operators.

use worldmesh_model::Cell;

/// A cell, as the console and the commands' JSON have it.
pub fn cell_json(cell: Cell) -> serde_json::Value {
    serde_json::json!({ "space": cell.space, "x": cell.x, "z": cell.z })
}

/// A cell, as the commands print it.
pub(crate) fn cell_name(Cell { space, x, z }: Cell) -> String {
    if space.0 == 0 { format!("{x},{z}") } else { format!("{x},{z} of space {space}") }
}

/// Such as "1 cell" and "2 cells".
pub(crate) fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}
