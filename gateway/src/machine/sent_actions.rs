//! Which of a client's actions can have reached its avatar before that was last claimed from the store.
//!
//! A zone that has crashed may have run those, so the next zone must not run the RPCs among them again. The number
//! must never be too low. That rests on two rules: actions are sent with the claim lane of the sample that named their
//! zone, and a zone ignores actions that come with any claim but the avatar's own.

use worldmesh_proto::zone::v1::Inputs;

/// What one session has sent to zones.
pub(super) struct SentActions {
    /// The claim lane that the last actions were sent with.
    claim: Option<u32>,
    /// The highest number that can have reached a zone.
    highest: u32,
    /// The same, when that claim was first seen.
    before_claim: u32,
}

impl SentActions {
    /// `earlier` is the highest number that the client had sent before it resumed, through any gateway.
    pub(super) fn new(earlier: u32) -> Self {
        Self { claim: None, highest: earlier, before_claim: earlier }
    }

    /// Counts `inputs` as sent to an avatar with this claim lane, and fills in their fields about claims.
    pub(super) fn record(&mut self, claim: u32, inputs: &mut Inputs) {
        if self.claim != Some(claim) {
            self.claim = Some(claim);
            self.before_claim = self.highest;
        }
        if !inputs.inputs.is_empty() {
            let last = inputs.first.saturating_add(inputs.inputs.len() as u32 - 1);
            self.highest = self.highest.max(last);
        }
        inputs.claim = claim;
        inputs.sent_before_claim = self.before_claim;
    }
}
