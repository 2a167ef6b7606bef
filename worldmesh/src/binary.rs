//! A game's program: the games that it holds, and the way from its arguments to a command.

use crate::arguments::{self, AnyCommand, Command, GameChoice};
use crate::commands;
use crate::console::Console;
use crate::extension::{ExtraCommands, NoExtraCommands};
use crate::failure::Failure;
use crate::game::{Choices, Game, Rules};
use crate::watch::Watch;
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
    pub rules: Arc<Rules>,
    pub behaviour: MakeBehaviour,
    pub page: Page,
}

/// A game before its settings are known.
struct Recipe {
    build: Box<dyn Fn(&mut Game)>,
    behaviour: MakeBehaviour,
    page: Page,
    /// What `sim` runs in its place.
    small: Option<Box<Recipe>>,
}

impl Recipe {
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

    fn title(&self, choices: Choices) -> Result<LoadedGame, Failure> {
        // A setting that is wrong is the operator's mistake, and the schema has no part in it.
        let refusal = |SchemaError(cause)| Failure::input(cause);
        let rules = match choices.is_empty() {
            true => Rules::new(&self.build).map_err(Failure::input),
            false => Rules::with_choices(&self.build, choices).map_err(refusal),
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
    recipes: Vec<Recipe>,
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
        self.recipes.push(Recipe::new(build, bot));
        self
    }

    /// Gives the last game a page for browsers, which gateways serve: each file's path and content. It must have an
    /// `index.html`, and can import the browser client from `/worldmesh/index.js`.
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
        self.recipes.last_mut().expect("a page follows its game").page = Page { files: files.collect() };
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
        self.recipes.last_mut().expect("a small world follows its game").small =
            Some(Recipe::new(build, bot).into());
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

    fn find(&self, GameChoice { game, .. }: &GameChoice) -> Result<&Recipe, Failure> {
        let titles = self.recipes.iter().map(|recipe| Ok(recipe.title(Choices::new())?.name().to_owned()));
        let names: Vec<_> = titles.collect::<Result<_, Failure>>()?;
        let found = names.iter().position(|name| game.as_ref().is_none_or(|asked| asked == name));
        found.map(|index| &self.recipes[index]).ok_or_else(|| {
            let asked = game.as_deref().unwrap_or_default();
            Failure::input(format!("there is no game called {asked:?}; --game takes: {}", names.join(", ")))
        })
    }

    fn try_run<Extra: ExtraCommands>(self) -> Result<(), Failure> {
        let Some(arguments) = arguments::parse::<Extra>(std::env::args_os().collect())? else {
            return Ok(());
        };
        let console = Console::new(arguments.json);
        let built_in = match &arguments.command {
            AnyCommand::BuiltIn(command) => Some(&**command),
            AnyCommand::Extra(_) => None,
        };
        let watch = Watch::start(built_in, &console)?;
        worldmesh_net::allow_many_files();
        let runtime = Runtime::new()?;
        let outcome = match arguments.command {
            AnyCommand::BuiltIn(command) => self.run_built_in::<Extra>(*command, &runtime, &console),
            AnyCommand::Extra(command) => command.run(&runtime, &console),
        };
        // A name lookup that hangs must not hold up the exit.
        runtime.shutdown_background();
        // Servers have saved the world by now, so the last export holds up nothing that matters.
        watch.end(outcome)
    }

    fn run_built_in<Extra: ExtraCommands>(
        &self,
        command: Command,
        runtime: &Runtime,
        console: &Console,
    ) -> Result<(), Failure> {
        let title = |game: &GameChoice| game.apply(|choices| self.find(game)?.title(choices));
        match command {
            Command::New(new) => commands::new(new, console),
            Command::Dev(dev) => runtime.block_on(commands::dev(title(&dev.game)?, dev, console)),
            Command::Orchestrator(orchestrator) => runtime.block_on(commands::orchestrator(orchestrator)),
            Command::Zone(zone) => runtime.block_on(commands::zone(title(&zone.game)?, zone)),
            Command::Gateway(gateway) => runtime.block_on(commands::gateway(gateway)),
            Command::Bots(bots) => runtime.block_on(commands::bots(title(&bots.game)?, bots, console)),
            Command::Status(status) => runtime.block_on(commands::status(status, console)),
            Command::Drain(drain) => runtime.block_on(commands::drain(drain, console)),
            Command::Pin(pin) => runtime.block_on(commands::pin(pin, console)),
            Command::Unpin(cell) => runtime.block_on(commands::unpin(cell, console)),
            Command::Balance(balance) => runtime.block_on(commands::balance(balance, console)),
            Command::Audit(audit) => commands::audit(&title(&audit.game)?, &audit.store.location, console),
            Command::Inspect(inspect) => commands::inspect(inspect, console),
            Command::Quarantine(quarantine) => commands::quarantine(quarantine, console),
            Command::DeadLetters(letters) => commands::dead_letters(letters, console),
            Command::Export(backup) => commands::export(&backup, runtime, console),
            Command::Import(backup) => commands::import(&backup, runtime, console),
            Command::Sim(sim) => {
                let recipe = self.find(&sim.game)?;
                commands::sim(
                    &sim.game.apply(|choices| recipe.small.as_deref().unwrap_or(recipe).title(choices))?,
                    &sim,
                    runtime,
                    console,
                )
            }
            Command::Keys(keys) => commands::keys(keys, console),
            Command::Token(token) => commands::token(token, console),
            Command::Schema(schema) => {
                commands::schema(&title(&schema.game)?, schema.check.as_deref(), console)
            }
            Command::Completions { shell } => console.print(
                arguments::completions::<Extra>(shell, &Vec::from_iter(std::env::args_os())).trim_end(),
            ),
        }
    }
}
