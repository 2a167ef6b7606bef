//! `schema`: what a game declares, to read or as the JSON that servers and clients exchange.

use crate::binary::Title;
use crate::console::Console;
use crate::failure::Failure;

pub(crate) fn schema(title: &Title, console: &Console) -> Result<(), Failure> {
    let schema = title.rules.catalog().schema();
    console.print(if console.json { schema.to_json() } else { schema.to_string() }.trim_end())
}
