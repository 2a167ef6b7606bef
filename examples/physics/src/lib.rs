//! A walled yard of balls and crates, which players push and kick across borders. Each zone keeps a rapier world as a
//! [`Resource`], and `docs/guide/physics.md` says what that does and does not promise.

mod bot;
mod ground;
mod physics;
mod types;

pub use bot::Kicker;
pub use types::*;

use physics::Physics;
use worldmesh::prelude::*;

/// In metres a second.
const WALK_SPEED: f64 = 6.0;
const KICK_SPEED: f64 = 12.0;
/// In metres a second, each second.
const ACCELERATION: f64 = 20.0;
/// The solver nudges bodies that touch for as long as they are awake. If smaller moves were sent, two zones would keep
/// each other's bodies awake for ever.
const NUDGE_M: f64 = 0.001;

/// The files of its page.
pub const PAGE: [(&str, &str); 2] =
    [("index.html", include_str!("../page/index.html")), ("main.js", include_str!("../page/main.js"))];

/// Puts the game together.
pub fn build(game: &mut Game) {
    let props = game.setting("props", 40_u32, ..=1000);
    let kinematic_mirrors = game.setting("kinematic_mirrors", false, ..);
    let settings = game.settings();
    settings.name = "yard".to_owned();
    // A stand-in is only as exact as its mirror, and rapier pushes apart what overlaps by 5 mm.
    settings.resolution_m = 0.001;
    settings.cell_size_m = ground::CELL_M;
    settings.interest_radius_m = 64.0;

    game.generate(move |world| {
        for form in [Form::Ball, Form::Crate].into_iter().cycle().take(props as usize) {
            let body = ground::anywhere(&mut world.rng);
            world.spawn(Prop(body, Shape(form)));
        }
    });
    game.avatar(|login| Player(ground::anywhere(&mut login.rng), Shape(Form::Person)));

    game.resource(move || Physics::new(kinematic_mirrors));
    game.track::<Physics, Prop>();
    game.track::<Physics, Player>();
    game.system::<&mut Body>(Phase::Think, |cx, mut body| {
        let id = cx.id();
        let stepped = cx.resource::<Physics>().get(id);
        // What is not written is neither packed, sent nor saved.
        if !body.is_at_rest_near(&stepped, NUDGE_M) {
            *body = stepped;
        }
    });

    game.on::<Kick, &mut Body>(|cx, Kick(velocity), mut body| set_velocity(cx, &mut body, velocity));
    game.on_input::<Controls, &mut Body>(|cx, controls, mut body| {
        let wanted = controls.way.as_dvec2().clamp_length_max(1.0) * WALK_SPEED;
        if body.velocity != wanted {
            let velocity = body.velocity.move_towards(wanted, ACCELERATION * cx.dt());
            set_velocity(cx, &mut body, velocity);
        }
        if controls.kick {
            for prop in cx.near(f64::INFINITY).iter().filter(|other| other.is::<Prop>()) {
                let way = prop.position() - *body.position;
                cx.send(prop.id(), Kick(DVec2::new(way.x, way.z).normalize_or_zero() * KICK_SPEED));
            }
        }
    });
}

/// Changes the component too, since the engine may be made anew, or the zone stop, before the next step.
fn set_velocity(cx: &mut Context, body: &mut Body, velocity: DVec2) {
    let id = cx.id();
    body.velocity = velocity;
    cx.resource::<Physics>().set_velocity(id, velocity);
}
