//! Reads numbers as different locales write them.
//!
//! `1,234` and `1.234` mean different things in different places. Each is read as a decimal, and [`Marks`]
//! refuses the file afterwards unless the rest of it bears that out, so row order cannot matter.

use std::borrow::Cow;

use super::error::{Cause, Excerpt, RecordingError};

/// Thousands separators that are never a decimal mark.
const GROUPING: [char; 6] = [' ', '\u{a0}', '\u{2009}', '\u{202f}', '\'', '’'];

#[derive(Clone, Copy)]
enum Mark {
    Point,
    Comma,
}

/// A finite number.
pub(super) struct Number<'a> {
    pub(super) value: f64,
    /// As Rust would write it.
    plain: Cow<'a, str>,
    mark: Option<Mark>,
    /// The mark could also be a thousands separator.
    doubtful: bool,
}

pub(super) fn parse(cell: &str) -> Option<Number<'_>> {
    let (plain, value, mark) = match cell.parse::<f64>() {
        Ok(value) => (Cow::Borrowed(cell), value, cell.contains('.').then_some(Mark::Point)),
        Err(_) => {
            let (plain, mark) = delocalise(cell)?;
            let value = plain.parse().ok()?;
            (Cow::Owned(plain), value, mark)
        }
    };
    let doubtful = is_grouped(unsigned(cell), &['.', ',']) && cell.matches(['.', ',']).count() == 1;
    value.is_finite().then_some(Number { value, plain, mark, doubtful })
}

fn unsigned(text: &str) -> &str {
    text.strip_prefix(['-', '+', '−']).unwrap_or(text)
}

/// Whether `digits` is a whole number in groups of three, like `12,345,678`.
fn is_grouped(digits: &str, separators: &[char]) -> bool {
    let mut groups = digits.split(separators);
    groups.next().is_some_and(|first| (1..=3).contains(&first.len()) && !first.starts_with('0'))
        && groups.all(|group| group.len() == 3)
        && digits.chars().all(|c| c.is_ascii_digit() || separators.contains(&c))
}

/// Rewrites `cell` with a decimal point and no grouping, and says which decimal mark its spelling implies.
fn delocalise(cell: &str) -> Option<(String, Option<Mark>)> {
    let sign = if cell.starts_with(['-', '−']) { "-" } else { "" };
    let digits = unsigned(cell);
    if !digits.starts_with(|c: char| c.is_ascii_digit() || c == '.' || c == ',') {
        return None;
    }
    // The last mark is the decimal one, unless it repeats.
    let mark = digits.chars().rfind(|c| matches!(c, '.' | ',')).map(|last| {
        if (last == '.') == (digits.matches(last).count() == 1) { Mark::Point } else { Mark::Comma }
    });
    let (decimal, thousands) = if matches!(mark, Some(Mark::Comma)) { (',', '.') } else { ('.', ',') };
    let (whole, fraction) = digits.split_once(decimal).unwrap_or((digits, "0"));
    let mut plain = sign.to_owned();
    if whole.bytes().all(|byte| byte.is_ascii_digit())
        || is_grouped(whole, &[thousands])
        || is_grouped(whole, &GROUPING)
    {
        plain.extend(whole.chars().filter(char::is_ascii_digit));
        plain.extend([".", fraction]);
        return Some((plain, mark));
    }
    None
}

impl Number<'_> {
    /// This many of `unit_ns`, in nanoseconds. The whole part bypasses `f64`, which cannot hold a Unix time
    /// to better than a quarter of a microsecond, so that shifting a file's times changes nothing.
    pub(super) fn nanoseconds(&self, unit_ns: u64) -> i128 {
        let scaled = |value: f64| (value * unit_ns as f64).round() as i128;
        let point = self.plain.find('.').unwrap_or(self.plain.len());
        let (whole, fraction) = self.plain.split_at(point);
        match whole.parse::<i64>() {
            Ok(whole) if !fraction.contains(['e', 'E']) => {
                let fraction = fraction.parse().unwrap_or(0.0_f64).copysign(self.value);
                i128::from(whole) * i128::from(unit_ns) + scaled(fraction)
            }
            _ => scaled(self.value),
        }
    }
}

/// What a file's numbers show about its decimal mark. Both fields are indexed by [`Mark`].
#[derive(Default)]
pub(super) struct Marks {
    proven: [bool; 2],
    first_doubtful: [Option<(u32, Excerpt)>; 2],
}

impl Marks {
    pub(super) fn note(&mut self, number: &Number<'_>, cell: &str, line: u32) {
        match number.mark {
            Some(mark) if number.doubtful => {
                self.first_doubtful[mark as usize].get_or_insert_with(|| (line, Excerpt::of(cell)));
            }
            Some(mark) => self.proven[mark as usize] = true,
            None => {}
        }
    }

    /// Refuses the file if a mark that was read as decimal may have separated thousands.
    pub(super) fn check(self, separator: u8) -> Result<(), RecordingError> {
        let [point_proven, comma_proven] = self.proven;
        let [point, comma] = self.first_doubtful;
        // Semicolons separate cells precisely where the comma is the decimal mark.
        let comma_is_decimal = !point_proven && (comma_proven || (separator == b';' && point.is_none()));
        let point_is_decimal = !comma_proven && (point_proven || separator != b';');
        match comma.filter(|_| !comma_is_decimal).or(point.filter(|_| !point_is_decimal)) {
            Some((line, value)) => Err(Cause::AmbiguousNumber(value).at(line)),
            None => Ok(()),
        }
    }
}
