//! `dev`: a whole cluster and its bots in one process.

use super::BoundApi;
use super::bots::{all_joined, all_played_well, while_playing};
use crate::arguments::Dev;
use crate::binary::LoadedGame;
use crate::escape::escape_controls;
use crate::failure::Failure;
use crate::local::{ANY_PORT, LocalCluster, LocalOptions};
use crate::terminal::Terminal;
use serde::Serialize;
use std::fs::{File, TryLockError};
use std::path::Path;
use worldmesh_gateway::{Port, PortSecurity};
use worldmesh_model::clock::Pacing;
use worldmesh_net::Listener;
use worldmesh_proto::control::v1::StatusResponse;
use worldmesh_testkit::{BotReport, Swarm};

/// These are tried first, so that a page which is open works again after a restart.
/// With a name, the gateway is on both loopback addresses, of which a browser may choose either.
const USUAL_GATEWAY: &str = "localhost:7777";
const ANY_GATEWAY: &str = "localhost:0";
const USUAL_ORCHESTRATOR: &str = "127.0.0.1:7778";
const USUAL_API: &str = "127.0.0.1:7779";

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    bots: BotReport,
    handoffs: u64,
    cell_moves: u64,
}

fn status_line(status: &StatusResponse) -> String {
    let StatusResponse { tick, entities, clients, handoffs, zones, .. } = status;
    let slowest_ms = zones.iter().map(|zone| zone.tick_ms_p99).fold(0.0, f64::max);
    let zones = zones.len();
    format!(
        "tick {tick} | {zones} zones | {entities} entities | {clients} clients | {handoffs} handoffs | p99 {slowest_ms:.1} ms"
    )
}

/// Keeps a second `dev` out of `folder`: its zones would be part of the world, but never join the leader. The
/// system lifts the lock however this process ends.
fn lock_folder(folder: &Path) -> Result<File, Failure> {
    if let Some(file) = folder.ancestors().find(|path| path.is_file()) {
        return Err(Failure::input(format!("{} is a file; name a folder with --data", file.display())));
    }
    let unusable = |error| {
        Failure::input(format!(
            "cannot write in {}: {error}; choose another folder with --data",
            folder.display()
        ))
    };
    let lock = std::fs::create_dir_all(folder).and_then(|()| File::create(folder.join("dev.lock")));
    let lock = lock.map_err(unusable)?;
    match lock.try_lock() {
        Ok(()) => Ok(lock),
        Err(TryLockError::Error(error)) => Err(unusable(error)),
        Err(TryLockError::WouldBlock) => Err(Failure::run(format!(
            "another `dev` is using {}; stop it, or choose another folder with --data",
            folder.display()
        ))),
    }
}

/// Binds the address that `flag` gave. Without one it tries the usual address, and then any port.
async fn bind(flag: &str, given: Option<&str>, usual: &str) -> Result<Listener, Failure> {
    if let Some(address) = given {
        return Ok(worldmesh_net::bind(flag, address).await?);
    }
    match worldmesh_net::bind(flag, usual).await {
        Ok(listener) => Ok(listener),
        Err(_) => Ok(worldmesh_net::bind(flag, ANY_PORT).await?),
    }
}

pub(crate) async fn dev(
    loaded_game: LoadedGame,
    Dev { zones, bots, data, listen, console, zone_listen, api, seconds, .. }: Dev,
    terminal: &Terminal,
) -> Result<(), Failure> {
    let _lock = data.as_deref().map(lock_folder).transpose()?;
    let interrupt = worldmesh_net::stop_on_signal()?;
    let stop = interrupt.child_token();
    let port = match Port::bind(listen.as_deref().unwrap_or(USUAL_GATEWAY), PortSecurity::default()).await {
        Err(_) if listen.is_none() => Port::bind(ANY_GATEWAY, PortSecurity::default()).await?,
        port => port?,
    };
    let listener = bind("--console", console.as_deref(), USUAL_ORCHESTRATOR).await?;
    let api = bind("--api", api.as_deref(), USUAL_API).await?;
    let api_address = api.address();
    let options = LocalOptions {
        gateway_threads: None,
        gateway_runtime: tokio::runtime::Handle::current(),
        rules: loaded_game.rules.clone(),
        page: loaded_game.page.clone(),
        port,
        listener,
        api: Some(BoundApi::insecure(api)),
        zones,
        zone_listen: zone_listen.as_deref().unwrap_or(ANY_PORT),
        data: data.as_deref(),
        pacing: Pacing::default(),
        follow_links: true,
    };
    let cluster = LocalCluster::start(options).await?;
    let ready = cluster.ready();
    let admin = cluster.admin.clone();
    let LocalCluster { orchestrator, gateway, .. } = cluster;
    let gather_point = cluster.gather_point.clone();
    let work = async {
        stop.run_until_cancelled(ready).await?;
        crate::security::warn_insecure();
        let kept = match &data {
            Some(folder) => format!("kept in {}", escape_controls(&folder.to_string_lossy())),
            None => "thrown away at the end; --data DIR keeps it".to_owned(),
        };
        terminal.note(&format!(
            "{} is running on {zones} zones with {bots} bots. Ctrl-C stops it.\n  page          http://{gateway}\n  console       http://{orchestrator}\n  gateway       {gateway}\n  orchestrator  http://{orchestrator}  (commands need --insecure-dev)\n  outside API   {api_address}\n  world         {kept}",
            loaded_game.name()
        ));
        let playing = async {
            let bots = worldmesh_testkit::play(
                loaded_game.bots("bot-", bots),
                Swarm { gather_point, ..Swarm::local(gateway) },
                stop.clone(),
            )
            .await;
            stop.cancelled().await;
            bots
        };
        let show = async || {
            if let Ok(status) = super::fetch_status(admin.clone()).await {
                terminal.status(status_line(&status));
            }
        };
        Some(while_playing(playing, seconds, &stop, show).await)
    };
    let (bots, StatusResponse { handoffs, cell_moves, .. }) = cluster.run(work).await?;
    let report = Report { bots: BotReport::of(bots.iter().flatten()), handoffs, cell_moves };
    terminal.result(&report)?;
    all_played_well(&report.bots)?;
    // Ctrl-C while bots are still logging in is no failure.
    if interrupt.is_cancelled() {
        Ok(())
    } else {
        all_joined(&report.bots, "raise --seconds, or lower --bots")
    }
}
