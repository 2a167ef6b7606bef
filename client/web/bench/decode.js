// How long a tick of 1,000 moving entities takes. The packets are the real encoder's: a Rust test writes them to
// crowd.json, and fails if that file is no longer what the encoder makes.

import assert from "node:assert/strict";
import { fromHex, readVectors } from "../rig/vectors.js";
import { Callbacks } from "../src/callbacks.js";
import { Scene } from "../src/scene/scene.js";
import { Session } from "../src/session.js";

const TARGET_MS = 2;
const WARM_UP_ROUNDS = 10;
const ROUNDS = 100;
/** Until their first acknowledgement arrives, entities are sent whole. */
const ENTRY_TICKS = 2;

const { schema, tick, ticks, sum_of_lanes } = readVectors("crowd.json");
const packets = ticks.map((packets) => packets.map(fromHex));
const welcome = { schema, avatar: String(2 ** 40 + 1), session: 1, epoch: 1, tick };
const times = { entries: [], decode: [], frame: [] };

function fail(error) {
  throw error;
}

function timed(work) {
  const start = performance.now();
  work();
  return performance.now() - start;
}

for (let round = -WARM_UP_ROUNDS; round < ROUNDS; round++) {
  const scene = new Scene(new Callbacks(fail));
  const session = new Session({ account: "bench", nonce: 1, loading: false, zones: false }, scene, fail);
  session.handleFrame(Uint8Array.of(2, ...new TextEncoder().encode(JSON.stringify(welcome))), 0);
  let positions = [];
  for (const [index, datagrams] of packets.entries()) {
    const nowMs = (index * 1000) / schema.settings.tick_rate;
    const decodeMs = timed(() => {
      for (const datagram of datagrams) session.handleDatagram(datagram, nowMs);
      session.pollDatagram(1000, nowMs);
    });
    const frameMs = timed(() => {
      session.update(nowMs);
      scene.update(session);
      positions = scene.entities().map((entity) => entity.position);
    });
    if (round >= 0) times[index < ENTRY_TICKS ? "entries" : "decode"].push(decodeMs);
    if (round >= 0 && index >= ENTRY_TICKS) times.frame.push(frameMs);
  }
  const { view } = session.login;
  const sum = [...view.ids()].flatMap((id) => view.get(id).lanes).reduce((sum, lane) => (sum + lane) >>> 0, 0);
  assert.deepEqual([positions.length, sum], [1000, sum_of_lanes]);
}

function percentile(list, share) {
  return list.toSorted((a, b) => a - b)[Math.floor(list.length * share)];
}

const moving = packets.slice(ENTRY_TICKS);
const bytes = moving.flat().reduce((sum, packet) => sum + packet.length, 0) / moving.length;
console.log(`1,000 entities, ${Math.round(bytes)} bytes a tick, node ${process.version}`);
const rows = {
  decode: "decode a tick in which all move",
  entries: "decode a tick in which all enter",
  frame: "interpolate every position",
};
for (const [name, what] of Object.entries(rows)) {
  const [median, slow] = [0.5, 0.99].map((share) => percentile(times[name], share).toFixed(2));
  console.log(`${what.padEnd(33)} median ${median} ms, 99th percentile ${slow} ms`);
}
const isMet = percentile(times.decode, 0.5) < TARGET_MS;
console.log(`The target of ${TARGET_MS} ms for the first is ${isMet ? "met" : "missed"}.`);
