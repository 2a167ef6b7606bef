//! An entity that a zone has written lately: what its row holds, what its log adds, and how to log its next write.

use crate::encoding::delta::{self, Delta, MAX_CHAIN};
use crate::encoding::difference;
use crate::{MAX_DRIFT_CELLS, Row};
use worldmesh_model::Generation;

/// What writing a row costs beyond its state, in bytes of deltas. It is more than the row's overhead, since a row also
/// takes far more of the database's time.
const ROW_COST_BYTES: usize = 1024;

/// A write that can go in the log.
pub(super) struct Logged {
    pub delta: Delta,
    /// Whether it should go to the row too, since that has become a poor base or names a cell too far away.
    pub is_row_outdated: bool,
    body: Vec<u8>,
}

#[derive(Clone, Debug)]
pub(super) struct Saved {
    /// Its row, with no state or client.
    row: Row,
    /// Its row's body.
    base: Box<[u8]>,
    /// The body that its deltas make, if it has any.
    logged: Option<Box<[u8]>>,
    /// The last commit that wrote its row, or began a chain of deltas.
    number: u64,
    /// The length of that chain.
    chain: usize,
    /// The length of its shortest delta that began a chain.
    shortest: usize,
    /// By how much the others have been longer than that, which is what a newer base would have saved.
    excess: usize,
}

impl Saved {
    /// Commit `number` has written its row.
    pub fn new(row: &Row, number: u64) -> Self {
        Self {
            row: Row { state: Vec::new(), client: Vec::new(), ..*row },
            base: delta::body(row).into(),
            logged: None,
            number,
            chain: 0,
            shortest: usize::MAX,
            excess: 0,
        }
    }

    /// A chain that began in commit `number` makes `current` of its row. The next delta begins another.
    pub fn with_chain(row: &Row, current: &Row, number: u64) -> Self {
        Self { logged: Some(delta::body(current).into()), chain: MAX_CHAIN, ..Self::new(row, number) }
    }

    pub fn number(&self) -> u64 {
        self.number
    }

    pub fn generation(&self) -> Generation {
        self.row.generation
    }

    /// The entity, if the log has anything newer than its row.
    pub fn current(&self) -> Option<Row> {
        let mut row = self.row.clone();
        delta::set_body(&mut row, self.logged.as_ref()?).expect("it was made from a row");
        Some(row)
    }

    /// `None` if it has changed in a way that only its row can hold. No chain that began before commit `chain_from`
    /// goes on.
    pub fn log(&self, row: &Row, chain_from: u64) -> Option<Logged> {
        let header = |row: &Row| (row.generation, row.kind, row.seed, row.session, row.cell.space);
        if header(row) != header(&self.row) {
            return None;
        }
        let body = delta::body(row);
        let previous = self.logged.as_ref().filter(|_| self.number >= chain_from && self.chain < MAX_CHAIN);
        let difference = difference::between(previous.unwrap_or(&self.base), &body);
        let drift = row.cell.x.abs_diff(self.row.cell.x).max(row.cell.z.abs_diff(self.row.cell.z));
        Some(Logged {
            delta: Delta { is_chained: previous.is_some(), difference },
            is_row_outdated: drift > MAX_DRIFT_CELLS || self.excess > self.base.len() + ROW_COST_BYTES,
            body,
        })
    }

    /// Commit `number` has logged it.
    pub fn advance(&mut self, Logged { delta, body, .. }: Logged, number: u64) {
        if !delta.is_chained {
            self.number = number;
            self.chain = 0;
            self.shortest = self.shortest.min(delta.difference.len());
            self.excess += delta.difference.len() - self.shortest;
        }
        self.chain += 1;
        self.logged = Some(body.into());
    }
}
