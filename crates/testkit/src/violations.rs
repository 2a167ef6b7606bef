//! A count of broken promises, with the text of the first few.

const EXAMPLES: usize = 10;

/// The promises that were found broken.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Violations {
    /// How many there were.
    pub count: u64,
    /// The first few.
    pub examples: Vec<String>,
    keeps_all: bool,
}

impl Violations {
    /// An empty list that keeps the text of every violation.
    #[doc(hidden)]
    pub fn in_full() -> Self {
        Self { keeps_all: true, ..Self::default() }
    }

    /// Records one.
    #[doc(hidden)]
    pub fn add(&mut self, what: String) {
        self.count += 1;
        if self.keeps_all || self.examples.len() < EXAMPLES {
            self.examples.push(what);
        }
    }

    /// Records all of `other`'s.
    #[doc(hidden)]
    pub fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.examples
            .extend(other.examples.iter().take(EXAMPLES.saturating_sub(self.examples.len())).cloned());
    }
}
