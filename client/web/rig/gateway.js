// A stand-in for a gateway and its zone, for the vectors' game. It sends only entries, as `full_snapshots` does: the
// vectors cover deltas.

import { ByteReader, fromText, varint } from "../src/bytes.js";
import { Catalog } from "../src/schema/catalog.js";
import { vectors } from "./vectors.js";

export const TICK_MS = 1000 / 30;
export const AVATAR = "1";
const catalog = Catalog.of(vectors.schema);

export const frame = (tag, body) =>
  Uint8Array.of(tag, ...fromText(typeof body === "string" ? body : JSON.stringify(body)));
export const motion = (x, rest) => ({ position: [x, 0, 0], yaw: 0, velocity: [0, 0], jumps: 0, ...rest });
/** A `Said` event with up to six ASCII letters. */
export const said = (text) => [1, text.length, ...fromText(text.padEnd(6, "\0")), 1, 0, 0, 0, 0, 0, 0, 0];

/** A frame of `Said` events. Each is `[generation, ordinal, text]`. */
export function events(after, ...numbered) {
  const encoded = numbered.flatMap(([generation, ordinal, text]) => [
    ...[generation, ordinal, said(text).length].flatMap(varint),
    ...said(text),
  ]);
  return Uint8Array.of(5, ...after.flatMap(varint), ...encoded);
}

/** The step of a `Walker`. */
export function walk(state, { pace }) {
  state.position[0] += pace * 0.2;
}

export function readUpstream(datagram) {
  const reader = new ByteReader(datagram);
  const [low, high] = reader.take(2);
  reader.varint();
  const runs = Array.from({ length: reader.take(1)[0] }, () => Number(reader.varint()));
  const first = Number(reader.varint());
  const count = Number(reader.varint());
  const before = count > 0 ? Number(reader.varint()) : undefined;
  const actions = [];
  while (!reader.isEmpty) {
    const bytes = reader.prefixed();
    const action = new ByteReader(bytes.subarray(2));
    const target = action.varint();
    const body = [];
    while (!action.isEmpty) body.push(...action.take(1));
    actions.push({ seen: bytes[0] + bytes[1] * 256, target, body });
  }
  return { newest: low + high * 256, runs, first, before, unreliable: actions.splice(0, count), actions };
}

class Bits {
  bits = [];

  put(value, count) {
    for (let bit = 0; bit < count; bit++) this.bits.push(Math.floor(value / 2 ** bit) % 2);
    return this;
  }

  code(value, action) {
    const high = Math.floor(value / 2 ** action) + 1;
    const zeros = high.toString(2).length - 1;
    return this.put(0, zeros).put(1, 1).put(high, zeros).put(value, action);
  }

  bytes() {
    const bytes = new Uint8Array(Math.ceil(this.bits.length / 8));
    for (const [at, bit] of this.bits.entries()) bytes[at >> 3] |= bit << (at & 7);
    return bytes;
  }
}

export class Gateway {
  tick = 1000;
  epoch = 1;
  session = 0;
  applied = 0;
  /** While set, the zone takes no actions. */
  isStalled = false;
  /** What the zone does with each `Controls`. */
  step = walk;
  /** By id, which is also the alias. An entity with `isQuiet` is not sent, and `aheadM` extrapolates one along x. */
  entities = new Map([[AVATAR, { kind: "Walker", isOwn: true, Motion: motion(0) }]]);
  /** The ids of the RPCs that were applied. */
  calls = [];
  #sequence = 0;
  #sent = new Set();
  #queue = new Map();

  get avatar() {
    return this.entities.get(AVATAR);
  }

  welcome(schema = vectors.schema) {
    this.#sequence = 0;
    this.#sent = new Set();
    return frame(2, { schema, avatar: AVATAR, session: ++this.session, tick: this.tick, epoch: this.epoch });
  }

  /** The store goes back to before the client's first login. */
  rollBack() {
    this.epoch++;
    this.session = 0;
    this.applied = 0;
    this.avatar.Motion = motion(0);
    this.#queue.clear();
  }

  receive(datagram) {
    const { first, actions } = readUpstream(datagram);
    for (const [index, action] of actions.entries()) this.#queue.set(first + index, action);
  }

  /** Runs a tick, and gives its datagram. */
  run(unreliableEvents = []) {
    this.tick++;
    while (!this.isStalled && this.#queue.has(this.applied + 1)) {
      const { target, body } = this.#queue.get(++this.applied);
      const entity = this.entities.get(target ? String(target) : AVATAR);
      if (body[0] === 0) this.calls.push(body[1]);
      else if (entity.Motion) this.step(entity.Motion, { pace: (body[3] - 8) / 8 });
    }
    const out = new Bits().put(++this.#sequence, 16).put(this.tick, 24);
    for (const event of unreliableEvents) {
      out.code(1, 0).put(3, 2).code(event.length, 2);
      for (const byte of event) out.put(byte, 8);
    }
    let next = 0;
    for (const id of [...new Set([...this.#sent, ...this.entities.keys()])].sort((a, b) => a - b)) {
      const entity = this.entities.get(id);
      if (entity?.isQuiet) continue;
      out
        .code(1, 0)
        .put(entity ? 1 : 2, 2)
        .code(id - next, 0);
      next = Number(id) + 1;
      if (entity) this.#putEntry(out, Number(id), entity);
    }
    this.#sent = new Set(this.entities.keys());
    return out.bytes();
  }

  #putEntry(out, serial, entity) {
    const [kind, layout] = [...catalog.kinds].find(([, layout]) => layout.name === entity.kind);
    const view = entity.isOwn ? layout.autonomous : layout.client;
    const lanes = view.widths.map(() => 0);
    lanes[3] = entity.claim ?? 0;
    for (const [name, part] of view.parts) {
      if (!entity[name]) continue;
      if (part.presence !== undefined) lanes[part.presence] = 1;
      for (const slot of part.slots) slot.codec.write(entity[name][slot.name], lanes, slot.at);
    }
    if (entity.aheadM) lanes[view.extrapolation] = Math.round(entity.aheadM * 100) >>> 0;
    if (entity.isOwn) lanes.splice(-2, 2, this.session, entity.applied ?? this.applied);
    out
      .code(0, 1)
      .code(serial, 8)
      .code(kind, 2)
      .put(entity.isOwn ? 1 : 0, 1)
      .code(0, 0)
      .code(0, 0);
    for (const [axis, metres] of entity[layout.pose.component].position.entries()) {
      const steps = Math.round(metres * 100);
      out.code(steps < 0 ? -2 * steps - 1 : 2 * steps, axis === 1 ? 3 : 12);
    }
    let next = 3;
    for (const [index, lane] of lanes.entries()) {
      if (lane === 0) continue;
      const width = view.widths[index];
      out
        .put(1, 1)
        .code(index - next, 0)
        .put(0, width > 6 ? 1 : 0)
        .put(lane, width);
      next = index + 1;
    }
    out.put(0, 1);
  }
}
