//! Points, and the one scoreboard that every client sees.

use worldmesh::prelude::*;
use worldmesh_asteroids_rules::*;

pub(crate) fn build(game: &mut Game) {
    game.on::<Point, &mut Record>(|cx, _, mut record| {
        record.points = record.points.saturating_add(1);
        cx.tell(Scored(record.points));
        cx.send(Recipient::keyed::<Scoreboard>("scores"), Report(*record));
    });
    game.keyed(|_| Scoreboard::default());
    game.on::<Report, &mut Scores>(|cx, Report(record), mut scores| {
        let standing = Standing { ship: cx.sender(), record };
        let best = &mut scores.best;
        best.retain(|other| other.ship != standing.ship);
        if best.push(standing).is_err()
            && let Some(last) = best.last_mut().filter(|last| last.record.points < record.points)
        {
            *last = standing;
        }
        best.sort_by_key(|standing| std::cmp::Reverse(standing.record.points));
    });
}
