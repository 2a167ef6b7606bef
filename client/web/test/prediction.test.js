// Prediction: rollback, replay, what counts as a correction, and how one is shown.

import assert from "node:assert/strict";
import { test } from "node:test";
import { motion, walk } from "../rig/gateway.js";
import { Play } from "../rig/play.js";

/** A walker that has been going for a while over a slow link. */
function walking(step = walk, tolerance = undefined) {
  const play = new Play();
  play.lag = 4;
  play.predict(step, tolerance);
  play.run(3);
  play.walk = (ticks, more) => play.run(ticks, { act: () => play.input(1), ...more });
  play.counts = () => [play.session.predictor.corrections, play.session.predictor.roundings];
  play.x = () => play.avatar.latest("Motion").position[0].toFixed(3);
  /** How far the avatar is shown to move in each frame. */
  play.strides = (ticks) => {
    const shown = [play.avatar.position[0]];
    play.walk(ticks, { draw: () => shown.push(play.avatar.position[0]) });
    return shown.slice(1).map((x, frame) => x - shown[frame]);
  };
  play.walk(20);
  return play;
}

test("a step is taken at once, shown smoothly, and borne out through loss", () => {
  const play = walking();
  assert.deepEqual([play.x(), play.gateway.avatar.Motion.position[0].toFixed(3)], ["4.000", "3.000"]);
  assert.ok(play.strides(5).every((stride) => Math.abs(stride - 0.1) < 1e-6));
  play.walk(30, { isLost: (tick) => tick % 3 === 0 });
  assert.deepEqual([play.x(), play.counts()], ["11.000", [0, 0]]);
});

test("a step gets its input as the server will, and its f32 fields are rounded", () => {
  const play = walking((state, input) => {
    state.velocity = [input.pace, 0.1];
  });
  play.input(0.3);
  assert.deepEqual(play.avatar.latest("Motion").velocity, [0.25, Math.fround(0.1)]);
});

test("a push is one correction: later inputs are replayed, and it fades in", () => {
  const play = walking();
  play.gateway.avatar.Motion.position[0] += 9;
  const strides = play.strides(10);
  assert.deepEqual([play.x(), play.counts()], ["15.000", [1, 0]]);
  assert.ok(Math.min(...strides) > 0.099 && Math.max(...strides) < 1.2, `${strides}`);
  assert.equal(strides.reduce((sum, stride) => sum + stride).toFixed(3), "11.000");
});

test("a teleport is neither smoothed nor counted", () => {
  const play = walking();
  play.gateway.avatar.Motion = motion(100, { jumps: 1 });
  const [jump, ...rest] = play.strides(5);
  assert.ok(jump > 90 && rest.every((stride) => stride < 0.11));
  assert.deepEqual(play.counts(), [0, 0]);
});

test("a difference in the last bits is replayed, and is a correction only with no tolerance", () => {
  const inexact = (state) => {
    state.position[0] += 0.2 + 1e-9;
  };
  const lenient = walking(inexact);
  const strict = walking(inexact, 0);
  assert.deepEqual(
    [lenient.counts(), strict.counts()],
    [
      [0, 14],
      [14, 0],
    ],
  );
  assert.ok(lenient.strides(5).every((stride) => Math.abs(stride - 0.1) < 1e-6));
  lenient.run(10);
  assert.equal(lenient.avatar.latest("Motion").position[0], lenient.gateway.avatar.Motion.position[0]);
});

test("an extrapolation of the avatar does not move its prediction", () => {
  const play = walking();
  play.gateway.isStalled = true;
  play.gateway.avatar.aheadM = 0.4;
  play.walk(2);
  play.gateway.isStalled = false;
  play.gateway.avatar.aheadM = 0;
  play.walk(1);
  assert.deepEqual([play.x(), play.counts()[0]], ["4.600", 0]);
});

test("a recovery or a resume moves the avatar without a correction", () => {
  for (const upset of [(play) => Object.assign(play.gateway.avatar, { claim: 2 }), (play) => play.resume()]) {
    const play = walking();
    play.gateway.avatar.Motion.position[0] -= 2;
    upset(play);
    play.walk(20);
    assert.deepEqual([play.x(), play.counts()], ["6.000", [0, 0]]);
  }
});

test("a step that leaves a value out of range is undone, and one that throws is reported", () => {
  const play = new Play();
  play.predict((state, { pace }) => {
    if (pace < 0) throw new RangeError("the page's own");
    state.velocity[0] += 15;
  });
  play.run(3);
  for (const pace of [1, 1, -1]) play.input(pace);
  assert.equal(play.avatar.latest("Motion").velocity[0], 15);
  assert.deepEqual(
    play.reported.map(({ message }) => message),
    ["the page's own"],
  );
});

test("another entity is predicted while it is controlled, and inputs lost on the way to it are given up", () => {
  const play = walking();
  const cart = { kind: "Walker", isOwn: true, applied: 0, Motion: motion(50) };
  const x = () => play.scene.entity("2").latest("Motion").position[0];
  play.gateway.entities.set("2", cart);
  play.run(8);
  play.gateway.step = () => {};
  play.input(1, "2");
  play.run(20);
  assert.equal(x(), 50.2);
  play.run(20);
  assert.equal(x(), 50);
  cart.isOwn = false;
  play.run(1);
  assert.deepEqual([play.input(1, "2"), play.session.predictor.find("2", "Motion")], [false, undefined]);
});

test("a rule that does not fit the game is refused", () => {
  const rule = { kind: "Walker", component: "Sheet", input: "Controls", step: walk, tolerance: 0 };
  const refusal = { code: "mismatch", message: "Sheet is not a predicted component of Walker" };
  assert.throws(() => new Play().session.predict(rule), refusal);
});
