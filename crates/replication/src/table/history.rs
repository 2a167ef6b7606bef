//! The states that rows have had lately, for rewinding. Each change leaves the state before it in one log, linked to
//! that row's earlier ones, so what does not change costs nothing.
//!
//! ```text
//! former = until (2 words), earlier (2 words), lanes
//! ```
//!
//! `until` is the first tick at whose end the row no longer had those lanes, and `earlier` is the number of its state
//! before them. A state's number says which page it is in, and where.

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
pub(super) struct History {
    ticks: u64,
    pages: VecDeque<Page>,
    /// The number of the first page. None has number 0, so no state has.
    first: u64,
}

impl History {
    pub(super) fn new(ticks: u64) -> Self {
        Self { ticks, pages: VecDeque::new(), first: 1 }
    }

    /// Keeps the `lanes` of a row that is about to get its state of `tick`. `last` is the number of its
    /// latest former state.
    #[inline]
    pub(super) fn keep(&mut self, last: &mut u64, lanes: &[u32], tick: Tick) {
        if self.ticks > 0 {
            *last = self.push(tick, *last, lanes);
        }
    }

    /// What a row held at the end of `tick`, given its `present` lanes and the number of its `last` former state.
    pub(super) fn lanes_at<'a>(&'a self, present: &'a [u32], last: u64, tick: Tick) -> &'a [u32] {
        let mut lanes = present;
        let mut number = last;
        // A row keeps its kind, so all its states are of one length.
        while let Some((until, earlier, former)) = self.get(number, lanes.len())
            && until > tick
        {
            lanes = former;
            number = earlier;
        }
        lanes
    }

    /// Drops the pages that no rewind from `now` can reach.
    pub(super) fn trim(&mut self, now: Tick) {
        while self.pages.pop_front_if(|page| page.until + self.ticks <= now).is_some() {
            self.first += 1;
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
