//! P3: a durable message is consumed once, in order for each sender and receiver, and none goes missing.

use crate::Violations;
use worldmesh_model::EntityId;

/// A durable message in the store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Piece {
    /// Rises in the order of posting.
    pub id: u64,
    /// Who wrote it.
    pub sender: EntityId,
    /// Who it is waiting for.
    pub to: EntityId,
    /// Whether it is in no lane, as a bounce is, and so may be overtaken.
    pub is_unordered: bool,
}

/// Follows the mail through the commits that take effect.
#[derive(Clone, Debug, Default)]
pub struct Post {
    /// Letters that were posted.
    pub posted: u64,
    /// Letters that were accepted, by their receivers or on their return.
    pub accepted: u64,
}

impl Post {
    /// A commit took effect. `waiting` is the mail before it, in id order, and `consumed` is in the order of
    /// delivery, each with whether it was accepted.
    pub fn committed(
        &mut self,
        mut waiting: Vec<Piece>,
        consumed: impl IntoIterator<Item = (u64, bool)>,
        posted: usize,
        violations: &mut Violations,
    ) {
        self.posted += posted as u64;
        for (id, accepted) in consumed {
            self.accepted += u64::from(accepted);
            let Ok(index) = waiting.binary_search_by_key(&id, |piece| piece.id) else {
                violations.add(format!("P3: mail {id} was consumed twice"));
                continue;
            };
            let piece = waiting.remove(index);
            let same_pair = |other: &&Piece| {
                (other.sender, other.to, other.is_unordered) == (piece.sender, piece.to, false)
            };
            if let Some(earlier) = waiting[..index].iter().find(same_pair).filter(|_| !piece.is_unordered) {
                violations.add(format!("P3: mail {id} for {:?} overtook mail {}", piece.to, earlier.id));
            }
        }
    }

    /// Every letter that was not accepted must be among those `kept`: the mail and the dead letters.
    pub fn check_count(&self, kept: u64, violations: &mut Violations) {
        if self.posted != self.accepted + kept {
            let Self { posted, accepted } = self;
            violations.add(format!("P3: of {posted} letters, {accepted} were accepted and {kept} are kept"));
        }
    }
}
