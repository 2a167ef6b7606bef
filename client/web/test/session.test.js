// The state machine: the handshake, resumes, events, actions and their bounds.

import assert from "node:assert/strict";
import { test } from "node:test";
import { AVATAR, events, frame, Gateway, motion, readUpstream, said, TICK_MS } from "../rig/gateway.js";
import { newSession, Play } from "../rig/play.js";
import { vectors } from "../rig/vectors.js";
import { toText } from "../src/bytes.js";

function frames(session) {
  const all = [];
  for (let next = session.pollFrame(); next; next = session.pollFrame()) {
    all.push(next[0] === 1 ? JSON.parse(toText(next.subarray(1))) : [...next]);
  }
  return all;
}

const heard = (session) => session.inbox.waiting.splice(0).map(({ fields }) => fields[0]);
const sent = (session, maxBytes = 1000) => readUpstream(session.pollDatagram(maxBytes, 0));
const give = (text = "") => [["Calm", []], text, new Uint8Array(), [true, false]];

test("a loading client is logged in only once it has loaded", () => {
  const session = newSession({ loading: true });
  const hello = { protocol: 2, account: "ada", nonce: 7, loading: true, zones: false, attempt: 0, resume: false };
  assert.deepEqual(frames(session), [{ ...hello, epoch: 0, last_sent: 0 }]);
  session.handleFrame(frame(8, vectors.schema), 0);
  assert.deepEqual([session.phase, session.catalog.tickRate, frames(session)], ["loading", 30, []]);
  session.loaded();
  session.handleFrame(new Gateway().welcome(), 0);
  assert.deepEqual(frames(session), [[9], [3]]);
});

test("a client that finishes loading between two connections says so on the second", () => {
  const session = newSession({ loading: true });
  session.handleFrame(frame(8, vectors.schema), 0);
  session.startConnection();
  session.loaded();
  assert.deepEqual(
    frames(session).map(({ loading }) => loading),
    [true],
  );
  session.handleFrame(frame(8, vectors.schema), 0);
  assert.deepEqual(frames(session), [[9]]);
});

test("what comes out of turn is refused", () => {
  const outOfTurn = { code: "protocol", message: /out of turn/ };
  assert.throws(() => newSession().handleFrame(events([0, 0]), 0), outOfTurn);
  assert.throws(() => newSession().handleDatagram(new Gateway().run(), 0), outOfTurn);
  assert.throws(() => new Play().session.handleFrame(new Gateway().welcome(), 0), outOfTurn);
});

test("the avatar counts only once it obeys this session", () => {
  const play = new Play();
  play.gateway.session = 0;
  play.gateway.applied = 500;
  play.run(2);
  assert.deepEqual([play.session.avatar, play.session.inputIsDue()], [undefined, false]);
  play.gateway.session = 1;
  play.gateway.applied = 0;
  play.run(1);
  assert.deepEqual([play.session.avatar.label.id, play.session.inputIsDue()], [AVATAR, true]);
});

test("actions carry on through a resume, and each is applied once", () => {
  const play = new Play();
  play.lag = 3;
  play.run(10, { act: () => play.input(1) });
  assert.ok(play.session.queueAction("RPC", "Give", give()));
  play.session.startConnection();
  assert.equal(play.session.pollDatagram(1000, 0), undefined);
  assert.deepEqual(
    frames(play.session).map(({ attempt, resume, nonce }) => [attempt, resume, nonce]),
    [[1, true, 7]],
  );
  play.resume();
  play.run(10);
  assert.deepEqual([play.session.outbox.applied, play.gateway.calls], [11, [2]]);
  assert.equal(play.avatar.latest("Motion").position[0].toFixed(6), "2.000000");
});

test("a resume takes on new settings, and refuses new types", () => {
  const play = new Play();
  play.session.startConnection();
  play.session.handleFrame(
    play.gateway.welcome({ ...vectors.schema, settings: { ...vectors.schema.settings, tick_rate: 20 } }),
    0,
  );
  assert.equal(play.session.catalog.tickRate, 20);
  play.session.startConnection();
  assert.throws(() => play.session.handleFrame(play.gateway.welcome({ ...vectors.schema, rpcs: [] }), 0), {
    code: "mismatch",
  });
});

