//! One kind, compiled: where its components lie in its words, and what each role sees of them.

use crate::bytes::put_varint;
use crate::schema::word_ranges;
use crate::tagged::Unknown;
use crate::{
    Component, Grid, Invalid, KindDef, Persistence, Pose, Record, Role, Schema, SchemaError, Shape,
    Unreadable, View,
};
use crate::{built_in, tagged, with_words};
use std::ops::Range;

/// One component of a kind.
#[derive(Clone, Debug)]
pub struct Part {
    /// Its fields.
    pub record: Record,
    /// When it is saved.
    pub persistence: Persistence,
    /// Whether its controller gets it exactly.
    pub predicted: bool,
    /// Whether an entity may lack it. Its words then end in one more, which is 1 if it is there. If not, all are 0.
    pub optional: bool,
    /// Where it lies in the entity's words.
    pub words: Range<usize>,
    /// Where its timer lies in its own words.
    pub timer: Option<usize>,
    /// Where its count of teleports lies in its own words.
    pub teleports: Option<usize>,
    /// A bit for each part that it requires.
    requires: u64,
}

impl Part {
    /// Its fields' words among an entity's, unless the entity lacks it.
    pub fn of<'a>(&self, words: &'a [u64]) -> Option<&'a [u64]> {
        (!self.optional || words[self.words.end - 1] != 0)
            .then(|| &words[self.words.start..][..self.record.words()])
    }
}

/// A compiled [`KindDef`].
#[derive(Clone, Debug)]
pub struct Layout {
    def: KindDef,
    version: u32,
    parts: Vec<Part>,
    pose: Option<Pose>,
    stored: bool,
    /// The words of each of the declaration's constants.
    constants: Vec<Vec<u64>>,
    views: Vec<View>,
}

impl Layout {
    pub(crate) fn compile(schema: &Schema, def: &KindDef, grid: Grid) -> Result<Self, SchemaError> {
        let mut parts = Vec::new();
        let mut start = 0;
        for component in def.components.iter().filter_map(|id| schema.find_component(*id)) {
            let record = Record::compile(&component.record, grid)?;
            let optional = def.optional.contains(&component.record.id);
            let words = start..start + record.words() + usize::from(optional);
            start = words.end;
            let timer = word_ranges(&component.record.fields).find(|(field, _)| field.shape == Shape::Timer);
            let teleports =
                word_ranges(&component.record.fields).find(|(field, _)| field.shape == Shape::Teleports);
            let required = def.components.iter().rev().map(|id| u64::from(component.requires.contains(id)));
            parts.push(Part {
                record,
                persistence: component.persistence,
                predicted: component.predicted,
                optional,
                words,
                timer: timer.map(|(_, at)| at.start),
                teleports: teleports.map(|(_, at)| at.start),
                requires: required.fold(0, |bits, bit| bits << 1 | bit),
            });
        }
        let constants = def.constants.iter().map(|constant| {
            let record = Record::compile(&constant.record, grid)?;
            let mut words = vec![0; record.words()];
            let in_constant = |error| SchemaError(format!("in the constant of {}, {error}", def.name));
            record.read_tagged(&constant.value, &mut words).map_err(in_constant).map(|()| words)
        });
        let is_saved = |part: &Part| {
            part.persistence != Persistence::Transient && built_in::def(part.record.def().id).is_none()
        };
        Ok(Self {
            def: def.clone(),
            version: schema.settings.version,
            pose: Pose::find(parts.iter().map(|part| part.record.def())),
            stored: parts.iter().any(is_saved),
            parts,
            constants: constants.collect::<Result<_, _>>()?,
            views: Role::ALL
                .iter()
                .map(|role| View::compile(schema, def, *role, grid))
                .collect::<Result<_, _>>()?,
        })
    }

    /// Its declaration.
    #[inline]
    pub fn def(&self) -> &KindDef {
        &self.def
    }

    /// Its components, in declaration order.
    #[inline]
    pub fn parts(&self) -> &[Part] {
        &self.parts
    }

    /// The index among [`Self::parts`] of the component with this id.
    #[inline]
    pub fn part(&self, component: u16) -> Option<usize> {
        self.def.components.iter().position(|id| *id == component)
    }

    /// The same for `C`.
    #[inline]
    pub fn part_of<C: Component>(&self) -> Option<usize> {
        self.part(C::ID).filter(|index| self.parts[*index].record.words() == C::WORDS)
    }

    /// A bit for each part that `wanted` picks.
    pub fn mask(&self, wanted: impl Fn(&Part) -> bool) -> u64 {
        self.parts.iter().rev().fold(0, |bits, part| bits << 1 | u64::from(wanted(part)))
    }

    /// Where its position and facing are, unless it is placeless.
    #[inline]
    pub fn pose(&self) -> Option<&Pose> {
        self.pose.as_ref()
    }

    /// The same, if they are in this part.
    #[inline]
    pub fn pose_in(&self, part: usize) -> Option<&Pose> {
        self.pose().filter(|pose| pose.part == part)
    }

    /// How many words an entity takes.
    pub fn words(&self) -> usize {
        self.parts.last().map_or(0, |part| part.words.end)
    }

    /// Whether entities of this kind have a row in the store.
    pub fn is_stored(&self) -> bool {
        self.stored
    }

