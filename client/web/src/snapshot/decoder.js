// The client's end of snapshots. A packet is decoded whole before any of it takes effect.
//
//   packet = sequence (2 bytes), tick (its low 3 bytes), unreliable events, records, zero bits up to a whole byte

import { malformed } from "../errors.js";
import { Ack } from "./ack.js";
import { BitReader } from "./bits.js";
import { ANY, readDelta, readEntry, U16, U32 } from "./delta.js";

/** @import { Catalog } from "../schema/catalog.js" */
/** @import { Label, Sample } from "./delta.js" */

/** The most samples of an entity that are kept besides its baseline. */
const WINDOW = 32;
const MAX_VIEW = 1 << 16;
/** `code(1)` and then 3, which starts an unreliable event. */
const EVENT_PREFIX = 0b11010;
const EVENT_PREFIX_BITS = 5;
/** The types of record. */
const DELTA = 0;
const ENTRY = 1;
const LEAVE = 2;

/**
 * @typedef {object} Observer Is told what each packet does to the view.
 * @property {(sample: Sample) => void} sampled The entity came into view, or a newer sample of it arrived.
 * @property {(id: string, tick: number) => void} left It went out of view or was despawned, by this tick.
 */

/**
 * @typedef {object} AliasSlot What an alias stands for.
 * @property {Label} label
 * @property {Sample[]} samples Oldest first: the newest baseline that was named, and up to `WINDOW` later samples.
 * @property {boolean} isCurrent An entity that re-enters before its leave arrives has two aliases. This is the later.
 */

/**
 * @typedef {object} Decoded
 * @property {number} alias
 * @property {Sample | undefined} sample None for a leave.
 * @property {number} base The index of its baseline, or −1 for an entry.
 */

/** A client's view, built from snapshots. */
export class Decoder {
  ack = new Ack();
  #catalog;
  #observer;
  /** @type {(AliasSlot | undefined)[]} */
  #aliases = [];
  /** @type {Map<string, AliasSlot>} */
  #byId = new Map();

  /**
   * An empty view, for packets from about `tick` on.
   * @param {Catalog} catalog
   * @param {number} tick
   * @param {Observer} observer
   */
  constructor(catalog, tick, observer) {
    this.#catalog = catalog;
    this.#observer = observer;
    /** The tick of the newest datagram. */
    this.tick = tick;
  }

  /**
   * The newest sample of an entity that is in view.
   * @param {string} id
   */
  get(id) {
    return this.#byId.get(id)?.samples.at(-1);
  }

  /** Of everything in view. */
  ids() {
    return this.#byId.keys();
  }

  /**
   * Applies a packet, and gives its unreliable events. Gives nothing for a datagram that came too late or twice. After
   * an error the view is as it was.
   * @param {Uint8Array} packet
   * @param {boolean} isDatagram
   */
  receive(packet, isDatagram) {
    const reader = new BitReader(packet);
    const ahead = (reader.get(16) - this.ack.newest) & 0xffff;
    const tick = Math.max(this.tick + (((reader.get(24) - (this.tick % 2 ** 24)) << 8) >> 8), 0);
    const isNewer = ahead !== 0 && (tick === this.tick ? ahead < 0x8000 : tick > this.tick);
    if (isDatagram && !isNewer) return undefined;

    const unreliableEvents = [];
    while ((reader.peek() & ((1 << EVENT_PREFIX_BITS) - 1)) === EVENT_PREFIX) {
      reader.get(EVENT_PREFIX_BITS);
      unreliableEvents.push(new Uint8Array(reader.code(2, U16)).map(() => reader.get(8)));
    }
    const records = this.#readRecords(reader, tick);
    if (isDatagram) {
      this.ack.record(ahead);
      this.tick = tick;
    } else {
      this.ack.streamed++;
    }
    // An entity whose role changes gets a new alias. Its old one leaves last, so that it stays in view.
    for (const { alias, sample, base } of records) if (sample) this.#apply(alias, sample, base);
    for (const { alias, sample } of records) if (!sample) this.#vacate(alias, tick);
    return unreliableEvents;
  }

  /**
   * @param {BitReader} reader
   * @param {number} tick
   */
  #readRecords(reader, tick) {
    /** @type {Decoded[]} */
    const records = [];
    for (let alias = 0, age = 0; !reader.isDone; alias++) {
      const gap = reader.code(0, U32);
      const type = gap === 1 ? reader.get(2) : DELTA;
      alias += gap === 1 ? reader.code(0, U32) : Math.max(gap - 1, 0);
      if (type > LEAVE) throw malformed("a snapshot record is of an unknown type");
      if (gap === 1 && type === DELTA) age = reader.code(2, ANY) + 1;
      if (alias >= MAX_VIEW) throw malformed("an alias is out of range");
      if (type === DELTA) {
        const samples = this.#aliases[alias]?.samples ?? [];
        let base = 0;
        while (base < samples.length && samples[base].sent + age !== tick) base++;
        if (base === samples.length) throw malformed("a delta names a baseline that is not held");
        records.push({ alias, sample: readDelta(reader, samples[base], tick), base });
      } else {
        records.push({ alias, sample: type === ENTRY ? readEntry(reader, this.#catalog, tick) : undefined, base: -1 });
      }
    }
    return records;
  }

  /**
   * @param {number} alias
   * @param {Sample} sample
   * @param {number} base
   */
  #apply(alias, sample, base) {
    const held = base < 0 ? this.#enter(alias, sample) : /** @type {AliasSlot} */ (this.#aliases[alias]);
    for (let obsolete = 0; obsolete < base; obsolete++) held.samples.shift();
    if (held.samples.length > WINDOW) held.samples.splice(1, 1);
    held.samples.push(sample);
    if (held.isCurrent) this.#observer.sampled(sample);
  }

  /**
   * Readies an alias for an entry, which may be a repeat.
   * @param {number} alias
   * @param {Sample} sample
   */
  #enter(alias, { label, sent }) {
    while (this.#aliases.length <= alias) this.#aliases.push(undefined);
    const old = this.#aliases[alias];
    if (old?.label.id === label.id && old.label.view === label.view && old.label.space === label.space) return old;
    this.#vacate(alias, sent);
    /** @type {AliasSlot} */
    const held = { label, samples: [], isCurrent: (this.get(label.id)?.sent ?? 0) <= sent };
    if (held.isCurrent) {
      const earlier = this.#byId.get(label.id);
      if (earlier) earlier.isCurrent = false;
      this.#byId.set(label.id, held);
    }
    this.#aliases[alias] = held;
    return held;
  }

  /**
   * @param {number} alias
   * @param {number} tick
   */
  #vacate(alias, tick) {
    const held = this.#aliases[alias];
    if (!held) return;
    this.#aliases[alias] = undefined;
    if (held.isCurrent) {
      this.#byId.delete(held.label.id);
      this.#observer.left(held.label.id, tick);
    }
  }
}
