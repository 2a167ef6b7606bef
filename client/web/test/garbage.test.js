// Whatever a gateway sends, the client neither hangs nor throws anything but a ClientError.

import assert from "node:assert/strict";
import { test } from "node:test";
import { frame, walk } from "../rig/gateway.js";
import { Play } from "../rig/play.js";
import { fromHex, vectors } from "../rig/vectors.js";
import { ClientError } from "../src/errors.js";
import { Catalog } from "../src/schema/catalog.js";
import { FrameSplitter, withLength } from "../src/transport/framing.js";

/** Gives whole numbers below a bound. */
function seeded(seed) {
  let state = seed;
  return (bound) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return Math.floor((state / 2 ** 32) * bound);
  };
}

function damaged(bytes, below) {
  const copy = bytes.slice(0, below(4) === 0 ? below(bytes.length + 1) : undefined);
  for (let flips = below(4); flips >= 0; flips--) copy[below(copy.length)] ^= 1 << below(8);
  return copy;
}

/** Whether it was taken. */
function offer(handle) {
  try {
    handle();
    return true;
  } catch (error) {
    if (error instanceof ClientError) return false;
    throw error;
  }
}

/** Plays the vectors' packets as a page would see them, and counts those that were taken and refused. */
function playBack(schema, spoil) {
  const play = new Play();
  const counts = [0, 0];
  const { session, scene } = play;
  const names = vectors.schema.components.map(({ name }) => name);
  for (const name of names) play.callbacks.add("change", name, () => {});
  play.predict(walk);
  // A first welcome, with actions out for the recording's avatar to have applied.
  session.catalog = undefined;
  session.login = undefined;
  session.startConnection();
  if (!offer(() => session.handleFrame(frame(2, { schema, avatar: "1", session: 2, tick: vectors.tick, epoch: 1 }), 0)))
    return [0, 1];
  for (let count = 0; count < 12; count++) session.outbox.push([], true);
  for (const [index, { route, bytes }] of vectors.packets.entries()) {
    const packet = spoil(fromHex(bytes));
    const isTaken = offer(() =>
      route === "stream" ? session.handleFrame(Uint8Array.of(4, ...packet), 0) : session.handleDatagram(packet, 0),
    );
    counts[isTaken ? 0 : 1]++;
    session.update(index * 30);
    scene.update(session);
    session.pollDatagram(1000, 0);
    if (index % 4 !== 0) continue;
    for (const entity of scene.entities()) {
      assert.equal(entity.position.length, 3);
      // Not every name is a constant's, and a damaged schema may have lost one.
      for (const name of names) for (const read of ["get", "latest", "constant"]) offer(() => entity[read](name));
    }
  }
  return counts;
}

const total = (counts) => counts.reduce(([a, b], [c, d]) => [a + c, b + d]);

test("damaged packets are refused, or show something", () => {
  assert.deepEqual(
    playBack(vectors.schema, (packet) => packet),
    [vectors.packets.length, 0],
  );
  const below = seeded(1);
  const spoil = (packet) => (below(12) === 0 ? damaged(packet, below) : packet);
  const [taken, refused] = total(Array.from({ length: 150 }, () => playBack(vectors.schema, spoil)));
  assert.ok(taken > 1000 && refused > 1000, `${taken} and ${refused}`);
});

test("damaged frames are refused, or are read", () => {
  const below = seeded(2);
  const { session } = new Play();
  const outcomes = Array.from({ length: 5000 }, () => {
    const bytes = damaged(fromHex(vectors.frames[below(vectors.frames.length)].bytes), below);
    return offer(() => session.handleFrame(bytes, 0));
  });
  assert.deepEqual(new Set(outcomes), new Set([true, false]));
});

test("a damaged schema is refused, or is used", () => {
  const below = seeded(3);
  const junk = [null, -1, 0, 0.5, 33, 1e9, 1e300, "", "x", "__proto__", "list", "position", true, [], {}, undefined];
  const places = (node) =>
    Object.entries(node).flatMap(([key, child]) => [
      [node, key],
      ...(child && typeof child === "object" && key !== "value" ? places(child) : []),
    ]);
  const counts = Array.from({ length: 200 }, () => {
    const schema = structuredClone(vectors.schema);
    const all = places(schema);
    const [node, key] = all[below(all.length)];
    node[key] = junk[below(junk.length)];
    return playBack(schema, (packet) => packet);
  });
  assert.ok(counts.filter(([taken]) => taken === 0).length > 20 && counts.filter(([taken]) => taken > 0).length > 20);
});

test("a schema cannot ask for unbounded memory or time", () => {
  const withField = (shape) => ({
    ...vectors.schema,
    inputs: [{ id: 1, name: "Big", fields: [{ name: "0", ...shape }] }],
  });
  const nested = (depth, len) => (depth ? { type: "array", len, item: nested(depth - 1, len) } : { type: "bool" });
  const empty = { type: "array", len: 1e9, item: { type: "struct", fields: [] } };
  for (const shape of [
    nested(9, 1000),
    empty,
    { type: "text", capacity: 1e9 },
    { type: "vector", len: 1e9, width: 32 },
  ]) {
    assert.throws(() => Catalog.of(withField(shape)), { code: "protocol", message: /Big.0 is empty or too large/ });
  }
  const many = Array(1000).fill(withField(nested(1, 16_000)).inputs[0]);
  assert.throws(() => Catalog.of({ ...vectors.schema, inputs: many }), { code: "protocol", message: /too large/ });
});

test("frames come out whole however a stream is cut, and one that is too long is refused", () => {
  const frames = [Uint8Array.of(1, 2, 3), new Uint8Array(), new Uint8Array(300).fill(9), Uint8Array.of(4)];
  const stream = Uint8Array.from(frames.flatMap((frame) => [...withLength(frame)]));
  for (const size of [1, 2, 5, 7, 1000]) {
    const splitter = new FrameSplitter();
    const found = [];
    for (let at = 0; at < stream.length; at += size) found.push(...splitter.split(stream.subarray(at, at + size)));
    assert.deepEqual(found, frames);
  }
  assert.throws(() => [...new FrameSplitter().split(Uint8Array.of(0, 64, 0, 1))], { code: "protocol" });
});
