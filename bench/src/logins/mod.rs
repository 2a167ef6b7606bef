//! `bench logins`: a real orchestrator on a real store, with stand-ins for gateways on its gRPC link.
//!
//! Every account logs in twice, in two rounds: first as a new account, and then as one that returns. No zone runs, so
//! nothing claims the avatars.

mod gateway;
mod round;

use crate::checks::warn_of_debug_build;
use crate::scratch_store::ScratchStore;
use clap::value_parser;
use gateway::PlayedGateway;
use round::{Round, RoundReport};
use serde::Serialize;
use std::time::Duration;
use tokio::time::{Instant, interval};
use tokio_util::sync::CancellationToken;
use tonic::transport::Endpoint;
use worldmesh::extension::{ANY_PORT, Failure, SCRATCH_STORE, Terminal, no_violations, store_location};
use worldmesh_net::{ClusterTls, Readiness};
use worldmesh_orchestrator::Driver;
use worldmesh_store::Location;
use worldmesh_testkit::Violations;

/// A round ends when no login has been settled for this long.
const GIVE_UP_AFTER: Duration = Duration::from_secs(30);
/// How often the gateways look for retries that are due.
const CHECK_EVERY: Duration = Duration::from_millis(20);
const SHOW_EVERY: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub struct LoginsArguments {
    /// A store that holds no world: sqlite:PATH or postgres://… [default: a temporary SQLite file]
    #[arg(long, value_name = SCRATCH_STORE, value_parser = store_location())]
    store: Option<Location>,
    /// How many accounts log in, once as new and once as returning
    #[arg(long, value_name = "N", default_value_t = 20_000, value_parser = value_parser!(u32).range(1..=1_000_000))]
    logins: u32,
}

/// `docs/reference/commands.md` defines each key.
#[derive(Serialize)]
struct Report {
    logins: u32,
    new: RoundReport,
    returning: RoundReport,
    violations: u64,
}

pub(crate) async fn run(arguments: LoginsArguments, terminal: &Terminal) -> Result<(), Failure> {
    let interrupt = worldmesh_net::stop_on_signal()?;
    let scratch = ScratchStore::create(arguments.store, Vec::new())?;
    let listener = worldmesh_net::bind("the orchestrator", ANY_PORT).await?;
    let endpoint =
        worldmesh_net::endpoint(&format!("http://{}", listener.address())).map_err(Failure::run)?;
    warn_of_debug_build(terminal);

    let readiness = Readiness::default();
    let driver = Driver::new(scratch.connect()?, scratch.connect()?, readiness.clone())?;
    let _grpc = worldmesh_net::serve_grpc(
        listener,
        &ClusterTls::OPEN,
        driver.grpc_routes(),
        &Driver::GRPC_SERVICES,
        &readiness,
        driver.metrics(),
    )?;
    let stop = interrupt.child_token();
    let (served, measured) = tokio::join!(
        async {
            let _stop = stop.drop_guard_ref();
            driver.run(stop.clone()).await
        },
        measure_until_stopped(&endpoint, arguments.logins, &stop, terminal),
    );
    scratch.erase()?;
    served?;
    let (report, violations) = measured.ok_or_else(|| Failure::run("interrupted"))?;
    terminal.result(&report)?;
    no_violations(report.violations, &violations.examples)
}

/// Stops the orchestrator when it is done.
async fn measure_until_stopped(
    orchestrator: &Endpoint,
    logins: u32,
    stop: &CancellationToken,
    terminal: &Terminal,
) -> Option<(Report, Violations)> {
    let _stop = stop.drop_guard_ref();
    // Two, so that a full batch waits while the store has another.
    let mut gateways = [(); 2].map(|()| PlayedGateway::dial(orchestrator));
    let mut new = Round::new("new", logins, 1);
    let mut returning = Round::new("returning", logins, 2);
    for round in [&mut new, &mut returning] {
        stop.run_until_cancelled(play(round, &mut gateways, terminal)).await?;
    }
    let violations = round::check(&new, &returning);
    let report =
        Report { logins, new: new.report(), returning: returning.report(), violations: violations.count };
    Some((report, violations))
}

async fn play(round: &mut Round, gateways: &mut [PlayedGateway; 2], terminal: &Terminal) {
    let began = Instant::now();
    let mut checks = interval(CHECK_EVERY);
    let mut progress = interval(SHOW_EVERY);
    while !round.is_finished() && round.last_settled_at().unwrap_or(began).elapsed() < GIVE_UP_AFTER {
        let [first, second] = &mut *gateways;
        first.ask(round);
        second.ask(round);
        tokio::select! {
            event = first.next_event() => first.handle(event, round),
            event = second.next_event() => second.handle(event, round),
            _ = checks.tick() => {}
            _ = progress.tick() => terminal.status(round.progress()),
        }
    }
    for gateway in gateways {
        gateway.abandon_logins();
    }
}