test("reliable events are heard once and in order, through repeats, gaps, a resume and a rollback", () => {
  const play = new Play();
  const take = (...frame) => {
    frames(play.session);
    play.session.handleFrame(events(...frame), 0);
    return [heard(play.session), frames(play.session)];
  };
  assert.deepEqual(take([0, 0], [0, 1, "a"], [0, 2, "b"]), [["a", "b"], [[6, 0, 2]]]);
  assert.deepEqual(take([0, 3], [0, 4, "d"]), [[], [[6, 0, 2]]]);
  play.resume();
  assert.deepEqual(take([0, 1], [0, 2, "b"], [0, 3, "c"], [0, 4, "d"]), [["c", "d"], [[6, 0, 4]]]);
  assert.deepEqual(take([0, 0], [2, 1, "e"]), [["e"], [[6, 2, 1]]]);
});

test("an unreliable event in a repeated datagram is heard once", () => {
  const { session, gateway } = new Play();
  const datagram = gateway.run([said("once")]);
  for (const copy of [datagram, datagram]) session.handleDatagram(copy, 0);
  assert.deepEqual(heard(session), ["once"]);
});

test("events that find no room are left unacknowledged, and unreliable ones leave room", () => {
  const { session, gateway } = new Play();
  session.handleDatagram(gateway.run(Array(600).fill(said("u"))), 0);
  session.handleFrame(events([0, 0], ...Array.from({ length: 600 }, (_, index) => [0, index + 1, "r"])), 0);
  assert.deepEqual(
    [heard(session).join(""), frames(session).at(-1)],
    ["u".repeat(512) + "r".repeat(512), [6, 0, 128, 4]],
  );
});

test("each tick is answered once, whether or not there is an input", () => {
  const { session, gateway } = new Play();
  session.handleDatagram(gateway.run(), 0);
  assert.deepEqual([sent(session).newest, session.pollDatagram(1000, 0)], [1, undefined]);
  session.queueAction("input", "Controls", { heading: 0, pace: 0 });
  assert.equal(sent(session).actions.length, 1);
  session.handleDatagram(gateway.run(), 0);
  assert.equal(session.pollDatagram(1000, 0), undefined);
  session.handleDatagram(gateway.run(), 0);
  assert.deepEqual([sent(session).runs, session.outbox.applied], [[3], 0]);
});

test("sequence numbers wrap", () => {
  const { session } = new Play();
  for (let sequence = 1; sequence <= 70_000; sequence++) {
    const tick = 1000 + (sequence >> 1);
    session.login.view.receive(Uint8Array.of(sequence, sequence >> 8, tick, tick >> 8, tick >> 16), true);
  }
  session.queueAction("RPC", "Wave", {});
  const { newest, runs } = sent(session);
  assert.deepEqual([newest, runs], [70_000 - 65_536, [32_767]]);
});

