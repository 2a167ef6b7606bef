//! A game's program: the games that it holds, and the way from its arguments to a command.

use crate::arguments::{self, AnyCommand, Command, GameChoice};
use crate::commands;
use crate::extension::{ExtraCommands, NoExtraCommands};
use crate::failure::Failure;
use crate::game::{Choices, Game, Rules};
use crate::telemetry::CommandTelemetry;
use crate::terminal::Terminal;
use std::process::ExitCode;
use std::sync::Arc;
use tokio::runtime::Runtime;
use worldmesh_client::Behaviour;
use worldmesh_model::SchemaError;
use worldmesh_proto::control::v1::{Page, PageFile};
use worldmesh_testkit::Bot;

type MakeBehaviour = Arc<dyn Fn(u32) -> Box<dyn Behaviour> + Send + Sync>;

/// A game, with its bots and its page.
#[derive(Clone)]
pub struct LoadedGame {
    /// Its systems, handlers and schema.
    pub rules: Arc<Rules>,
    /// Makes the behaviour of the bot with a given number.
    pub behaviour: MakeBehaviour,
    /// What gateways serve to browsers.
    pub page: Page,
}

/// A game before its settings are known.
struct GameDefinition {
    build: Box<dyn Fn(&mut Game)>,
    behaviour: MakeBehaviour,
    page: Page,
    /// What `sim` runs in its place.
    small: Option<Box<GameDefinition>>,
}

impl GameDefinition {
    fn new<B: Behaviour + 'static>(
        build: impl Fn(&mut Game) + 'static,
        bot: impl Fn(u32) -> B + Send + Sync + 'static,
    ) -> Self {
        Self {
            build: Box::new(build),
            behaviour: Arc::new(move |number| Box::new(bot(number))),
            page: Page::default(),
            small: None,
        }
    }

    fn load(&self, choices: Choices) -> Result<LoadedGame, Failure> {
        // A setting that is wrong is the operator's mistake, and the schema has no part in it.
        let refusal = |SchemaError(cause)| Failure::input(cause);
        let rules = if choices.is_empty() {
            Rules::new(&self.build).map_err(Failure::input)
        } else {
            Rules::with_choices(&self.build, choices).map_err(refusal)
        };
        Ok(LoadedGame {
            rules: rules?,
            behaviour: self.behaviour.clone(),
            page: crate::page::checked(&self.page)?,
        })
    }
}

impl LoadedGame {
    pub(crate) fn name(&self) -> &str {
        &self.rules.catalog().settings().name
    }

    /// `count` bots, whose accounts are `prefix` and a number.
    pub fn bots(&self, prefix: &str, count: u32) -> Vec<Bot> {
        let bot = |number| {
            Bot::new(
                self.rules.catalog().schema().clone(),
                &format!("{prefix}{number}"),
                (self.behaviour)(number),
            )
        };
        (0..count).map(|number| bot(number).expect("the schema was compiled before")).collect()
    }
}

/// A program with one or more games, and bots that play them.
#[derive(Default)]
pub struct Binary {
    games: Vec<GameDefinition>,
}

/// Runs the command that the process's arguments name, for the game that `build` puts together. Its bots
/// only watch; use [`Binary`] to give them a behaviour.
pub fn run(build: impl Fn(&mut Game) + 'static) -> ExitCode {
    Binary::default().game(build, |_| ()).run()
}

