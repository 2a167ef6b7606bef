//! The greeting, local chat, waves and the news.

use crate::animation::animate;
use worldmesh::prelude::*;
use worldmesh_frontier_rules::*;

/// A guild's topic is its id, which is never 0.
pub(crate) const NEWS: Topic = Topic(0);
/// A player who says more than this many lines within `FLOOD_WINDOW_S` is kicked.
const FLOOD_LINES: u8 = 10;
const FLOOD_WINDOW_S: f64 = 3.0;

pub(crate) fn build(game: &mut Game) {
    let greeting = Text::truncated(&game.setting("greeting", "Welcome to the frontier.".to_owned(), ..));
    game.on_join::<()>(move |cx, ()| cx.tell(Notice(greeting)));

    game.on_rpc::<Say, &mut Voice>(|cx, Say(text), mut voice| {
        if may_speak(cx, &mut voice) {
            cx.announce(EARSHOT_M, Said { speaker: Some(cx.id()), text });
        }
    });
    game.on_timer::<Voice, &mut Voice>(|_, mut voice| voice.lines = 0);

    game.on_rpc::<Wave, &mut Actions>(|cx, _, mut actions| {
        animate(cx, &mut actions, Action::Wave);
    });
    game.on_rpc::<Ignore, &mut Sight>(|cx, Ignore(player, ignored), mut sight| {
        if let Some(player) = player
            && sight.set_irrelevant(player, ignored).is_err()
        {
            notify(cx, "You cannot ignore any more players.");
        }
    });
    game.on_rpc::<Listen, &mut Topics>(|_, Listen(on), mut topics| {
        topics.set(NEWS, on).expect("there are two topics at most")
    });
}

pub(crate) fn notify(cx: &mut Context, text: &str) {
    cx.tell(Notice(Text::truncated(text)));
}

/// Counts a line, or kicks the player.
pub(crate) fn may_speak(cx: &mut Context, voice: &mut Voice) -> bool {
    if voice.lines == FLOOD_LINES {
        cx.kick("You are talking too fast.");
        return false;
    }
    voice.lines += 1;
    if voice.resets == Timer::OFF {
        voice.resets = cx.timer(FLOOD_WINDOW_S);
    }
    true
}
