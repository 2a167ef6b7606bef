//! Gives a durable message to its receiver's handler, and says what came of it.

use super::World;
use crate::game::{Blame, Cause, Outcome, Trigger, Undo};
use worldmesh_model::{EntityId, Tick};
use worldmesh_replication::Table;
use worldmesh_store::{Mail, MailOutcome};

impl World {
    /// The receiver is here. Whatever the message causes goes in one commit with its verdict. There is none if the
    /// receiver is quarantined for it: the message then stays, for a game that has been put right.
    pub(crate) fn deliver_mail(&mut self, mail: &Mail, tick: Tick, view: &Table) -> Option<MailOutcome> {
        let (trigger, sender): (fn(u16) -> Trigger, _) = if mail.returned {
            (Trigger::Bounce, mail.returned_by)
        } else {
            (Trigger::Message, Some(mail.letter.sender).filter(|id| *id != EntityId::OUTSIDE))
        };
        let read = || self.rules.read_letter(mail.letter.message, &mail.letter.body);
        let letter = match self.rules.handlers.migrations() {
            Some(hooks) if !self.breakers.allows(hooks, None) && self.rules.is_old(&mail.letter.body) => {
                return Some(MailOutcome::Deferred);
            }
            Some(hooks) => self.calls.watch(hooks, Blame::Entity(mail.to), read),
            None => read(),
        };
        let verdict = match letter {
            Ok(Some((message, words))) => {
                let cause = Cause { sender, seen: None };
                self.caller = mail.letter.caller;
                let outcome = self.handle(mail.to, (trigger(message), true), (tick, view), cause, &words);
                self.caller = None;
                match outcome {
                    Some(Outcome::Kept) => MailOutcome::Accepted,
                    Some(Outcome::Undone) => self.verdict_of_undo(),
                    Some(Outcome::Panicked) => return None,
                    None => MailOutcome::Refused(format!("entity {} has no handler for it", mail.to)),
                }
            }
            // The game has retired it.
            Ok(None) => MailOutcome::Accepted,
            Err(error) => {
                tracing::error!(target = %mail.to, %error, "mail that cannot be read is refused");
                MailOutcome::Refused(format!("it cannot be read: {}", error.escape_debug()))
            }
        };
        if verdict != MailOutcome::Deferred
            && let Some(&slot) = self.slots.get(&mail.to)
        {
            self.entities[slot].lasting = true;
            self.entities[slot].mark(slot, 0, &mut self.effects);
            self.idle.entry(mail.to).and_modify(|seconds| *seconds = 0);
        }
        Some(verdict)
    }

    fn verdict_of_undo(&mut self) -> MailOutcome {
        let Undo::Refused(handler, reason) = std::mem::take(&mut self.effects.undo) else {
            return MailOutcome::Deferred;
        };
        let name = self.rules.handlers.name(handler);
        MailOutcome::Refused(match reason {
            Some(reason) => format!("{name} refused it: {reason}"),
            None => format!("{name} refused it"),
        })
    }
}
