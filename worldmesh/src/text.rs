//! Reads a small text file as editors and shells really save it.

use std::io::Read;
use std::path::Path;

/// It may start with a byte order mark, and then may be UTF-16, which Windows PowerShell's `>` writes.
pub(crate) fn read(path: &Path, max_mib: u64) -> Result<String, String> {
    let (mut bytes, limit) = (Vec::new(), max_mib << 20);
    let read = std::fs::File::open(path).and_then(|file| file.take(limit + 1).read_to_end(&mut bytes));
    if read.map_err(|error| error.to_string())? as u64 > limit {
        return Err(format!("it is larger than {max_mib} MiB"));
    }
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let (units, odd) = bytes.as_chunks();
        String::from_utf16(&units.iter().copied().map(unit).collect::<Vec<_>>())
            .ok()
            .filter(|_| odd.is_empty())
    };
    let text = match &bytes[..] {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8(rest.to_vec()).ok(),
    };
    text.ok_or_else(|| "it is not UTF-8; save it as that".to_owned())
}
