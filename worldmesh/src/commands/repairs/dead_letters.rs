//! `dead-letters`: the durable messages that neither their receiver nor their sender took.

use super::{StoredWorld, page, show};
use crate::arguments::{DeadLetters, Listing};
use crate::failure::Failure;
use crate::terminal::Terminal;
use serde_json::{Value, json};
use worldmesh_store::{Mail, MailId, Reply, Request, Undeliverable};

fn no_letter(id: u64) -> Failure {
    Failure::input(format!("there is no dead letter {id}; `dead-letters list` shows those that there are"))
}

impl StoredWorld {
    fn dead_letter(&mut self, mail: &Mail) -> Value {
        let mut letter = self.decoder.letter(mail);
        // A letter that died in an earlier release has no reason, only where it has been.
        let there = match mail.returned_by {
            Some(_) => "its receiver refused it or was gone",
            None => "nobody had its receiver's name",
        };
        let back = if letter["sender"] == "outside" {
            "it came from outside"
        } else {
            "its sender refused it or was gone"
        };
        letter["cause"] = mail.reason.clone().unwrap_or_else(|| format!("{there}, and {back}")).into();
        letter
    }
}

pub(crate) fn dead_letters(command: DeadLetters, terminal: &Terminal) -> Result<(), Failure> {
    match command {
        DeadLetters::List(Listing { after, limit, stored }) => {
            let mut world = stored.open()?;
            let mut read =
                world.letters(&Request::ReadDeadLetters { after: after.map(MailId), limit: limit + 1 })?;
            let next = json!(page(&mut read, limit).map(|last| last.id.0));
            let letters = Vec::from_iter(read.iter().map(|mail| world.dead_letter(mail)));
            let lines = show::list(letters.iter().map(show::letter), &next, "There are no dead letters.");
            show::print(terminal, &json!({ "letters": letters, "next": next }), lines)
        }
        DeadLetters::Release { id, to, stored } => {
            let mut world = stored.open()?;
            let to = to.map(|query| world.find(&query)).transpose()?.map(|found| found.row.id);
            match world.ask(&Request::Redeliver { id: MailId(id), to })? {
                Reply::Redelivered(Ok(to)) => terminal.result(&json!({ "released": id, "to": to })),
                Reply::Redelivered(Err(Undeliverable::NoLetter)) => Err(no_letter(id)),
                Reply::Redelivered(Err(Undeliverable::NoReceiver)) => Err(Failure::input(format!(
                    "whoever would get dead letter {id} is not in the store; name another entity with --to"
                ))),
                reply => unreachable!("the store answered another question: {reply:?}"),
            }
        }
        DeadLetters::Delete { id, stored } => {
            let mut world = stored.open()?;
            let read = world
                .letters(&Request::ReadDeadLetters { after: id.checked_sub(1).map(MailId), limit: 1 })?;
            let letter =
                world.dead_letter(read.iter().find(|mail| mail.id.0 == id).ok_or_else(|| no_letter(id))?);
            if world.ask(&Request::DeleteDeadLetter(MailId(id)))? != Reply::Deleted(true) {
                return Err(no_letter(id));
            }
            show::print(terminal, &json!({ "deleted": letter }), vec![show::letter(&letter)])?;
            terminal.note(&format!("Dead letter {id} is deleted. {}", show::SUMS_DIFFER));
            Ok(())
        }
    }
}
