//! Reads one line as a header: its separator, and each column's place and unit.
//!
//! A title that starts like a needed column but goes on in an unknown way, such as `y (furlongs)`, is refused
//! unless another column fits. Ignoring it or dropping its unit would misread the file.

use super::cells::{NON_SPACE_SEPARATORS, Splitter, comment};
use super::excerpt::excerpt;
use std::char::REPLACEMENT_CHARACTER;

pub(super) const SECOND_NS: i64 = 1_000_000_000;
pub(super) const METRE_UM: i64 = 1_000_000;

/// The column of a recording that holds height. It changes places with y, which is up in a world.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
#[allow(missing_docs, reason = "clap would show a line of help for each axis")]
pub enum UpAxis {
    X,
    Y,
    Z,
}

/// A column to look for. Titles are compared as lowercase words, so `Pos_X [cm]` is `pos x cm`.
struct Field {
    /// The first is the proper name, and wins when a file has several.
    names: &'static [&'static str],
    /// The spellings of each unit, and its size in nanoseconds or micrometres.
    units: &'static [(&'static [&'static str], i64)],
}

const TIME_UNITS: &[(&[&str], i64)] = &[
    (&["s", "sec", "secs", "second", "seconds"], SECOND_NS),
    (&["ms", "msec", "millis", "milliseconds"], 1_000_000),
    (&["us", "µs", "μs", "\u{fffd}s", "usec", "microseconds"], 1_000),
    (&["ns", "nsec", "nanoseconds"], 1),
    (&["min", "minutes"], 60 * SECOND_NS),
];
const LENGTH_UNITS: &[(&[&str], i64)] = &[
    (&["m", "metre", "metres", "meter", "meters"], METRE_UM),
    (&["cm", "centimetres", "centimeters"], 10_000),
    (&["mm", "millimetres", "millimeters"], 1_000),
    (&["km", "kilometres", "kilometers"], 1_000 * METRE_UM),
    (&["ft", "feet"], 304_800),
    (&["yd", "yards"], 914_400),
];
const TIME: Field = Field { names: &["t", "time", "timestamp", "time stamp"], units: TIME_UNITS };
const ID: Field = Field { names: &["id", "entity id", "track id", "entity"], units: &[] };
const X: Field = axis(&["x", "pos x", "position x", "x pos", "x position", "posx", "xpos"]);
const Y: Field = axis(&["y", "pos y", "position y", "y pos", "y position", "posy", "ypos"]);
const Z: Field = axis(&["z", "pos z", "position z", "z pos", "z position", "posz", "zpos"]);

