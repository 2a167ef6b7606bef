//! One component, input or message, compiled: its check and its two byte forms.

use crate::bytes::{Malformed, Reader};
use crate::packing::{Compiler, Plan};
use crate::tagged::Unknown;
use crate::{Grid, Invalid, RecordDef, SchemaError, Shape, Unreadable, schema, tagged};

/// A compiled [`RecordDef`].
#[derive(Clone, Debug)]
pub struct Record {
    def: RecordDef,
    words: usize,
    plan: Plan,
    widths: Vec<u8>,
}

impl Record {
    pub(crate) fn compile(def: &RecordDef, grid: Grid) -> Result<Self, SchemaError> {
        let has_position = def.fields.iter().any(|field| field.shape == Shape::Position);
        let mut compiler = if has_position { Compiler::entity(grid) } else { Compiler::record(grid) };
        let mut plan = Plan::default();
        compiler.fields(&mut plan, &def.name, &def.fields, false, |_| true)?;
        Ok(Self { def: def.clone(), words: schema::words(&def.fields), plan, widths: compiler.widths })
    }

    /// Its declaration.
    pub fn def(&self) -> &RecordDef {
        &self.def
    }

    /// How many words a value takes.
    #[inline]
    pub fn words(&self) -> usize {
        self.words
    }

    /// The allowed value that is nearest to zero.
    pub fn blank(&self) -> Vec<u64> {
        let mut words = vec![0; self.words];
        tagged::blank_fields(&self.def.fields, &mut words);
        words
    }

    /// Refuses NaN, infinity and whatever is out of range.
    #[inline]
    pub fn check(&self, words: &[u64]) -> Result<(), Invalid> {
        self.plan.check(words)
    }

    /// Moves a value `share` of the way to another, as [`blend`](crate::blend) does.
    pub fn blend(&self, from: &mut [u64], to: &[u64], share: f32) {
        crate::blend::blend_words(&self.def.fields, from, to, share);
    }

    /// Appends a checked value at full precision.
    pub fn write_tagged(&self, words: &[u64], out: &mut Vec<u8>) {
        tagged::put_fields(out, &self.def.fields, words);
    }

    /// Reads and checks what [`Self::write_tagged`] wrote. Fields that it lacks keep their words.
    pub fn read_tagged(&self, bytes: &[u8], words: &mut [u64]) -> Result<(), Unreadable> {
        tagged::read_fields(bytes, Unknown::Refuse, &self.def.name, &self.def.fields, words)?;
        Ok(self.check(words)?)
    }

    /// Appends a checked value, quantised, with each lane in as few whole bytes as its width needs.
    pub(crate) fn write_packed(&self, words: &[u64], out: &mut Vec<u8>) {
        let mut lanes = vec![0; self.widths.len()];
        self.plan.pack(words, &mut lanes);
        for (lane, width) in lanes.iter().zip(&self.widths) {
            out.extend(&lane.to_le_bytes()[..usize::from(width.div_ceil(8))]);
        }
    }

    /// Reads and checks what [`Self::write_packed`] wrote.
    pub(crate) fn read_packed(&self, bytes: &[u8], words: &mut [u64]) -> Result<(), Unreadable> {
        let mut reader = Reader::new(bytes);
        let mut lanes = Vec::with_capacity(self.widths.len());
        for width in &self.widths {
            let digits = reader.take(usize::from(width.div_ceil(8)))?;
            let lane = digits.iter().rev().fold(0, |sum, byte| sum << 8 | u32::from(*byte));
            if u64::from(lane) >> width != 0 {
                return Err(Malformed("a number is wider than its field").into());
            }
            lanes.push(lane);
        }
        if !reader.is_empty() {
            return Err(Malformed("it is too long").into());
        }
        self.plan.unpack(&lanes, words);
        Ok(self.check(words)?)
    }
}
