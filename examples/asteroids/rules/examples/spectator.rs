//! A whole client in a terminal: it loads the level, flies in a circle for ten seconds, keeps its own ECS, and quits.
//!
//! ```sh
//! cargo run --release -- dev --game asteroids          # prints the gateway's address
//! cargo run --release --example spectator -- ADDRESS
//! ```

use std::time::{Duration, Instant};
use worldmesh_asteroids_rules::{Hidden, Level, Mirror, Model, Ship, Stick, declare};
use worldmesh_client::{Client, Connection, InputError};
use worldmesh_model::prelude::*;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let gateway = std::env::args().nth(1).ok_or("name a gateway, as host:port")?.parse()?;
    let mut client = Client::loading(Schema::of(declare), "spectator")?;
    let mut connection = Connection::insecure(&[gateway]).await?;
    while !client.knows_world() {
        connection.exchange(&mut client, |_| {}).await?;
    }
    let level = Level::of(client.settings()).ok_or("the level has no size")?;
    client.predict::<Ship, _, _>(move |flight, stick| level.fly(flight, stick))?;
    client.loaded();

    let mut scene = Mirror::scene();
    let mut mirror = Mirror::default();
    let start = Instant::now();
    let mut frames = tokio::time::interval(Duration::from_millis(16));
    while start.elapsed() < Duration::from_secs(10) {
        tokio::select! {
            result = connection.exchange(&mut client, |change| scene.observe(change)) => match result {
                Err(error) if error.is_passing() => connection.resume(&mut client).await?,
                result => result?,
            },
            _ = frames.tick() => {
                client.update(start.elapsed());
                while client.input_is_due() {
                    match client.send_input(&Stick { turn: Vec3::Y / 4.0, thrust: true, fire: true }) {
                        Ok(_) | Err(InputError::Behind) => {}
                        Err(error) => return Err(error.into()),
                    }
                }
                scene.update(&mut client, &mut mirror);
                mirror.place(&scene);
            }
        }
    }

    let drawn = mirror.ecs.query_mut::<&Model>().without::<&Hidden>().into_iter().count();
    println!("{drawn} entities to draw, {:.0?} behind; {} corrections", client.delay(), client.corrections());
    for standing in &mirror.standings {
        // Most ships are out of view, so most of these references do not resolve.
        let place = scene
            .get(standing.ship)
            .map_or("far away".to_owned(), |ship| format!("at {:.0}", ship.position()));
        println!("{:4}  {}, {place}", standing.record.points, standing.record.name.escape_debug());
    }
    connection.quit(&mut client).await;
    Ok(())
}
