// The vectors that the Rust decoder passes.

import assert from "node:assert/strict";
import { test } from "node:test";
import { fromHex, readVectors, reviveNamed, toHex, vectors } from "../rig/vectors.js";
import { heardFrame, loadedFrame, readFrame, readyFrame } from "../src/frames.js";
import { Inbox } from "../src/inbox.js";
import { encodeAction, Outbox } from "../src/outbox.js";
import { Catalog } from "../src/schema/catalog.js";
import { readTagged } from "../src/schema/tagged.js";
import { Decoder } from "../src/snapshot/decoder.js";

const catalog = Catalog.of(vectors.schema);
const FACTS = ["kind", "own", "space", "tick", "claim", "extrapolation", "progress"];
const reviveEvent = ({ name, fields }) => ({ name, fields: reviveNamed(name, fields) });

function describe(sample) {
  const { layout, isOwn, space, view } = sample.label;
  const facts = { kind: layout.name, own: isOwn, space, tick: sample.asOf, claim: sample.lanes[3] };
  facts.extrapolation = sample.drawnPoint().map((steps, axis) => steps - sample.lanes[axis]);
  if (isOwn) facts.progress = Object.values(sample.progress());
  for (const name of view.parts.keys()) if (sample.get(name)) facts[name] = sample.get(name);
  return facts;
}

function applyPatch(view, patches) {
  for (const [id, patch] of Object.entries(patches)) {
    if (patch === null) view.delete(id);
    else view.set(id, { ...view.get(id) });
    for (const [name, json] of Object.entries(patch ?? {})) {
      if (json === null) delete view.get(id)[name];
      else view.get(id)[name] = FACTS.includes(name) ? json : reviveNamed(name, json);
    }
  }
}

test("each kind has the server's lanes and constants", () => {
  for (const { id, client, autonomous, constants } of vectors.kinds) {
    const layout = catalog.kinds.get(id);
    assert.deepEqual([layout.client.widths, layout.autonomous.widths], [client, autonomous]);
    const expected = Object.entries(constants).map(([name, json]) => [name, reviveNamed(name, json)]);
    assert.deepEqual(layout.constants, new Map(expected));
  }
});

test("a constant's timer and count of teleports are integers", () => {
  const fields = [
    { id: 1, name: "due", type: "timer" },
    { id: 2, name: "jumps", type: "teleports" },
  ];
  assert.deepEqual(readTagged(fromHex("01022c01020107"), fields), { due: 300n, jumps: 7 });
  assert.deepEqual(readTagged(fromHex("01000200"), fields), { due: 0n, jumps: 0 });
});

test("packets give the same view, events and acknowledgements, and malformed ones change nothing", () => {
  const expected = new Map();
  const reported = new Map();
  const decoder = new Decoder(catalog, vectors.tick, {
    sampled: (sample) => reported.set(sample.label.id, describe(sample)),
    left: (id) => assert.ok(reported.delete(id)),
  });
  const assertState = (ack) => {
    assert.deepEqual(reported, expected);
    assert.deepEqual(new Map([...decoder.ids()].map((id) => [id, describe(decoder.get(id))])), expected);
    assert.equal(toHex(decoder.ack.encode()), ack);
  };
  for (const { route, bytes, taken, ack, events, view } of vectors.packets) {
    const unreliableEvents = decoder.receive(fromHex(bytes), route === "datagram");
    assert.equal(unreliableEvents !== undefined, taken);
    assert.deepEqual(unreliableEvents?.map((event) => catalog.readEvent(event)) ?? [], events.map(reviveEvent));
    applyPatch(expected, view);
    assertState(ack);
  }
  for (const { what, bytes, problem } of vectors.malformed_packets) {
    const refusal = { code: "protocol", message: `the gateway sent malformed data: ${problem}` };
    assert.throws(() => decoder.receive(fromHex(bytes), true), refusal, what);
    assertState(vectors.packets.at(-1).ack);
  }
});

test("the benchmark's crowd ends as it did on the server", () => {
  const crowd = readVectors("crowd.json");
  const decoder = new Decoder(Catalog.of(crowd.schema), crowd.tick, { sampled() {}, left() {} });
  for (const packet of crowd.ticks.flat()) decoder.receive(fromHex(packet), true);
  const lanes = [...decoder.ids()].flatMap((id) => decoder.get(id).lanes);
  assert.equal(
    lanes.reduce((sum, lane) => (sum + lane) >>> 0, 0),
    crowd.sum_of_lanes,
  );
});

test("events are read, and malformed ones are refused", () => {
  for (const { bytes, event } of vectors.events)
    assert.deepEqual(catalog.readEvent(fromHex(bytes)), reviveEvent(event));
  for (const { what, bytes } of vectors.malformed_events) {
    assert.throws(() => catalog.readEvent(fromHex(bytes)), { code: "protocol" }, what);
  }
});

test("inputs and RPCs are rounded and written as in Rust", () => {
  for (const { sort, name, fields, bytes, rounded } of vectors.commands) {
    const written = catalog.writeAction(sort, name, reviveNamed(name, fields));
    assert.deepEqual([toHex(written.body), written.fields], [bytes, reviveNamed(name, rounded)]);
  }
});

test("the client's datagrams are the same bytes", () => {
  for (const { ack, first_input, inputs, unreliable_before, unreliable, bytes } of vectors.upstream) {
    const outbox = new Outbox();
    for (let earlier = 1; earlier < first_input; earlier++) outbox.push([], true);
    outbox.acknowledge(first_input - 1, 0);
    for (let earlier = 0; earlier < unreliable_before; earlier++) {
      outbox.push([], false);
      outbox.datagram([], 1000, 0);
    }
    const encode = ({ seen, target, command }) => encodeAction(seen / 16 + 4096, BigInt(target ?? 0), fromHex(command));
    for (const action of inputs) outbox.push(encode(action), true);
    for (const action of unreliable) outbox.push(encode(action), false);
    assert.equal(toHex(outbox.datagram(fromHex(ack), 1000, 0)), bytes);
  }
});

test("frames are read and written, and malformed ones are refused", () => {
  const inbox = new Inbox();
  let heard;
  const checks = {
    ready: (bytes) => assert.deepEqual(readyFrame(), bytes),
    loaded: (bytes) => assert.deepEqual(loadedFrame(), bytes),
    events(bytes, { events }) {
      heard = inbox.receiveReliable(catalog, readFrame(bytes).body);
      assert.deepEqual(
        inbox.waiting,
        events.map(([, event]) => reviveEvent(event)),
      );
    },
    heard: (bytes) => assert.deepEqual(heardFrame(heard), bytes),
    redirect: (bytes, address) => assert.deepEqual(readFrame(bytes), { type: "redirect", address }),
    kicked: (bytes, reason) => assert.deepEqual(readFrame(bytes), { type: "kicked", reason }),
    queued: (bytes, { position }) => assert.deepEqual(readFrame(bytes), { type: "queued", position }),
    zones: (bytes, zones) => assert.deepEqual(readFrame(bytes), { type: "zones", zones }),
  };
  for (const { type, body, bytes } of vectors.frames) checks[type](fromHex(bytes), body);
  for (const { what, bytes } of vectors.malformed_frames) {
    assert.throws(() => readFrame(fromHex(bytes)), { code: "protocol" }, what);
  }
});