impl Binary {
    /// Adds a game, which `--game` knows by the name in its settings. The first is the default. `bot` makes
    /// the behaviour of the bot with a given number.
    pub fn game<B: Behaviour + 'static>(
        mut self,
        build: impl Fn(&mut Game) + 'static,
        bot: impl Fn(u32) -> B + Send + Sync + 'static,
    ) -> Self {
        self.games.push(GameDefinition::new(build, bot));
        self
    }

    /// Gives the last game a page for browsers, which gateways serve: each file's path and content. It must have an
    /// `index.html`, and can import the browser client from `./worldmesh/index.js`.
    ///
    /// ```no_run
    /// # fn build(_: &mut worldmesh::game::Game) {}
    /// let page = [("index.html", "<script type=module src=main.js></script>"), ("main.js", "…")];
    /// worldmesh::Binary::default().game(build, |_| ()).page(page).run();
    /// ```
    ///
    /// # Panics
    /// If no game was added.
    pub fn page(mut self, files: impl IntoIterator<Item = (impl Into<String>, impl Into<Vec<u8>>)>) -> Self {
        let files = files
            .into_iter()
            .map(|(path, content)| PageFile { path: path.into(), content: content.into().into() });
        self.games.last_mut().expect("a page follows its game").page = Page { files: files.collect() };
        self
    }

    /// Gives the last game a small world for `sim` to run in its place. Tens of entities on a few small cells
    /// meet far more faults in a second than thousands do.
    ///
    /// # Panics
    /// If no game was added.
    pub fn small_world<B: Behaviour + 'static>(
        mut self,
        build: impl Fn(&mut Game) + 'static,
        bot: impl Fn(u32) -> B + Send + Sync + 'static,
    ) -> Self {
        self.games.last_mut().expect("a small world follows its game").small =
            Some(GameDefinition::new(build, bot).into());
        self
    }

    /// Runs the command that the process's arguments name.
    pub fn run(self) -> ExitCode {
        self.run_with::<NoExtraCommands>()
    }

    /// The same, with further commands.
    #[doc(hidden)]
    pub fn run_with<Extra: ExtraCommands>(self) -> ExitCode {
        self.try_run::<Extra>().map_or_else(Failure::report, |()| ExitCode::SUCCESS)
    }

    fn find(&self, GameChoice { game, .. }: &GameChoice) -> Result<&GameDefinition, Failure> {
        let names =
            self.games.iter().map(|definition| Ok(definition.load(Choices::new())?.name().to_owned()));
        let names: Vec<_> = names.collect::<Result<_, Failure>>()?;
        let found = names.iter().position(|name| game.as_ref().is_none_or(|asked| asked == name));
        found.map(|index| &self.games[index]).ok_or_else(|| {
            let asked = game.as_deref().unwrap_or_default();
            Failure::input(format!("there is no game called {asked:?}; --game takes: {}", names.join(", ")))
        })
    }

    fn try_run<Extra: ExtraCommands>(self) -> Result<(), Failure> {
        let Some(arguments) = arguments::parse::<Extra>(std::env::args_os().collect())? else {
            return Ok(());
        };
        let terminal = Terminal::new(arguments.json);
        let built_in = match &arguments.command {
            AnyCommand::BuiltIn(command) => Some(&**command),
            AnyCommand::Extra(_) => None,
        };
        let telemetry = CommandTelemetry::start(built_in, &terminal)?;
        worldmesh_net::allow_many_files();
        let runtime = Runtime::new()?;
        let outcome = match arguments.command {
            AnyCommand::BuiltIn(command) => self.run_built_in::<Extra>(*command, &runtime, &terminal),
            AnyCommand::Extra(command) => {
                self.games[0].load(Choices::new()).and_then(|game| command.run(&game, &runtime, &terminal))
            }
        };
        // A name lookup that hangs must not hold up the exit.
        runtime.shutdown_background();
        // Servers have saved the world by now, so the last export holds up nothing that matters.
        telemetry.end(outcome)
    }

    fn run_built_in<Extra: ExtraCommands>(
        &self,
        command: Command,
        runtime: &Runtime,
        terminal: &Terminal,
    ) -> Result<(), Failure> {
        let load = |game: &GameChoice| game.apply(|choices| self.find(game)?.load(choices));
        match command {
            Command::New(new) => commands::new(new, terminal),
            Command::Dev(dev) => runtime.block_on(commands::dev(load(&dev.game)?, dev, terminal)),
            Command::Orchestrator(orchestrator) => runtime.block_on(commands::orchestrator(orchestrator)),
            Command::Zone(zone) => runtime.block_on(commands::zone(load(&zone.game)?, zone)),
            Command::Gateway(gateway) => runtime.block_on(commands::gateway(gateway)),
            Command::Bots(bots) => runtime.block_on(commands::bots(load(&bots.game)?, bots, terminal)),
            Command::Status(status) => runtime.block_on(commands::status(status, terminal)),
            Command::Drain(drain) => runtime.block_on(commands::drain(drain, terminal)),
            Command::Pin(pin) => runtime.block_on(commands::pin(pin, terminal)),
            Command::Unpin(cell) => runtime.block_on(commands::unpin(cell, terminal)),
            Command::Balance(balance) => runtime.block_on(commands::balance(balance, terminal)),
            Command::Audit(audit) => commands::audit(&load(&audit.game)?, &audit.store.location, terminal),
            Command::Inspect(inspect) => commands::inspect(inspect, terminal),
            Command::Quarantine(quarantine) => commands::quarantine(quarantine, terminal),
            Command::DeadLetters(letters) => commands::dead_letters(letters, terminal),
            Command::Export(backup) => commands::export(&backup, runtime, terminal),
            Command::Import(backup) => commands::import(&backup, runtime, terminal),
            Command::Sim(sim) => {
                let definition = self.find(&sim.game)?;
                commands::sim(
                    &sim.game
                        .apply(|choices| definition.small.as_deref().unwrap_or(definition).load(choices))?,
                    &sim,
                    runtime,
                    terminal,
                )
            }
            Command::Keys(keys) => commands::keys(keys, terminal),
            Command::Token(token) => commands::token(token, terminal),
            Command::Schema(schema) => {
                commands::schema(&load(&schema.game)?, schema.check.as_deref(), terminal)
            }
            Command::Completions { shell } => terminal.print(
                arguments::completions::<Extra>(shell, &Vec::from_iter(std::env::args_os())).trim_end(),
            ),
        }
    }
}