const fn axis(names: &'static [&'static str]) -> Field {
    Field { names, units: LENGTH_UNITS }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Column {
    pub(super) name: &'static str,
    pub(super) index: usize,
    /// In nanoseconds or micrometres, if the title states one.
    pub(super) unit: Option<i64>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Header {
    pub(super) separator: u8,
    pub(super) width: usize,
    pub(super) time: Column,
    pub(super) id: Column,
    /// The columns for the world's x, y and z. Only height can be absent.
    pub(super) axes: [Option<Column>; 3],
}

/// A line that may be the header.
pub(super) struct Candidate {
    pub(super) separator: u8,
    pub(super) is_comment: bool,
    /// How many of the four required columns it lacks.
    pub(super) missing: usize,
    pub(super) header: Result<Header, String>,
}

impl Candidate {
    /// `None` if `line` names fewer than two columns when it is split at `separator`.
    pub(super) fn parse(line: &str, separator: u8, splitter: &mut Splitter, up: UpAxis) -> Option<Self> {
        if separator == b' ' && line.contains(NON_SPACE_SEPARATORS) {
            return None;
        }
        // A first column titled `#` numbers the rows. It does not start a comment.
        let is_numbered = separator != b' '
            && line.split_once(char::from(separator)).is_some_and(|(first, _)| first.trim() == "#");
        let comment = comment(line).filter(|_| !is_numbered);
        let titles = titles(&splitter.split(comment.unwrap_or(line).as_bytes(), separator)?, separator);
        let [x, height, z] = match up {
            UpAxis::X => [Y, X, Z],
            UpAxis::Y => [X, Y, Z],
            UpAxis::Z => [X, Z, Y],
        };
        let is_missing = |field: &&Field| field.find(&titles) == Ok(None);
        let missing: Vec<_> =
            [&TIME, &ID, &x, &z].into_iter().filter(is_missing).map(|it| it.names[0]).collect();
        let header = match missing.len() {
            0 => Header::new(&titles, separator, [&x, &height, &z]),
            1 | 2 => Err(format!(
                "the header {} has no column {}; name the columns t,id,x,y,z ({} is up, and optional; --up \
                 names another axis)",
                excerpt(line),
                missing.join(" or "),
                height.names[0],
            )),
            _ => return None,
        };
        Some(Self { separator, is_comment: comment.is_some(), missing: missing.len(), header })
    }
}

impl Header {
    /// `titles` must name every required column.
    fn new(titles: &[Title], separator: u8, [x, y, z]: [&Field; 3]) -> Result<Self, String> {
        let axes = [x.find(titles)?, y.find(titles)?, z.find(titles)?];
        let time = TIME.find(titles)?.expect("it is named");
        let id = ID.find(titles)?.expect("it is named");
        let scaled = axes.iter().flatten().find(|axis| axis.unit.is_some_and(|unit| unit != METRE_UM));
        let bare = axes.iter().flatten().find(|axis| axis.unit.is_none());
        if let (Some(scaled), Some(bare)) = (scaled, bare) {
            let [scaled, bare] = [scaled, bare].map(|axis| excerpt(&titles[axis.index].text));
            return Err(format!("column {scaled} has a unit but {bare} has none; give each axis its unit"));
        }
        Ok(Self { separator, width: titles.len(), time, id, axes })
    }
}

struct Title {
    text: String,
    words: String,
}

fn titles(cells: &[&[u8]], separator: u8) -> Vec<Title> {
    let mut texts: Vec<String> = Vec::new();
    for cell in cells.iter().map(|cell| String::from_utf8_lossy(cell)) {
        match texts.last_mut() {
            // Splitting at spaces parts a title from its unit.
            Some(last) if separator == b' ' && cell.starts_with(['(', '[']) => last.extend([" ", &cell]),
            _ => texts.push(cell.into_owned()),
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
        // Whatever can be a unit is kept, so that `x (%)` is not taken for metres.
        match c {
            '%' | '°' => spaced.extend([' ', c]),
            _ if c.is_alphanumeric() || c == REPLACEMENT_CHARACTER => spaced.extend(c.to_lowercase()),
            _ => spaced.push(' '),
        }
    }
    spaced.split_whitespace().collect::<Vec<_>>().join(" ")
}

impl Field {
    /// The words of `title` that follow `name`, if it starts with that name.
    fn words_after<'a>(&self, name: &str, title: &'a Title) -> Option<&'a str> {
        match title.words.strip_prefix(name)? {
            "" => Some(""),
            _ if self.units.is_empty() => None,
            // A code page's no-break space may stand before the unit.
            rest => rest.trim_start_matches(REPLACEMENT_CHARACTER).strip_prefix(' '),
        }
    }

    /// This field's column, or `None` if no title starts with any of its names.
    fn find(&self, titles: &[Title]) -> Result<Option<Column>, String> {
        let name = self.names[0];
        let mut unknown_unit = None;
        for names in [&self.names[..1], &self.names[1..]] {
            let mut found: Option<Column> = None;
            for (index, title) in titles.iter().enumerate() {
                for rest in names.iter().filter_map(|name| self.words_after(name, title)) {
                    let spelling = rest.strip_prefix("in ").unwrap_or(rest);
                    let unit = self.units.iter().find(|unit| unit.0.contains(&spelling)).map(|unit| unit.1);
                    if unit.is_none() && !rest.is_empty() {
                        unknown_unit.get_or_insert(title);
                    } else if let Some(first) = found.replace(Column { name, index, unit }) {
                        let [first, second] = [&titles[first.index].text, &title.text].map(excerpt);
                        return Err(format!("columns {first} and {second} could both be {name}; rename one"));
                    }
                }
            }
            if found.is_some() {
                return Ok(found);
            }
        }
        let Some(title) = unknown_unit else { return Ok(None) };
        let units: Vec<_> = self.units.iter().map(|(spellings, _)| spellings[0]).collect();
        Err(format!(
            "column {} is not {name} in a known unit; name it {name}, alone or with one of ({})",
            excerpt(&title.text),
            units.join("), ("),
        ))
    }
}
