//! Reads numbers as different locales write them.
//!
//! `1,234` and `1.234` mean different things in different places. Each is read as a decimal, and [`DecimalMarks`]
//! refuses the file afterwards unless the rest of it bears that out, so row order cannot matter.

use super::excerpt::excerpt;
use anyhow::{Result, bail};
use std::borrow::Cow;

/// Thousands separators that are never a decimal mark. The last is a code page's no-break space or apostrophe.
const GROUPING: [char; 7] = [' ', '\u{a0}', '\u{2009}', '\u{202f}', '\'', '’', char::REPLACEMENT_CHARACTER];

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
    is_ambiguous: bool,
}

impl<'a> Number<'a> {
    pub(super) fn parse(cell: &'a str) -> Option<Self> {
        let (plain, value, mark) = match cell.parse::<f64>() {
            Ok(value) => (Cow::Borrowed(cell), value, cell.contains('.').then_some(Mark::Point)),
            Err(_) => {
                let (plain, mark) = delocalise(cell)?;
                let value = plain.parse().ok()?;
                (Cow::Owned(plain), value, mark)
            }
        };
        let is_ambiguous = is_grouped(unsigned(cell), &['.', ',']) && cell.matches(['.', ',']).count() == 1;
        value.is_finite().then_some(Self { value, plain, mark, is_ambiguous })
    }

    /// This many of `unit_ns`, in nanoseconds. The whole part bypasses `f64`, which cannot hold a Unix time
    /// to better than a quarter of a microsecond, so that shifting a file's times changes nothing.
    pub(super) fn nanoseconds(&self, unit_ns: i64) -> i128 {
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
    let is_valid = whole.bytes().all(|byte| byte.is_ascii_digit())
        || is_grouped(whole, &[thousands])
        || is_grouped(whole, &GROUPING);
    let whole: String = whole.chars().filter(char::is_ascii_digit).collect();
    is_valid.then(|| (format!("{sign}{whole}.{fraction}"), mark))
}

/// What a file's numbers show about its decimal mark.
#[derive(Default)]
pub(super) struct DecimalMarks {
    point: Evidence,
    comma: Evidence,
}

#[derive(Default)]
struct Evidence {
    /// Some number has this mark where it can only be decimal.
    is_proven: bool,
    /// The line and text of the first number in which it could be either.
    ambiguous: Option<(u32, String)>,
}

impl DecimalMarks {
    pub(super) fn note(&mut self, number: &Number<'_>, cell: &str, line: u32) {
        let evidence = match number.mark {
            Some(Mark::Point) => &mut self.point,
            Some(Mark::Comma) => &mut self.comma,
            None => return,
        };
        if number.is_ambiguous {
            evidence.ambiguous.get_or_insert_with(|| (line, excerpt(cell)));
        } else {
            evidence.is_proven = true;
        }
    }

    /// Refuses the file if a mark that was read as decimal may have separated thousands.
    pub(super) fn check(self, separator: u8) -> Result<()> {
        let Self { point, comma } = self;
        // Semicolons separate cells precisely where the comma is the decimal mark.
        let comma_is_decimal =
            !point.is_proven && (comma.is_proven || (separator == b';' && point.ambiguous.is_none()));
        let point_is_decimal = !comma.is_proven && (point.is_proven || separator != b';');
        let unresolved =
            comma.ambiguous.filter(|_| !comma_is_decimal).or(point.ambiguous.filter(|_| !point_is_decimal));
        let Some((line, value)) = unresolved else { return Ok(()) };
        bail!(
            "line {line}: the mark in {value} could separate decimals or thousands; save the file with commas between \
             cells, decimal points and no thousands separators"
        )
    }
}
