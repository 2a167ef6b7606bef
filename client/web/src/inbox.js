// The events that a client is sent. The reliable ones are each taken once and in order, through any resume.
//
//   events = number, then (number, length, event) for each;  number = generation, ordinal;  all varints
//
// An event with the id 0 is not the game's. It tells of an RPC that was not run.
//
//   skipped = 0, action's number, RPC's id, cause;  all varints

import { ByteReader, varint } from "./bytes.js";
import { malformed } from "./errors.js";

/** @import { Catalog } from "./schema/catalog.js" */
/** @import { Fields } from "./schema/types.js" */

/** The most events that may wait for the page. Later ones are left with the avatar, which sends them again. */
const MAX_WAITING = 1024;
/** The most skipped RPCs that may wait. The oldest is then dropped. */
const MAX_SKIPPED = 256;
/** By their codes. */
const SKIP_CAUSES = /** @type {const} */ (["may-have-run", "switched-off"]);

/**
 * @typedef {object} Skipped An RPC that counts as applied, but was not run.
 * @property {string} name
 * @property {number} order Its number among this client's inputs and reliable RPCs, which count from 1.
 * @property {(typeof SKIP_CAUSES)[number]} cause
 */

/**
 * @param {Catalog} catalog
 * @param {Uint8Array} body What follows the event's id.
 * @returns {Skipped}
 */
function readSkipped(catalog, body) {
  const reader = new ByteReader(body);
  const order = Number(reader.varint());
  const id = Number(reader.varint());
  const cause = SKIP_CAUSES[Number(reader.varint())];
  const rpc = catalog.schema.rpcs.find((def) => def.id === id);
  if (!rpc || !cause || order >= 2 ** 32 || !reader.isEmpty) throw malformed("a skipped RPC cannot be read");
  return { name: rpc.name, order, cause };
}

/**
 * A generation above an ordinal, so that two numbers compare as one.
 * @param {ByteReader} reader
 */
function readNumber(reader) {
  return (reader.varint() << 64n) | reader.varint();
}

export class Inbox {
  /** @type {{ name: string, fields: Fields }[]} */
  waiting = [];
  /** @type {Skipped[]} */
  skipped = [];
  #last = 0n;

  /**
   * Takes an unreliable event. It never takes the room that the reliable ones need.
   * @param {Catalog} catalog
   * @param {Uint8Array} bytes
   */
  receiveUnreliable(catalog, bytes) {
    const event = catalog.readEvent(bytes);
    if (this.waiting.length < MAX_WAITING / 2) this.waiting.push(event);
  }

  /**
   * Takes the body of a frame. Gives the number to acknowledge, encoded.
   * @param {Catalog} catalog
   * @param {Uint8Array} body
   */
  receiveReliable(catalog, body) {
    const reader = new ByteReader(body);
    // A client that has not heard this number has missed something, and waits for these to be sent again.
    const follows = readNumber(reader) <= this.#last;
    while (!reader.isEmpty) {
      const number = readNumber(reader);
      const bytes = reader.prefixed();
      if (follows && number > this.#last && this.waiting.length < MAX_WAITING) {
        if (bytes[0] === 0) this.skipped.push(readSkipped(catalog, bytes.subarray(1)));
        else this.waiting.push(catalog.readEvent(bytes));
        if (this.skipped.length > MAX_SKIPPED) this.skipped.shift();
        this.#last = number;
      }
    }
    return [...varint(this.#last >> 64n), ...varint(BigInt.asUintN(64, this.#last))];
  }
}
