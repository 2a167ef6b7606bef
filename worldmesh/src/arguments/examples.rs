//! The examples at the end of each `--help`.

use super::Arguments;
use crate::extension::ExtraCommands;
use clap::{Command, CommandFactory};

/// What an example does, and its words after the program's name.
pub type Example = (&'static str, &'static str);

const TLS: &str = "--cert keys/cert.pem --key keys/key.pem --ca keys/ca.pem";
const LOCAL: &str = "--orchestrator http://127.0.0.1:7778 --insecure-dev";
const STORE: &str = "--store sqlite:world/world.db";

/// How many of the first are in the program's own help.
const OVERVIEW: usize = 4;
/// TLS, LOCAL and STORE stand for those flags.
const EXAMPLES: &[Example] = &[
    ("Run a world, and keep it between runs", "dev --data world"),
    ("Start a game", "new orchard"),
    ("See what a running `dev` is doing", "status LOCAL"),
    ("Look for lost or duplicated things in 100 fault storms", "sim"),
    ("Start one that depends on a checkout", "new orchard --path ../worldmesh"),
    ("Let other machines join, with no bots", "dev --listen 0.0.0.0:7777 --bots 0"),
    ("On this machine alone", "orchestrator --listen 127.0.0.1:7778 STORE --insecure-dev"),
    ("In production", "orchestrator --listen 0.0.0.0:7000 --store postgres://game@db/game TLS"),
    ("Add a zone to a running `dev --data world`", "zone LOCAL STORE"),
    (
        "In production",
        "zone --orchestrator https://leader:7000 --listen 0.0.0.0:7000 --store postgres://game@db/game TLS",
    ),
    ("Add a gateway to a running `dev`", "gateway --listen 127.0.0.1:7780 LOCAL"),
    (
        "In production",
        "gateway --orchestrator https://leader:7000 --listen 0.0.0.0:7777 --token-key keys/token-public.pem TLS",
    ),
    (
        "Play for 10 s on a poor link",
        "bots --gateway 127.0.0.1:7777 --count 20 --seconds 10 --loss 0.1 --delay-ms 50 --insecure-dev",
    ),
    ("Empty zone 2", "drain 2 LOCAL"),
    ("Keep the cell at x = -1, z = 4 with zone 3", "pin -1 4 3 LOCAL"),
    ("Let that cell move again", "unpin -1 4 LOCAL"),
    ("See the next moves", "balance plan LOCAL"),
    ("Keep the borders where they are", "balance pause LOCAL"),
    ("Let them move again", "balance resume LOCAL"),
    ("Check the world of `dev --data world`", "audit STORE"),
    ("Show the account ada's avatar", "inspect ada STORE"),
    ("See what was set aside", "quarantine list STORE"),
    ("Bring it all back", "quarantine release STORE"),
    ("Delete one entity", "quarantine delete 1099511627777 STORE"),
    ("See what nobody took", "dead-letters list STORE"),
    ("Give letter 17 to the account ada", "dead-letters release 17 --to account:ada STORE"),
    ("Delete letter 17", "dead-letters delete 17 STORE"),
    ("Back up the world of `dev --data world`", "export monday.backup STORE"),
    ("Restore it into PostgreSQL", "import monday.backup --store postgres://game@db/game"),
    ("Run one storm again, and print its faults", "sim --seed 42"),
    ("Make them in the folder keys", "keys keys"),
    ("Let ada in for a day", "token --account ada --token-key keys/token-key.pem --lifetime 86400"),
    ("Keep this version's", "schema --json > version-1.json"),
    ("Check a later build against it", "schema --check version-1.json"),
    ("Complete in bash from now on", "completions bash >> ~/.bash_completion"),
];

fn expand(words: &str, program: &str) -> String {
    let parts = [("TLS", TLS), ("LOCAL", LOCAL), ("STORE", STORE), ("PROGRAM", program)];
    parts.into_iter().fold(format!("PROGRAM {words}"), |line, (short, long)| line.replace(short, long))
}

/// The program's whole command line, with its examples.
pub(super) fn with_examples<Extra: ExtraCommands>(program: &str) -> Command {
    add(Arguments::<Extra>::command(), "", program, &[EXAMPLES, Extra::EXAMPLES].concat())
}

/// `path` is the words that lead to `command`, each with a space after it.
fn add(command: Command, path: &str, program: &str, examples: &[Example]) -> Command {
    let shown = if path.is_empty() { &examples[..OVERVIEW] } else { examples };
    let mut text = format!("{0}Examples:{0:#}", command.get_styles().get_header());
    for (purpose, words) in shown.iter().filter(|(_, words)| format!("{words} ").starts_with(path)) {
        text += &format!("\n  # {purpose}\n  {}", expand(words, program));
    }
    command.after_help(text).mut_subcommands(|inner| {
        let path = format!("{path}{} ", inner.get_name());
        add(inner, &path, program, examples)
    })
}

/// For tests: the commands that have no example, and the examples that are refused.
pub fn faults_in_examples<Extra: ExtraCommands>() -> Vec<String> {
    let mut faults = Vec::new();
    let mut commands = vec![with_examples::<Extra>("orchard")];
    while let Some(command) = commands.pop() {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        let lines: Vec<_> = help.lines().filter(|line| line.starts_with("  orchard ")).collect();
        if lines.is_empty() {
            faults.push(format!("{} has no example", command.get_name()));
        }
        for line in lines {
            let words = line.split_whitespace().take_while(|word| !word.starts_with('>'));
            if let Err(error) = Arguments::<Extra>::command().try_get_matches_from(words) {
                faults.push(format!("{line}: {error}"));
            }
        }
        commands.extend(command.get_subcommands().cloned());
    }
    faults
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_command_has_an_example_that_it_accepts() {
        assert_eq!(super::faults_in_examples::<crate::extension::NoExtraCommands>(), [""; 0]);
    }
}