    /// Its constant of this type.
    pub fn constant<C: Component>(&self) -> Option<C> {
        self.constant_words(C::ID).filter(|words| words.len() == C::WORDS).map(C::read)
    }

    /// The words of its constant with this id.
    pub fn constant_words(&self, id: u16) -> Option<&[u64]> {
        Some(&self.constants[self.def.constants.iter().position(|def| def.record.id == id)?])
    }

    /// What `role` sees.
    #[inline]
    pub fn view(&self, role: Role) -> &View {
        &self.views[role as usize]
    }

    /// The component `C` in an entity's words.
    pub fn read<C: Component>(&self, words: &[u64]) -> Option<C> {
        self.parts[self.part_of::<C>()?].of(words).map(C::read)
    }

    /// Checks every component of an entity.
    pub fn check(&self, words: &[u64]) -> Result<(), Invalid> {
        for part in &self.parts {
            if let Some(words) = part.of(words) {
                part.record.check(words)?;
            }
        }
        self.check_presence(self.mask(|part| part.of(words).is_none()))
    }

    /// Checks that an entity which lacks the parts with these bits has all that its others require.
    pub fn check_presence(&self, lacks: u64) -> Result<(), Invalid> {
        let name = |part: &Part| part.record.def().name.clone();
        for (index, part) in self.parts.iter().enumerate() {
            let is_present = lacks >> index & 1 == 0;
            if is_present && part.requires & lacks != 0 {
                let missing = &self.parts[(part.requires & lacks).trailing_zeros() as usize];
                return Err(Invalid { field: name(part), reason: format!("requires {}", name(missing)) });
            }
        }
        Ok(())
    }

    /// Quantises a whole checked entity for `role`, with the claim lane and the trailer left at zero.
    pub fn pack(&self, role: Role, words: &[u64]) -> Vec<u32> {
        let view = self.view(role);
        let mut lanes = vec![0; view.widths().len()];
        for (index, part) in self.parts.iter().enumerate() {
            view.pack(index, &words[part.words.clone()], &mut lanes);
        }
        lanes
    }

    /// The component `C` as `role` sees it in `lanes`, with hidden fields at their defaults. `None` if the
    /// entity lacks it or the role sees none of its fields.
    pub fn get<C: Component>(&self, role: Role, lanes: &[u32]) -> Option<C> {
        self.unpack(role, lanes)
            .filter(|_| self.part(C::ID).is_some_and(|part| self.view(role).shows(part, lanes)))
    }

    /// The same from the private lanes too, and whether or not an optional one is there.
    pub fn unpack<C: Component>(&self, role: Role, lanes: &[u32]) -> Option<C> {
        let part = self.part_of::<C>()?;
        Some(with_words(C::WORDS, |words| {
            C::default().write(words);
            self.view(role).unpack(part, lanes, words);
            C::read(words)
        }))
    }

    /// Whether a part differs between two states that `role` sees.
    pub fn differs(&self, role: Role, part: usize, a: &[u32], b: &[u32]) -> bool {
        self.view(role).differs(part, a, b) || self.pose_in(part).is_some() && a[..3] != b[..3]
    }

    /// A checked entity in the tagged form. Transient components are included only with `transient`.
    pub fn write_tagged(&self, words: &[u64], transient: bool) -> Vec<u8> {
        let mut out = vec![tagged::FORMAT];
        put_varint(&mut out, self.version.into());
        for part in self.parts.iter().filter(|part| transient || part.persistence != Persistence::Transient) {
            if let Some(words) = part.of(words) {
                put_varint(&mut out, part.record.def().id.into());
                tagged::put_delimited(&mut out, |out| part.record.write_tagged(words, out));
            }
        }
        out
    }

    /// Reads and checks what [`Self::write_tagged`] wrote. An optional component that it lacks is absent. Anything
    /// else that it lacks keeps its words, which should start as the components' defaults.
    ///
    /// What an earlier version of the game stored and this one does not is skipped, since no patch is accepted that
    /// has not given it up.
    pub fn read_tagged(&self, bytes: &[u8], words: &mut [u64]) -> Result<(), Unreadable> {
        let (version, mut reader) = tagged::open_entity(bytes)?;
        let mut found = 0u64;
        let unknown = Unknown::in_version(version, self.version)?;
        while !reader.is_empty() {
            let is_kept = |index: &usize| {
                unknown == Unknown::Refuse || self.parts[*index].persistence != Persistence::Transient
            };
            let index = self.part(reader.varint()?).filter(is_kept);
            let fields = reader.prefixed()?;
            let Some(index) = index else {
                unknown.skip_or_refuse("it has a component that its kind lacks")?;
                continue;
            };
            let def = self.parts[index].record.def();
            let words = &mut words[self.parts[index].words.clone()];
            tagged::read_fields(fields, unknown, &def.name, &def.fields, words)?;
            found |= 1 << index;
        }
        for (index, part) in self.parts.iter().enumerate().filter(|(_, part)| part.optional) {
            if found >> index & 1 == 0 {
                words[part.words.clone()].fill(0);
            } else {
                words[part.words.end - 1] = 1;
            }
        }
        Ok(self.check(words)?)
    }
}
