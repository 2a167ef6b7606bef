//! From JSON to words. Nothing is guessed: no field has a default, and no value is clamped or cut to fit.
//!
//! An error names the field, and quotes only a few characters of the input.

use crate::packing::bytes_to_words;
use crate::schema::word_ranges;
use crate::{FieldDef, Invalid, Record, Shape};
use serde_json::Value;

impl Record {
    /// Reads and checks what [`RecordDef::to_json`](crate::RecordDef::to_json) wrote. Any integer or id may be a
    /// number, or its digits as text.
    pub fn read_json(&self, json: &Value) -> Result<Vec<u64>, Invalid> {
        let mut words = vec![0; self.words()];
        fields(&self.def().fields, json, &mut words).map_err(prefix_path(&self.def().name))?;
        self.check(&words).map(|()| words)
    }
}

/// The callers fill in the field's path, through [`prefix_path`].
fn invalid_value(reason: String) -> Invalid {
    Invalid { field: String::new(), reason }
}

fn prefix_path(prefix: impl std::fmt::Display) -> impl FnOnce(Invalid) -> Invalid {
    move |Invalid { field, reason }| Invalid { field: format!("{prefix}{field}"), reason }
}

fn must_be(what: &str) -> Invalid {
    invalid_value(format!("must be {what}"))
}

fn fields(defs: &[FieldDef], json: &Value, words: &mut [u64]) -> Result<(), Invalid> {
    let members = json.as_object().ok_or_else(|| must_be("an object"))?;
    if let Some(unknown) = members.keys().find(|name| defs.iter().all(|def| def.name != **name)) {
        return Err(invalid_value(format!("has no field {:?}", format!("{unknown:.64}"))));
    }
    for (def, at) in word_ranges(defs) {
        let parsed = match members.get(&def.name) {
            Some(member) => value(&def.shape, member, &mut words[at]),
            None => Err(invalid_value("is missing".to_owned())),
        };
        parsed.map_err(prefix_path(format_args!(".{}", def.name)))?;
    }
    Ok(())
}

fn integer(json: &Value, width: u8, signed: bool) -> Result<u64, Invalid> {
    let (min, max) = if signed { (-1 << (width - 1), (1 << (width - 1)) - 1) } else { (0, (1 << width) - 1) };
    let number = json.as_number().and_then(|number| number.as_i128()).or_else(|| json.as_str()?.parse().ok());
    match number.ok_or_else(|| must_be("an integer"))? {
        number if (min..=max).contains(&number) => Ok(number as u64),
        number => Err(invalid_value(format!("is {number}, which its type cannot hold"))),
    }
}

fn float(json: &Value, width: u8) -> Result<u64, Invalid> {
    let number = json.as_f64().ok_or_else(|| must_be("a number"))?;
    let rounded = if width == 32 { f64::from(number as f32) } else { number };
    if !rounded.is_finite() {
        return Err(invalid_value(format!("is {number:e}, which its type cannot hold")));
    }
    Ok(rounded.to_bits())
}

fn from_hex(text: &str) -> Option<Vec<u8>> {
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    text.as_bytes().chunks(2).map(|pair| Some((digit(&pair[0])? << 4 | digit(pair.get(1)?)?) as u8)).collect()
}

fn check_capacity(len: usize, capacity: usize) -> Result<(), Invalid> {
    if len > capacity {
        return Err(invalid_value(format!("has length {len}, above its capacity of {capacity}")));
    }
    Ok(())
}

fn items(item: &Shape, json: &[Value], words: &mut [u64]) -> Result<(), Invalid> {
    for (index, json) in json.iter().enumerate() {
        let words = &mut words[index * item.words()..][..item.words()];
        value(item, json, words).map_err(prefix_path(format_args!("[{index}]")))?;
    }
    Ok(())
}

fn array(len: usize, item: &Shape, json: &Value, words: &mut [u64]) -> Result<(), Invalid> {
    let json = json.as_array().filter(|json| json.len() == len);
    items(item, json.ok_or_else(|| must_be(&format!("an array of {len}")))?, words)
}

fn value(shape: &Shape, json: &Value, words: &mut [u64]) -> Result<(), Invalid> {
    match shape {
        Shape::Bool => words[0] = json.as_bool().ok_or_else(|| must_be("true or false"))?.into(),
        Shape::Int { width, signed } => words[0] = integer(json, *width, *signed)?,
        Shape::Timer | Shape::Space => words[0] = integer(json, 64, false)?,
        Shape::Teleports => words[0] = integer(json, 8, false)?,
        Shape::Float { width } => words[0] = float(json, *width)?,
        Shape::Angle => words[0] = float(json, 32)?,
        Shape::Vector { len, width } => array((*len).into(), &Shape::Float { width: *width }, json, words)?,
        Shape::Position => array(3, &Shape::Float { width: 64 }, json, words)?,
        Shape::Quat => array(4, &Shape::Float { width: 32 }, json, words)?,
        Shape::Enum { variants } => {
            let Some((_, number)) = variants.iter().find(|(name, _)| json == name) else {
                let names = Vec::from_iter(variants.iter().map(|(name, _)| name.as_str()));
                return Err(must_be(&format!("one of {:.256}", names.join(", "))));
            };
            words[0] = (*number).into();
        }
        Shape::Entity if json.is_null() => words[0] = 0,
        Shape::Entity => {
            let id = integer(json, 64, false).ok().filter(|id| *id != 0);
            words[0] = id.ok_or_else(|| must_be("an entity's id, or null"))?;
        }
        Shape::Text { capacity } => {
            let text = json.as_str().ok_or_else(|| must_be("text"))?;
            check_capacity(text.len(), *capacity)?;
            bytes_to_words(text.as_bytes(), words);
        }
        Shape::Bytes { capacity } => {
            let bytes = json.as_str().and_then(from_hex).ok_or_else(|| must_be("pairs of hex digits"))?;
            check_capacity(bytes.len(), *capacity)?;
            bytes_to_words(&bytes, words);
        }
        Shape::Array { len, item } => array(*len, item, json, words)?,
        Shape::List { capacity, item } => {
            let json = json.as_array().ok_or_else(|| must_be("an array"))?;
            check_capacity(json.len(), *capacity)?;
            words[0] = json.len() as u64;
            items(item, json, &mut words[1..])?;
        }
        Shape::Struct { fields: defs } => fields(defs, json, words)?,
    }
    Ok(())
}
