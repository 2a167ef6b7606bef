//! Finds the header, and from it the separator and each column's place and unit.
//!
//! A title that starts like a needed column but goes on in an unknown way, such as `y (furlongs)`, is
//! refused unless another column fits: ignoring it or dropping its unit would misread the file.

use super::cells::{Splitter, comment};
use super::error::{Cause, Excerpt, RecordingError};
use super::limits::MAX_HEADER_LINE;
use super::number;
use super::text::Lines;

/// Space comes last, because it also pads the others.
const SEPARATORS: [u8; 5] = *b",;\t| ";

/// A column's purpose. Titles are compared as lowercase words, so `Pos_X [cm]` is `pos x cm`.
struct Role {
    /// The first is the proper name, and wins when a file has several.
    names: &'static [&'static str],
    /// The spellings of each unit, and its size in nanoseconds or micrometres.
    units: &'static [(&'static [&'static str], u64)],
    unit_list: &'static str,
}

const TIME: Role = Role {
    names: &["t", "time", "timestamp", "time stamp"],
    units: &[
        (&["s", "sec", "secs", "second", "seconds"], 1_000_000_000),
        (&["ms", "msec", "millis", "milliseconds"], 1_000_000),
        (&["us", "µs", "μs", "usec", "microseconds"], 1_000),
        (&["ns", "nsec", "nanoseconds"], 1),
        (&["min", "minutes"], 60_000_000_000),
    ],
    unit_list: "(s), (ms), (us), (ns), (min)",
};
const ID: Role = Role { names: &["id", "entity id", "track id", "entity"], units: &[], unit_list: "" };
const X: Role = axis(&["x", "pos x", "position x", "x pos", "x position", "posx", "xpos"]);
const Y: Role = axis(&["y", "pos y", "position y", "y pos", "y position", "posy", "ypos"]);
const Z: Role = axis(&["z", "pos z", "position z", "z pos", "z position", "posz", "zpos"]);
pub(super) const METRE_UM: u64 = 1_000_000;

