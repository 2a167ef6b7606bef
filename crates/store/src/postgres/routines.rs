//! The routines' SQL, with the constants that it shares with the Rust rules filled in.
//!
//! A database gets its routines only when it is created or migrated, and keeps them until its next migration. So a
//! change to their behaviour, or to the name of a routine, a type or a field, needs a new migration that drops the
//! old ones.

use crate::{
    DEAD_LETTER_EVENT, MAX_STRIKES, SILENCE, WITNESS_WAIT, WITNESS_WINDOW, WITNESSES_GONE_AFTER, ids,
};

const ROUTINES: &str = concat!(
    include_str!("routines/types.sql"),
    include_str!("routines/reads.sql"),
    include_str!("routines/continuity.sql"),
    include_str!("routines/mail.sql"),
    include_str!("routines/journal.sql"),
    include_str!("routines/strikes.sql"),
    include_str!("routines/commit.sql"),
    include_str!("routines/requests.sql"),
    include_str!("routines/outside.sql"),
);

pub(super) fn script() -> String {
    let constants: [(&str, &dyn ToString); _] = [
        ("CLOCK_LEAD_S", &ids::CLOCK_LEAD_S),
        ("DEAD_LETTER_EVENT", &DEAD_LETTER_EVENT),
        ("FIRST_KEY_CEILING", &ids::FIRST_KEY_CEILING),
        ("FIRST_SERIALS", &ids::FIRST_SERIALS),
        ("KEYS_PER_S", &ids::KEYS_PER_S),
        ("LIFETIME_S", &ids::LIFETIME_S),
        ("MAX_STRIKES", &MAX_STRIKES),
        ("MAX_WAIT_S", &ids::MAX_WAIT_S),
        ("SECONDS_PER_ZONE", &ids::SECONDS_PER_ZONE),
        ("SILENCE_US", &SILENCE.as_micros()),
        ("SPAWNS_PER_US", &ids::SPAWNS_PER_US),
        ("WITNESSES_GONE_AFTER_US", &WITNESSES_GONE_AFTER.as_micros()),
        ("WITNESS_WAIT_US", &WITNESS_WAIT.as_micros()),
        ("WITNESS_WINDOW_US", &WITNESS_WINDOW.as_micros()),
    ];
    let mut script = ROUTINES.to_owned();
    for (name, value) in constants {
        script = script.replace(&format!("{{{name}}}"), &value.to_string());
    }
    script
}
