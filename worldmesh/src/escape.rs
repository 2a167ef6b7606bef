//! Players, other processes and file names write much of what is printed, so no character that could drive a terminal,
//! start a line or reorder one is printed as it is.

/// The escapes are JSON's, so JSON keeps its meaning.
pub(crate) fn escape_controls(line: &str) -> String {
    let mut escaped = String::new();
    for c in line.chars() {
        if c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            escaped += &format!("\\u{:04x}", u32::from(c));
        } else {
            escaped.push(c);
        }
    }
    escaped
}
