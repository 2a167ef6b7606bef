//! The game that plays a movement recording. It is an ordinary game on the public API.
//!
//! The spectator's avatar is the `Director`: told when to start, it spawns a walker for each track, and each walker
//! then moves itself.

use crate::Recording;
use std::sync::Arc;
use worldmesh::game::{Game, Phase};
use worldmesh_model::prelude::*;

#[derive(Component, Clone, Copy, Default)]
#[net(id = 1)]
struct Place(Position);

#[derive(Component, Clone, Copy, Default)]
#[net(id = 2)]
pub(super) struct Track {
    #[net(id = 1)]
    pub(super) number: u32,
    /// The world's tick at which the recording starts.
    #[net(id = 2, audience = Authority)]
    start: u64,
}

#[derive(Component, Clone, Copy, Default)]
#[net(id = 3)]
struct Cue {
    /// 0 until the spectator sends it.
    #[net(id = 1, audience = Authority)]
    start: u64,
    /// The first track that has no walker yet.
    #[net(id = 2, audience = Authority)]
    next: u32,
}

#[derive(Kind)]
#[net(id = 1)]
struct Director(Place, Cue);

#[derive(Kind)]
#[net(id = 2)]
struct Walker(Place, Track);

/// Start at this tick.
#[derive(Input, Clone, Copy)]
#[net(id = 1)]
pub(super) struct Play(pub(super) u64);

fn place([x, y, z]: [f64; 3]) -> Place {
    Place(Position::new(x, y, z))
}

/// Puts together the game that plays `recording`, for a client that sees everything with no byte budget.
pub fn build(game: &mut Game, recording: &Arc<Recording>, cell_size_m: f64) {
    let settings = game.settings();
    settings.name = "playback".to_owned();
    settings.tick_rate = recording.tick_rate();
    settings.cell_size_m = cell_size_m;
    settings.interest_radius_m = 0.0;
    settings.client_kbit_per_s = 0;
    game.kind::<Walker>();
    let corner = place(recording.bounds().0);
    game.avatar(move |_| Director(corner, Cue::default()));
    game.on_input::<Play, &mut Cue>(|_, play, mut cue| cue.start = play.0);

    let tracks = recording.clone();
    game.system::<&mut Cue>(Phase::Think, move |cx, mut cue| {
        let Some(now) = cx.tick().0.checked_sub(cue.start).filter(|_| cue.start > 0) else { return };
        while cue.next < tracks.tracks() && tracks.span(cue.next).start <= now {
            if let Some(position) = tracks.position(cue.next, now) {
                cx.spawn(Walker(place(position), Track { number: cue.next, start: cue.start }));
            }
            cue.next += 1;
        }
    });
    let tracks = recording.clone();
    game.system::<(&mut Place, &Track)>(Phase::Act, move |cx, (mut walker, track)| {
        match tracks.position(track.number, cx.tick().0 - track.start) {
            Some(position) => *walker = place(position),
            None => cx.despawn(),
        }
    });
}
