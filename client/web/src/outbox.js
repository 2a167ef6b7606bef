// The orders that a client sends. Every datagram repeats the inputs and reliable RPCs that it has not seen applied.
//
//   upstream = acknowledgement, first input, count of unreliable RPCs, [first of those], (length, order) for each
//              unreliable RPC and then for each input or reliable RPC
//   order    = seen (2 bytes), target (0 for the avatar), command;   the other numbers are varints

import { varint } from "./bytes.js";
import { malformed } from "./errors.js";

/** The most orders that may be waiting to be applied. */
const MAX_UNAPPLIED = 256;
/** The most orders of each sort in a datagram, and the most bytes of unreliable ones. */
const [MAX_RELIABLE, MAX_UNRELIABLE, UNRELIABLE_BYTES] = [64, 16, 400];
/** The most that the three numbers after the acknowledgement take. */
const NUMBER_BYTES = 11;
/** How many more orders may be unapplied than when all is well. */
const SLACK = 12;
/** What is normal is judged over one to two times this many acknowledgements, so it follows the round trip. */
const WINDOW = 150;
/** How much of each measured round trip is believed. */
const BELIEF = 0.1;

/**
 * @param {number} seen The moment that the player is shown, in ticks.
 * @param {bigint} target
 * @param {number[]} command
 */
export function encodeOrder(seen, target, command) {
  const sixteenths = Math.round(seen * 16) % 0x10000;
  return [sixteenths & 0xff, sixteenths >> 8, ...varint(target), ...command];
}

/** @param {number[]} order */
function prefixed(order) {
  return [...varint(order.length), ...order];
}

export class Outbox {
  /** How many orders the avatar was seen to take. */
  applied = 0;
  /** The number of the last order that was put in a datagram. */
  lastSent = 0;
  /** From sending an order to seeing it applied, smoothed. @type {number | null} */
  roundTripMs = null;
  /** The orders after `applied`, with when each was first sent. @type {{ bytes: number[], sentMs?: number }[]} */
  #unapplied = [];
  /** The unreliable RPCs for the next datagram, and how many went before. @type {number[][]} */
  #unreliable = [];
  #unreliableBefore = 0;
  /** The fewest orders that were unapplied at an acknowledgement, in this window and in the last. */
  #fewest = [Number.POSITIVE_INFINITY, Number.POSITIVE_INFINITY];
  #acknowledgements = 0;

  /** The number of the last order that was queued. */
  get sent() {
    return this.applied + this.#unapplied.length;
  }

  /**
   * A zone takes one input a tick, and makes up for only 16 ticks that had none. A client that went on sending through
   * a longer stall would leave a queue that never shortens.
   */
  get isBehind() {
    return this.#unapplied.length >= Math.min(...this.#fewest) + SLACK;
  }

  /**
   * Returns whether there was room.
   * @param {number[]} order
   * @param {boolean} isReliable
   */
  push(order, isReliable) {
    if (isReliable ? this.#unapplied.length >= MAX_UNAPPLIED : this.#unreliable.length >= MAX_UNRELIABLE) return false;
    if (isReliable) this.#unapplied.push({ bytes: prefixed(order) });
    else this.#unreliable.push(prefixed(order));
    return true;
  }

  /**
   * Takes in the avatar's progress, which a crash can set back.
   * @param {number} applied
   * @param {number} nowMs
   */
  acknowledge(applied, nowMs) {
    if (applied <= this.applied) return;
    if (applied > this.sent) throw malformed("an input was applied that was never sent");
    this.#fewest[0] = Math.min(this.#fewest[0], this.#unapplied.length);
    if (++this.#acknowledgements % WINDOW === 0) this.#fewest = [Number.POSITIVE_INFINITY, this.#fewest[0]];
    const measured = nowMs - (this.#unapplied.splice(0, applied - this.applied).at(-1)?.sentMs ?? nowMs);
    this.roundTripMs = measured + (1 - BELIEF) * ((this.roundTripMs ?? measured) - measured);
    this.applied = applied;
  }

  /**
   * The next datagram. Unreliable RPCs that do not fit are lost, and other orders wait for a later one.
   * @param {number[]} ack
   * @param {number} maxBytes
   * @param {number} nowMs
   */
  datagram(ack, maxBytes, nowMs) {
    const room = maxBytes - ack.length - NUMBER_BYTES;
    /** @type {number[]} */
    const orders = [];
    let count = 0;
    for (const order of this.#unreliable.splice(0)) {
      if (orders.length + order.length > Math.min(UNRELIABLE_BYTES, room)) continue;
      orders.push(...order);
      count++;
    }
    for (const [index, order] of this.#unapplied.slice(0, MAX_RELIABLE).entries()) {
      if (orders.length + order.bytes.length > room) break;
      orders.push(...order.bytes);
      order.sentMs ??= nowMs;
      this.lastSent = Math.max(this.lastSent, this.applied + index + 1);
    }
    const before = count > 0 ? varint(this.#unreliableBefore) : [];
    this.#unreliableBefore += count;
    return Uint8Array.of(...ack, ...varint(this.applied + 1), count, ...before, ...orders);
  }
}
