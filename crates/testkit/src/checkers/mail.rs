//! P3: a durable message is consumed once, in order for each sender and receiver, and none goes missing.

use crate::Violations;
use worldmesh_model::EntityId;

/// A durable message in the store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PendingMail {
    /// Rises in the order of posting.
    pub id: u64,
    /// The entity that sent it.
    pub sender: EntityId,
    /// The entity that is to receive it.
    pub to: EntityId,
    /// Whether it has no ordering key, like a bounce, and so may be overtaken.
    pub is_unordered: bool,
}

/// Follows the mail through the commits that take effect.
#[derive(Clone, Debug, Default)]
pub struct MailChecker {
    /// Letters that were posted.
    posted: u64,
    /// Letters that were accepted, by their receivers or on their return.
    accepted: u64,
}

impl MailChecker {
    /// How many letters were posted.
    pub fn posted(&self) -> u64 {
        self.posted
    }

    /// The store took an order from outside, which posts one letter.
    pub fn order_posted(&mut self) {
        self.posted += 1;
    }

    /// A commit took effect. `waiting` is the mail before it, in id order, and `consumed` is in the order of
    /// delivery, each with whether it was accepted.
    pub fn committed(
        &mut self,
        mut waiting: Vec<PendingMail>,
        consumed: impl IntoIterator<Item = (u64, bool)>,
        posted: usize,
        violations: &mut Violations,
    ) {
        self.posted += posted as u64;
        for (id, accepted) in consumed {
            self.accepted += u64::from(accepted);
            let Ok(index) = waiting.binary_search_by_key(&id, |mail| mail.id) else {
                violations.add(format!("P3: mail {id} was consumed twice"));
                continue;
            };
            let mail = waiting.remove(index);
            let must_precede = |other: &&PendingMail| {
                other.sender == mail.sender && other.to == mail.to && !other.is_unordered
            };
            if !mail.is_unordered
                && let Some(earlier) = waiting[..index].iter().find(must_precede)
            {
                violations.add(format!("P3: mail {id} for {:?} overtook mail {}", mail.to, earlier.id));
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
