// The events that a client is sent. The reliable ones are each taken once and in order, through any resume.
//
//   events = number, then (number, length, event) for each;  number = generation, ordinal;  all varints

import { ByteReader, varint } from "./bytes.js";

/** @import { Catalog } from "./schema/catalog.js" */
/** @import { Fields } from "./schema/types.js" */

/** The most events that may wait for the page. Later ones are left with the avatar, which sends them again. */
const MAX_WAITING = 1024;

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
  #last = 0n;

  /**
   * Takes an unreliable event. It never takes the room that the reliable ones need.
   * @param {Catalog} catalog
   * @param {Uint8Array} bytes
   */
  notice(catalog, bytes) {
    const event = catalog.readEvent(bytes);
    if (this.waiting.length < MAX_WAITING / 2) this.waiting.push(event);
  }

  /**
   * Takes the body of a frame. Gives the number to acknowledge, encoded.
   * @param {Catalog} catalog
   * @param {Uint8Array} body
   */
  receive(catalog, body) {
    const reader = new ByteReader(body);
    // A client that has not heard this number has missed something, and waits for these to be sent again.
    const follows = readNumber(reader) <= this.#last;
    while (!reader.isEmpty) {
      const [number, bytes] = [readNumber(reader), reader.prefixed()];
      if (follows && number > this.#last && this.waiting.length < MAX_WAITING) {
        this.waiting.push(catalog.readEvent(bytes));
        this.#last = number;
      }
    }
    return [...varint(this.#last >> 64n), ...varint(BigInt.asUintN(64, this.#last))];
  }
}
