//! Ships fly, fire, are wrecked by a bullet or an asteroid, and respawn.

use worldmesh::prelude::*;
use worldmesh_asteroids_rules::*;

const BULLET_SPEED_M: f32 = 4.0;
const BULLET_S: f64 = 1.2;
const COOLING_S: f64 = 0.3;
const RESPAWN_S: f64 = 3.0;

pub(crate) fn build(game: &mut Game, level: Level) {
    game.avatar(move |login| Ship {
        flight: Flight {
            position: start_position(level, login.account, &mut login.rng),
            ..Flight::default()
        },
        record: Record { name: Text::truncated(login.account), points: 0 },
        ..Ship::default()
    });
    game.predict::<Ship, _, _>(move |flight, stick| level.fly(flight, stick));
    bullets(game);
    wrecks(game, level);
}

/// People start together, facing the middle, which is where a few equal zones meet. Bots spread the load.
fn start_position(level: Level, account: &str, rng: &mut Rng) -> Position {
    if account.trim_start_matches('~').starts_with("bot") {
        level.anywhere(rng)
    } else {
        Position::new(-48.0, rng.range(-40.0..40.0), rng.range(-48.0..-16.0))
    }
}

/// The radius of something that can be hit.
fn hit_radius_m(other: &Other) -> Option<f64> {
    if let Some(rock) = other.get::<Rock>() {
        Some(rock.0.into())
    } else if other.is::<Ship>() && other.get::<Wrecked>().is_none() {
        Some(SHIP_RADIUS_M)
    } else {
        None
    }
}

fn bullets(game: &mut Game) {
    game.on_input::<Stick, (&Flight, &mut Gun)>(|cx, stick, (flight, mut gun)| {
        if stick.fire && !flight.dead && gun.cooling == Timer::OFF {
            gun.cooling = cx.timer(COOLING_S);
            let velocity = flight.velocity + forward(flight.rotation) * BULLET_SPEED_M;
            cx.spawn(Bullet(Shot {
                position: flight.position,
                velocity,
                shooter: Some(cx.id()),
                spent: cx.timer(BULLET_S),
            }));
        }
    });
    game.on_timer::<Shot, ()>(|cx, ()| cx.despawn());
    game.system::<&mut Shot>(Phase::Act, |cx, mut shot| {
        // It is tested along its whole step, so that it cannot pass through a ship between two ticks.
        let from = *shot.position;
        let step = shot.velocity.as_dvec3();
        let is_struck = |other: &Other| {
            let closest =
                from + step * ((other.position() - from).dot(step) / step.length_squared()).clamp(0.0, 1.0);
            Some(other.id()) != shot.shooter
                && hit_radius_m(other).is_some_and(|radius_m| other.position().distance(closest) <= radius_m)
        };
        match cx.near(f64::INFINITY).into_iter().find(is_struck) {
            Some(struck) => {
                cx.send(struck.id(), Hit(shot.shooter));
                cx.despawn();
            }
            None => *shot.position += step,
        }
    });
}

fn wrecks(game: &mut Game, level: Level) {
    fn wreck(cx: &mut Context, flight: &mut Flight, groups: &mut Groups) {
        flight.dead = true;
        *groups = Groups::none();
        cx.insert(Wrecked { respawns: cx.timer(RESPAWN_S) });
    }
    game.on::<Hit, (&mut Flight, &mut Groups)>(|cx, Hit(shooter), (mut flight, mut groups)| {
        if !flight.dead {
            wreck(cx, &mut flight, &mut groups);
            if let Some(shooter) = shooter {
                cx.send(shooter, Point);
            }
        }
    });
    game.system::<(&mut Flight, &mut Groups)>(Phase::Settle, |cx, (mut flight, mut groups)| {
        let touches = |other: &Other| {
            hit_radius_m(other).is_some_and(|radius_m| {
                other.position().distance(*flight.position) <= radius_m + SHIP_RADIUS_M
            })
        };
        if !flight.dead && cx.near(f64::INFINITY).iter().any(touches) {
            wreck(cx, &mut flight, &mut groups);
        }
    });
    game.on_rpc::<Look, (&Wrecked, &mut Sight)>(move |_, Look(at), (_, mut sight)| {
        sight.set_camera(Some(at.as_dvec3().clamp_length_max(level.size_m)));
    });
    game.on_timer::<Wrecked, (&mut Flight, &mut Groups, &mut Sight)>(
        move |cx, (mut flight, mut groups, mut sight)| {
            *flight =
                Flight { position: level.anywhere(&mut cx.rng()), jumps: flight.jumps, ..Flight::default() };
            flight.jumps.flag();
            *groups = Groups::default();
            *sight = Sight::default();
            cx.remove::<Wrecked>();
        },
    );
}