test("only what the client controls takes inputs and closed RPCs", () => {
  const play = new Play();
  play.gateway.entities.set("2", { kind: "Walker", Motion: motion(0) });
  play.gateway.entities.set("3", { kind: "Walker", isOwn: true, Motion: motion(0) });
  play.run(1);
  const { session } = play;
  assert.deepEqual([play.input(1, "2"), session.queueAction("RPC", "Wave", {}, "2")], [false, false]);
  assert.ok(
    play.input(1, "3") && play.input(1, AVATAR) && session.queueAction("RPC", "Give", give(), "18446744073709551615"),
  );
  assert.deepEqual(
    sent(session).actions.map(({ target }) => target),
    [3n, 0n, 2n ** 64n - 1n],
  );
  for (const id of [null, 2, "0", "18446744073709551616"]) {
    assert.throws(() => session.queueAction("RPC", "Give", give(), id), /the entity for Give must be an entity's id/);
  }
});

test("an unreliable RPC goes in one datagram, and at most 16 do", () => {
  const { session } = new Play();
  const taken = Array.from({ length: 20 }, () => session.queueAction("RPC", "Wave", {}));
  assert.equal(taken.indexOf(false), 16);
  const first = sent(session);
  session.queueAction("RPC", "Wave", {});
  const second = sent(session);
  assert.deepEqual([first.before, first.unreliable.length, second.before, second.unreliable.length], [0, 16, 16, 1]);
});

test("at most 256 actions wait, and a datagram takes 64 of them or what fits", () => {
  const small = new Play();
  assert.equal(Array.from({ length: 300 }, () => small.input(1)).indexOf(false), 256);
  assert.equal(sent(small.session).actions.length, 64);
  for (const maxBytes of [400, 777, 1000]) {
    const { session } = new Play();
    for (let count = 0; count < 20; count++) session.queueAction("RPC", "Give", give("x".repeat(100)));
    const { length } = session.pollDatagram(maxBytes, 0);
    assert.ok(length <= maxBytes && length > maxBytes - 140, `${length} of ${maxBytes}`);
  }
});

test("a stall stops inputs from queueing, and not RPCs", () => {
  const play = new Play();
  play.run(10, { act: () => play.input(1) });
  play.gateway.isStalled = true;
  play.run(60, { act: () => play.input(1) });
  assert.equal(play.session.outbox.sent - play.session.outbox.applied, 13);
  assert.ok(play.session.queueAction("RPC", "Give", give()));
  play.gateway.isStalled = false;
  play.run(2);
  assert.ok(play.input(1));
});

test("the round trip is from sending an action to seeing it applied", () => {
  const play = new Play();
  play.lag = 4;
  play.run(30, { act: () => play.input(1) });
  assert.equal((play.session.outbox.roundTripMs / TICK_MS).toFixed(3), "5.000");
});

test("an input that was never sent cannot have been applied", () => {
  const play = new Play();
  play.gateway.applied = 1;
  assert.throws(() => play.run(1), { code: "protocol", message: /never sent/ });
});

test("inputs come at the server's rate when the local clock drifts", () => {
  for (const drift of [0.97, 1.03]) {
    const { session, gateway } = new Play();
    let inputs = 0;
    for (let tick = 0; tick < 1000; tick++) {
      session.handleDatagram(gateway.run(), 0);
      session.update(tick * TICK_MS * drift);
      while (session.inputIsDue()) inputs++;
    }
    assert.ok(Math.abs(inputs - 1000) <= 2, `${inputs} inputs`);
    session.update(1e6);
    assert.equal(Array.from({ length: 9 }, () => session.inputIsDue()).indexOf(false), 5);
  }
});

test("a value that its field does not allow is refused by name, and nothing is sent", () => {
  const { session } = new Play();
  const cases = [
    ["input", "Controls", { heading: 0 }, TypeError, "Controls.pace must be a number"],
    ["input", "Controls", { heading: Number.NaN, pace: 0 }, RangeError, "Controls.heading is NaN"],
    ["input", "Controls", { heading: 0, pace: 1.07 }, RangeError, "Controls.pace is 1.07, outside -1 to 1"],
    ["input", "Controls", null, TypeError, "Controls must be an object"],
    ["input", "Steer", [[0, 0, 0, 2]], RangeError, "Steer.0 has length 2, and must be normalised"],
    ["input", "Steer", [[0, 0, 1]], TypeError, "Steer.0 must be an array of 4 numbers"],
    ["RPC", "Give", give("é".repeat(51)), RangeError, "Give.1 has 102 bytes, above its capacity of 100"],
    ["RPC", "Give", give().with(0, ["Sad", []]), RangeError, "Give.0.0 is Sad, which is none of its variants"],
    ["RPC", "Give", give().with(0, ["Calm", [1000]]), RangeError, "Give.0.1 is 1000, outside 0 to 999"],
    ["RPC", "Give", give().with(0, ["Calm", [1, 2, 3]]), RangeError, "Give.0.1 has 3 items, and takes at most 2"],
    ["RPC", "Give", give().with(3, [1, 0]), TypeError, "Give.3 must be true or false"],
    ["RPC", "Configure", [[true, 0, 0, 0, 0, 2 ** 53]], TypeError, /Configure.0.5 must be a whole number/],
    [
      "RPC",
      "Configure",
      [[true, 0, 0, 0, 0, -1n]],
      RangeError,
      /Configure.0.5 is -1, outside 0 to 18446744073709551615/,
    ],
    [
      "RPC",
      "Controls",
      {},
      { name: "ClientError" },
      "the game has no RPC named Controls; it has Configure, Give, Wave",
    ],
  ];
  for (const [sort, name, fields, type, message] of cases) {
    assert.throws(() => session.queueAction(sort, name, fields), { name: type.name, message });
  }
  assert.equal(session.pollDatagram(1000, 0), undefined);
});

test("a resume states the last action that was in a datagram, and not those that were only queued", () => {
  const { session } = new Play();
  for (let count = 0; count < 3; count++) session.queueAction("RPC", "Give", give());
  sent(session);
  session.queueAction("RPC", "Give", give());
  session.startConnection();
  assert.deepEqual(
    frames(session).map(({ epoch, last_sent }) => [epoch, last_sent]),
    [[1, 3]],
  );
});