const fn axis(names: &'static [&'static str]) -> Role {
    Role {
        names,
        units: &[
            (&["m", "metre", "metres", "meter", "meters"], METRE_UM),
            (&["cm", "centimetres", "centimeters"], 10_000),
            (&["mm", "millimetres", "millimeters"], 1_000),
            (&["km", "kilometres", "kilometers"], 1_000_000_000),
            (&["ft", "feet"], 304_800),
            (&["yd", "yards"], 914_400),
        ],
        unit_list: "(m), (cm), (mm), (km), (ft), (yd)",
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Column {
    pub(super) name: &'static str,
    pub(super) index: usize,
    /// In nanoseconds or micrometres, if the title states one.
    pub(super) unit: Option<u64>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Header {
    pub(super) separator: u8,
    pub(super) width: usize,
    pub(super) time: Column,
    pub(super) id: Column,
    /// Only y can be absent.
    pub(super) axes: [Option<Column>; 3],
}

/// A line that names at least one column.
struct Candidate {
    /// How many of the four required columns it names.
    named: usize,
    commented: bool,
    separator: u8,
    header: Result<Header, RecordingError>,
}

impl Candidate {
    fn is_complete(&self) -> bool {
        self.named == 4
    }
}

/// Reads up to the first row. Titles and comments can name the columns too, so the header is the last of
/// the lines that name the most, and a comment only if nothing else names as many.
pub(super) fn find(lines: &mut Lines<'_>) -> Result<Header, RecordingError> {
    let mut splitters = Vec::from(SEPARATORS.map(|separator| (separator, Splitter::new(separator))));
    let mut best: Option<Candidate> = None;
    let mut first_text = None;
    while lines.advance()? {
        let (text, line) = (lines.text(), lines.number());
        if line > MAX_HEADER_LINE {
            first_text.get_or_insert_with(|| Cause::NoHeader(Excerpt::of(text)).at(line));
            lines.put_back();
            break;
        }
        if text.trim().is_empty() {
            continue;
        }
        if let Some(separator) = declared_separator(text) {
            splitters = vec![(separator, Splitter::new(separator))];
            continue;
        }
        first_text.get_or_insert_with(|| Cause::NoHeader(Excerpt::of(text)).at(line));

        let candidate = candidate(text, line, &mut splitters);
        if let Some(best) = best.as_ref().filter(|best| best.is_complete())
            && !candidate.as_ref().is_some_and(Candidate::is_complete)
            && (looks_like_row(text, best.separator) || (!best.commented && comment(text).is_none()))
        {
            lines.put_back();
            break;
        }
        best = best.into_iter().chain(candidate).max_by_key(|line| (line.named, !line.commented));
    }
    match best {
        Some(best) if best.named > 1 => best.header,
        _ => Err(first_text.unwrap_or_else(|| Cause::Empty.into())),
    }
}

/// Whether `line` has the three numbers that every row has.
pub(super) fn looks_like_row(line: &str, separator: u8) -> bool {
    let cells = line.split(char::from(separator)).map(|cell| cell.trim().trim_matches('"'));
    cells.filter(|cell| number::parse(cell).is_some()).count() >= 3
}

/// Excel's `sep=;` line.
fn declared_separator(line: &str) -> Option<u8> {
    let (key, value) = line.trim_start_matches('"').split_once('=')?;
    let separator = value.bytes().next().filter(|&byte| byte.is_ascii() && byte != b'"')?;
    (key.eq_ignore_ascii_case("sep") && !separator.is_ascii_alphanumeric()).then_some(separator)
}

/// `text` as a header, under the separator that finds the most columns.
fn candidate(text: &str, line: u32, splitters: &mut [(u8, Splitter)]) -> Option<Candidate> {
    let mut best: Option<Candidate> = None;
    for (separator, splitter) in splitters {
        let separator = *separator;
        if separator == b' ' && text.contains([',', ';', '\t', '|']) {
            continue;
        }
        // A first column titled `#` numbers the rows. It does not start a comment.
        let numbered = separator != b' '
            && text.split_once(char::from(separator)).is_some_and(|(first, _)| first.trim() == "#");
        let uncommented = comment(text).filter(|_| !numbered);
        let Some(cells) = splitter.split(uncommented.unwrap_or(text)) else { continue };
        let titles = titles(&cells, separator);
        let missing: Vec<_> = [TIME, ID, X, Z]
            .iter()
            .filter(|role| !role.is_among(&titles))
            .map(|role| role.names[0])
            .collect();
        let named = 4 - missing.len();
        if named > best.as_ref().map_or(0, |best| best.named) {
            let header = match Header::from_titles(&titles, separator) {
                Ok(Some(header)) => Ok(header),
                Err(cause) if missing.is_empty() => Err(cause),
                _ => Err(Cause::MissingColumns { header: Excerpt::of(text), missing: missing.join(" or ") }),
            };
            let header = header.map_err(|cause| cause.at(line));
            best = Some(Candidate { named, commented: uncommented.is_some(), separator, header });
        }
    }
    best
}

struct Title {
    text: String,
    words: String,
}

fn titles(cells: &[&str], separator: u8) -> Vec<Title> {
    let mut texts: Vec<String> = Vec::new();
    for cell in cells {
        match texts.last_mut() {
            // Splitting at spaces parts a title from its unit.
            Some(last) if separator == b' ' && cell.starts_with(['(', '[']) => last.extend([" ", cell]),
            _ => texts.push((*cell).to_owned()),
        }
    }
    texts.into_iter().map(|text| Title { words: words(&text), text }).collect()
}

fn words(title: &str) -> String {
    let mut spaced = String::new();
    let mut after_lowercase = false;
    for c in title.chars() {
        if after_lowercase && c.is_uppercase() {
            spaced.push(' ');
        }
        after_lowercase = c.is_lowercase();
        // Signs that can be a unit count as words, so that `x (%)` is not taken for metres.
        match c {
            '%' | '°' => spaced.extend([' ', c]),
            _ if c.is_alphanumeric() => spaced.extend(c.to_lowercase()),
            _ => spaced.push(' '),
        }
    }
    spaced.split_whitespace().collect::<Vec<_>>().join(" ")
}

impl Header {
    /// Whether `cells` is this header again, as where two files were joined.
    pub(super) fn is_repeated_by(&self, cells: &[&str]) -> bool {
        matches!(Self::from_titles(&titles(cells, self.separator), self.separator), Ok(Some(h)) if h == *self)
    }

    /// `None` if a required column is missing.
    fn from_titles(titles: &[Title], separator: u8) -> Result<Option<Header>, Cause> {
        let axes = [X.column(titles)?, Y.column(titles)?, Z.column(titles)?];
        let (Some(time), Some(id), [Some(_), _, Some(_)]) = (TIME.column(titles)?, ID.column(titles)?, axes)
        else {
            return Ok(None);
        };
        let stated = axes.iter().flatten().find(|axis| axis.unit.is_some_and(|unit| unit != METRE_UM));
        let bare = axes.iter().flatten().find(|axis| axis.unit.is_none());
        if let (Some(stated), Some(bare)) = (stated, bare) {
            let [stated, bare] = [stated, bare].map(|axis| Excerpt::of(&titles[axis.index].text));
            return Err(Cause::PartialUnits { stated, bare });
        }
        Ok(Some(Header { separator, width: titles.len(), time, id, axes }))
    }
}

impl Role {
    /// For each of this role's names that `title` starts with: whether it is an alias, and the words left.
    fn readings<'a>(&self, title: &'a Title) -> impl Iterator<Item = (bool, &'a str)> {
        let takes_unit = !self.units.is_empty();
        self.names.iter().enumerate().filter_map(move |(rank, name)| {
            match title.words.strip_prefix(name)? {
                "" => Some((rank > 0, "")),
                rest => Some((rank > 0, rest.strip_prefix(' ').filter(|_| takes_unit)?)),
            }
        })
    }

    fn is_among(&self, titles: &[Title]) -> bool {
        titles.iter().any(|title| self.readings(title).next().is_some())
    }

    fn unit(&self, words: &str) -> Option<u64> {
        let words = words.strip_prefix("in ").unwrap_or(words);
        self.units.iter().find(|(spellings, _)| spellings.contains(&words)).map(|&(_, size)| size)
    }

    fn column(&self, titles: &[Title]) -> Result<Option<Column>, Cause> {
        let name = self.names[0];
        let excerpt = |index: usize| Excerpt::of(&titles[index].text);
        let mut fits = Vec::new();
        let mut unknown = None;
        for (index, title) in titles.iter().enumerate() {
            for (alias, rest) in self.readings(title) {
                match self.unit(rest) {
                    None if !rest.is_empty() => unknown = unknown.or(Some(index)),
                    unit => fits.push((alias, Column { name, index, unit })),
                }
            }
        }
        fits.sort_by_key(|&(alias, _)| alias);
        match (&fits[..], unknown) {
            ([(a, first), (b, second), ..], _) if a == b => Err(Cause::RepeatedColumn {
                column: name,
                first: excerpt(first.index),
                second: excerpt(second.index),
            }),
            ([(_, column), ..], _) => Ok(Some(*column)),
            ([], Some(index)) => {
                Err(Cause::UnknownUnit { column: name, title: excerpt(index), units: self.unit_list })
            }
            ([], None) => Ok(None),
        }
    }
}
