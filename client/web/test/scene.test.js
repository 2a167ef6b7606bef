// What is shown: interpolation, the delay, and callbacks.

import assert from "node:assert/strict";
import { test } from "node:test";
import { motion } from "../rig/gateway.js";
import { Play } from "../rig/play.js";

function assertNear(actual, expected, within = 0.01) {
  const a = [actual].flat();
  const b = [expected].flat();
  assert.ok(
    a.every((part, index) => Math.abs(part - b[index]) <= within),
    `${actual} is not ${expected}`,
  );
}

/** Another walker, with the id 2, that is in view. */
function watching(entity = { kind: "Walker", Motion: motion(0) }) {
  const play = new Play();
  play.gateway.entities.set("2", entity);
  play.run(5);
  return [play, entity, play.scene.entity("2")];
}

/** What `read` gives half way through a change. */
function halfWay(play, change, read) {
  const start = play.gateway.tick;
  const values = new Map();
  change();
  play.run(4, { draw: () => values.set((play.scene.moment - start).toFixed(2), read()) });
  assert.ok(values.has("0.50"));
  return values.get("0.50");
}

test("an entity is shown on its path, a tick and a half behind", () => {
  const [play, other, shown] = watching();
  const start = play.gateway.tick + 1;
  const act = () => other.Motion.position[0]++;
  play.run(30, { act, draw: () => assertNear(shown.position[0], Math.max(play.scene.moment - start, 0), 1e-6) });
  assertNear([play.session.clock.delay, shown.latest("Motion").position[0]], [1.5, 29]);
});

for (const stepM of [0.25, -0.25]) {
  test(`a walk of ${stepM} m a tick is drawn evenly through three late inputs, and its state is not`, () => {
    const [play, other, shown] = watching();
    const start = play.gateway.tick + 1;
    const states = new Set();
    const act = (tick) => {
      const late = Math.max((tick % 10) - 6, 0);
      other.Motion.position[0] = (tick + 1 - late) * stepM;
      other.aheadM = late * stepM;
    };
    const draw = () => {
      const expected = Math.max(play.scene.moment - start, 0) * stepM;
      assertNear([shown.position[0], shown.get("Motion").position[0]], [expected, expected], 1e-6);
      states.add(shown.latest("Motion").position[0] / stepM + 0);
    };
    play.run(13, { act, draw });
    assert.deepEqual([...states], [0, 1, 2, 3, 4, 5, 6, 7, 11, 12]);
  });
}

test("the delay grows with loss until motion is smooth, and shrinks again", () => {
  const [play, other, shown] = watching();
  const act = () => other.Motion.position[0]++;
  const isLost = (tick) => tick % 10 < 3;
  const places = [];
  play.run(40, { act, isLost });
  play.run(40, { act, isLost, draw: () => places.push(shown.position[0]) });
  for (const [frame, x] of places.slice(1).entries()) assertNear(x - places[frame], 0.5, 0.13);
  assertNear(play.session.clock.delay, 4.5, 0.1);
  play.run(700);
  assertNear(play.session.clock.delay, 1.5);
});

test("nothing is extrapolated when snapshots stop", () => {
  const [play, other, shown] = watching();
  play.run(11, { act: () => other.Motion.position[0]++ });
  play.run(30, { isLost: () => true });
  assert.deepEqual(shown.position, [10, 0, 0]);
});

test("angles and rotations go the short way round, and whole numbers step", () => {
  const [play, other, shown] = watching({ kind: "Walker", Motion: motion(0, { yaw: 6 }), Sheet: { health: 9 } });
  const turn = () => Object.assign(other, { Motion: motion(0, { yaw: 0.5 }), Sheet: { health: 1 } });
  const read = () => [shown.get("Motion").yaw, shown.get("Sheet").health];
  assertNear(halfWay(play, turn, read), [(6 + 0.5 + 2 * Math.PI) / 2, 9]);

  const about = (angle) => ({ position: [0, 0, 0], rotation: [0, Math.sin(angle / 2), 0, Math.cos(angle / 2)] });
  const [flight, drone, seen] = watching({ kind: "Drone", Flight: about(-1.2) });
  const rotation = halfWay(
    flight,
    () => Object.assign(drone, { Flight: about(-2) }),
    () => seen.get("Flight").rotation,
  );
  assertNear(rotation, about(-1.6).rotation);
});

