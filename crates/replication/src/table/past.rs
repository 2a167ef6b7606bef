//! The states that rows have had lately, for rewinding. Each change leaves the state before it in one log, linked to
//! that row's earlier ones, so what does not change costs nothing.
//!
//! ```text
//! former = until (2 words), earlier (2 words), lanes
//! ```
//!
//! `until` is the first tick at whose end the row no longer had those lanes, and `earlier` is the number of its state
//! before them. A state's number says which page it is in, and where.

use super::{Replica, Table};
use std::collections::VecDeque;
use worldmesh_model::Tick;

/// The log grows and shrinks by pages of this many words, so a change seldom allocates and nothing is ever moved. A
/// state that is larger has a page to itself.
const PAGE_WORDS: usize = 1 << 13;
const HEAD_WORDS: usize = 4;

#[derive(Debug)]
struct Page {
    /// The latest in it.
    until: Tick,
    words: Vec<u32>,
}

#[derive(Debug)]
pub(super) struct Past {
    ticks: u64,
    pages: VecDeque<Page>,
    /// The number of the first page. None has number 0, so no state has.
    first: u64,
}

impl Past {
    pub(super) fn new(ticks: u64) -> Self {
        Self { ticks, pages: VecDeque::new(), first: 1 }
    }

    /// `row` is about to get its state of `tick`.
    #[inline]
    pub(super) fn keep(&mut self, row: &mut Replica, tick: Tick) {
        if self.ticks > 0 {
            row.past.1 = self.push(tick, row.past.1, &row.lanes);
        }
    }

    /// Gives the state's number.
    fn push(&mut self, until: Tick, earlier: u64, lanes: &[u32]) -> u64 {
        if self.pages.back().is_none_or(|page| page.words.len() + HEAD_WORDS + lanes.len() > PAGE_WORDS) {
            self.pages.push_back(Page { until, words: Vec::with_capacity(PAGE_WORDS) });
        }
        let last = self.pages.len() - 1;
        let page = &mut self.pages[last];
        let number = (self.first + last as u64) * PAGE_WORDS as u64 + page.words.len() as u64;
        page.until = page.until.max(until);
        page.words.extend([until.0, until.0 >> 32, earlier, earlier >> 32].map(|half| half as u32));
        page.words.extend_from_slice(lanes);
        number
    }

    /// The `until`, `earlier` and `len` lanes of a state that is still kept.
    fn get(&self, number: u64, len: usize) -> Option<(Tick, u64, &[u32])> {
        let page = self.pages.get((number / PAGE_WORDS as u64).checked_sub(self.first)? as usize)?;
        let (head, lanes) = page.words[(number % PAGE_WORDS as u64) as usize..].split_at(HEAD_WORDS);
        let wide = |at: usize| u64::from(head[at]) | u64::from(head[at + 1]) << 32;
        Some((Tick(wide(0)), wide(2), &lanes[..len]))
    }
}

impl Table {
    /// What `row` held at the end of `tick`, which is at most `rewind_s` ago, unless it was not in the table then.
    pub fn lanes_at<'a>(&'a self, row: &'a Replica, tick: Tick) -> Option<&'a [u32]> {
        let ((born, mut number), mut lanes) = (row.past, &row.lanes[..]);
        // A row keeps its kind, so all its states are of one length.
        while let Some((until, earlier, former)) = self.past.get(number, lanes.len())
            && until > tick
        {
            (lanes, number) = (former, earlier);
        }
        (born <= tick || self.catalog[row.kind].def().is_static).then_some(lanes)
    }

    pub(crate) fn forget_past(&mut self, now: Tick) {
        let Past { ticks, pages, first } = &mut self.past;
        while pages.pop_front_if(|page| page.until + *ticks <= now).is_some() {
            *first += 1;
        }
    }
}
