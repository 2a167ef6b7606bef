//! From the process's words and variables to [`Arguments`], or to one line on what is wrong with them.

use super::Arguments;
use super::examples::with_examples;
use crate::extension::ExtraCommands;
use crate::failure::Failure;
use clap::builder::BoolishValueParser;
use clap::{Arg, ArgAction, Command, CommandFactory, FromArgMatches};
use clap_complete::Shell;
use std::ffi::OsString;
use std::path::Path;

/// The one flag that may come before the command.
const GLOBAL_FLAG: &str = "--json";
const INSECURE: &str = "insecure-dev";

/// The name that the program was run by, since every game's has its own.
fn program(words: &[OsString]) -> &str {
    words.first().and_then(|word| Path::new(word).file_name()?.to_str()).unwrap_or("worldmesh")
}

pub(crate) fn completions<Extra: ExtraCommands>(shell: Shell, words: &[OsString]) -> String {
    let mut script = Vec::new();
    let name = program(words);
    clap_complete::generate(shell, &mut Arguments::<Extra>::command(), name, &mut script);
    let script = String::from_utf8_lossy(&script);
    match shell {
        // clap_complete 4.6 spells a hyphen in the name in two ways, and then no subcommand matches.
        Shell::Bash => script.replace(&name.replace('-', "__subcmd__"), &name.replace('-', "__")),
        _ => script.into_owned(),
    }
}

/// The arguments, or `None` if they only asked for help or the version, which was printed.
pub(crate) fn parse<Extra: ExtraCommands>(
    mut words: Vec<OsString>,
) -> Result<Option<Arguments<Extra>>, Failure> {
    let command = with_variables(accepting_insecure_flag(with_examples::<Extra>(program(&words))));
    let is_dev_flag =
        |word: &OsString| word.to_string_lossy().starts_with("--") && word != "--help" && word != "--version";
    // Only the first word can name a command. A later one is a value, as in `--data replay`.
    if words.iter().skip(1).find(|word| *word != GLOBAL_FLAG).is_none_or(is_dev_flag) {
        words.insert(words.len().min(1), "dev".into());
    }
    let matches = command.clone().try_get_matches_from(&words);
    match matches.and_then(|matches| Arguments::from_arg_matches(&matches)) {
        Ok(arguments) => Ok(Some(arguments)),
        Err(error) if !error.use_stderr() => {
            _ = error.print();
            Ok(None)
        }
        Err(error) => {
            let cause = one_line(&error);
            Err(Failure::input(match variable_at_fault(&cause, &words) {
                Some(variable) => format!("{cause}; change or unset {variable}"),
                None => format!("{cause}; see `{} --help`", command_path(&command, &words)),
            }))
        }
    }
}

/// Has the commands that need no `--insecure-dev` take it anyway, so that a script can give it to all.
fn accepting_insecure_flag(command: Command) -> Command {
    if command.has_subcommands() || command.get_arguments().any(|flag| flag.get_long() == Some(INSECURE)) {
        return command.mut_subcommands(accepting_insecure_flag);
    }
    command.arg(Arg::new(INSECURE).long(INSECURE).action(ArgAction::SetTrue).hide(true))
}

/// The value's name for a `--store` that its command fills and erases. It has no variable, since `WORLDMESH_STORE`
/// names the user's own.
pub const SCRATCH_STORE: &str = "SCRATCH";

fn variable_of(flag: &str) -> String {
    format!("WORLDMESH_{}", flag.to_uppercase().replace('-', "_"))
}

fn with_variables(command: Command) -> Command {
    let command = command.mut_args(|argument| {
        let is_scratch = argument.get_value_names().is_some_and(|names| names == [SCRATCH_STORE]);
        let Some(name) = argument.get_long().filter(|_| !is_scratch).map(variable_of) else {
            return argument;
        };
        // Templates and Compose files write a variable that has no value as an empty one.
        let is_empty = std::env::var_os(&name).is_some_and(|value| value.is_empty());
        let argument = if is_empty { argument } else { argument.env(name).hide_env_values(true) };
        match argument.get_action() {
            ArgAction::SetTrue => argument.value_parser(BoolishValueParser::new()),
            _ => argument.allow_negative_numbers(true),
        }
    });
    command.mut_subcommands(with_variables)
}

/// clap puts the cause and any suggestion in paragraphs of their own, before the usage.
fn one_line(error: &clap::Error) -> String {
    let text = error.render().to_string();
    let paragraphs = text.trim_start_matches("error: ").split("\n\n");
    let paragraphs =
        paragraphs.take_while(|text| !text.starts_with("Usage:") && !text.starts_with("For more"));
    let parts: Vec<_> =
        paragraphs.map(|text| text.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    parts.join("; ").replace("tip: ", "")
}

/// clap blames the flag for a bad value, even if the user typed no such flag.
fn variable_at_fault(cause: &str, words: &[OsString]) -> Option<String> {
    let (_, rest) = cause.strip_prefix("invalid value")?.split_once(" for '--")?;
    let flag = rest.split([' ', '\'']).next()?;
    let is_flag = |word: &OsString| word.to_string_lossy().split('=').next() == Some(&format!("--{flag}"));
    (!words.iter().any(is_flag)).then(|| variable_of(flag))
}

/// The program and the commands that `words` begin with, such as `worldmesh bench replication`.
fn command_path(mut command: &Command, words: &[OsString]) -> String {
    let mut path = vec![program(words)];
    for word in words.iter().skip(1).filter(|word| *word != GLOBAL_FLAG) {
        let Some(inner) = command.find_subcommand(word) else { break };
        path.push(inner.get_name());
        command = inner;
    }
    path.join(" ")
}