test("nothing is shown between the ends of a teleport or a recovery", () => {
  const cases = [
    [{ Motion: motion(100) }, 50],
    [{ Motion: motion(100, { jumps: 1 }) }, 0],
    [{ Motion: motion(100), claim: 2 }, 0],
  ];
  for (const [change, expected] of cases) {
    const [play, other, shown] = watching();
    const x = () => shown.position[0];
    assertNear([halfWay(play, () => Object.assign(other, change), x), x()], [expected, 100]);
  }
});

test("a page can choose its own way between two samples", () => {
  const [play, other, shown] = watching();
  play.scene.blends.set("Motion", (from, to, share) => ({ ...from, position: [to.position[0] * share ** 2, 0, 0] }));
  const move = () => Object.assign(other, { Motion: motion(100) });
  assertNear(
    halfWay(play, move, () => shown.position[0]),
    25,
  );
});

test("an entity that is seldom sent moves smoothly from place to place", () => {
  const [play, other, shown] = watching();
  const places = [];
  const act = (tick) =>
    Object.assign(other, { isQuiet: tick % 10 !== 0, Motion: motion(other.Motion.position[0] + 1) });
  play.run(30, { act });
  play.run(50, { act, draw: () => places.push(shown.position[0]) });
  for (const [frame, x] of places.slice(1).entries()) assertNear(x - places[frame], 0.5, 0.1);
});

test("an attached entity is placed on its parent, turned as that is, and a ring of them ends", () => {
  const rider = (parent) => ({ kind: "Rider", Motion: motion(-7), Attachment: { parent, offset: [2, 1, 0] } });
  const [play, , shown] = watching(rider("3"));
  assert.deepEqual(shown.position, [-7, 0, 0]);
  const parents = [
    { kind: "Walker", Motion: motion(10, { yaw: Math.PI / 2 }) },
    { kind: "Drone", Flight: { position: [10, 0, 0], rotation: [0, -Math.SQRT1_2, 0, Math.SQRT1_2] } },
  ];
  for (const parent of parents) {
    play.gateway.entities.set("3", parent);
    play.run(5);
    assertNear(shown.position, [10, 1, 2]);
  }
  play.gateway.entities.set("3", rider("2"));
  play.run(5);
  assert.deepEqual(shown.position, [9, 8, 0]);
});

test("callbacks follow an entity's life at the moment that is shown", () => {
  const play = new Play();
  const other = { kind: "Drone", Flight: { position: [0, 0, 0], rotation: [0, 0, 0, 1] } };
  const log = [];
  play.run(5);
  const start = play.gateway.tick;
  const entities = new Set();
  const note =
    (what) =>
    (entity, ...values) => {
      entities.add(entity);
      log.push([Math.floor(play.scene.moment + 0.01) - start, what, ...values]);
    };
  for (const life of ["spawn", "hide", "show", "despawn"]) play.callbacks.add(life, "Drone", note(life));
  play.callbacks.add("change", "Sheet", note("change"));
  const script = [
    () => play.gateway.entities.set("2", other),
    () => Object.assign(other, { Sheet: { health: 5 } }),
    () => play.gateway.entities.delete("2"),
    () => play.gateway.entities.set("2", other),
    () => Object.assign(other, { Sheet: undefined }),
    () => play.gateway.entities.delete("2"),
  ];
  for (const act of script) {
    act();
    play.run(10);
  }
  assert.deepEqual([play.scene.entity("2"), play.scene.entities().length], [undefined, 1]);
  play.run(30);
  assert.deepEqual(log.slice(0, -1), [
    [1, "spawn"],
    [11, "change", undefined, { health: 5 }],
    [21, "hide"],
    [31, "show"],
    [41, "change", { health: 5 }, undefined],
    [51, "hide"],
  ]);
  assertNear(log.at(-1)[0], 81, 1);
  assert.deepEqual([log.at(-1)[1], entities.size], ["despawn", 1]);
});

test("a resume hides only what is not sent again within a second", () => {
  for (const wait of [0, 3, 25]) {
    const [play] = watching();
    const hidden = [];
    play.callbacks.add("hide", "Walker", ({ id }) => hidden.push(id));
    play.gateway.entities.delete("2");
    play.resume();
    play.gateway.avatar.isQuiet = true;
    play.run(wait);
    play.gateway.avatar.isQuiet = false;
    play.run(35 - wait);
    assert.deepEqual(hidden, ["2"], `after ${wait} ticks`);
  }
});
