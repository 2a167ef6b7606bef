// The actions that a client sends: its inputs and RPCs. Every datagram repeats the reliable ones that it has not seen
// applied.
//
//   upstream = acknowledgement, first input, count of unreliable RPCs, [first of those], (length, action) for each
//              unreliable RPC and then for each input or reliable RPC
//   action   = seen (2 bytes), target (0 for the avatar), body;   the other numbers are varints

import { varint } from "./bytes.js";
import { malformed } from "./errors.js";

/** The most actions that may be waiting to be applied. */
const MAX_UNAPPLIED = 256;
/** The most inputs and reliable RPCs in a datagram. */
const MAX_INPUTS = 64;
/** The most unreliable RPCs in a datagram. */
const MAX_UNRELIABLE = 16;
/** The most bytes that those may take. */
const UNRELIABLE_BYTES = 400;
/** The most that the three numbers after the acknowledgement take. */
const NUMBER_BYTES = 11;
/** How many more actions may be unapplied than when all is well. */
const SLACK = 12;
/** What is normal is judged over one to two times this many acknowledgements, so it follows the round trip. */
const WINDOW = 150;
/** The weight of each measured round trip in the moving average. */
const SMOOTHING_FACTOR = 0.1;

/**
 * @param {number} seen The moment that the player is shown, in ticks.
 * @param {bigint} target
 * @param {number[]} body
 */
export function encodeAction(seen, target, body) {
  const sixteenths = Math.round(seen * 16) % 0x10000;
  return [sixteenths & 0xff, sixteenths >> 8, ...varint(target), ...body];
}

/** @param {number[]} action */
function prefixed(action) {
  return [...varint(action.length), ...action];
}

export class Outbox {
  /** How many actions the avatar was seen to take. */
  applied = 0;
  /** The number of the last action that was put in a datagram. */
  lastSent = 0;
  /** From sending an action to seeing it applied, smoothed. @type {number | null} */
  roundTripMs = null;
  /** The actions after `applied`, with when each was first sent. @type {{ bytes: number[], sentMs?: number }[]} */
  #unapplied = [];
  /** The unreliable RPCs for the next datagram, and how many went before. @type {number[][]} */
  #unreliable = [];
  #unreliableBefore = 0;
  /** The fewest actions that were unapplied at an acknowledgement in this window. */
  #fewest = Number.POSITIVE_INFINITY;
  #fewestInLastWindow = Number.POSITIVE_INFINITY;
  #acknowledgements = 0;

  /** The number of the last action that was queued. */
  get sent() {
    return this.applied + this.#unapplied.length;
  }

  /**
   * A zone takes one input a tick, and makes up for only 16 ticks that had none. A client that went on sending through
   * a longer stall would leave a queue that never shortens.
   */
  get isStalled() {
    return this.#unapplied.length >= Math.min(this.#fewest, this.#fewestInLastWindow) + SLACK;
  }

  /**
   * Returns whether there was room.
   * @param {number[]} action
   * @param {boolean} isReliable
   */
  push(action, isReliable) {
    if (isReliable) {
      if (this.#unapplied.length >= MAX_UNAPPLIED) return false;
      this.#unapplied.push({ bytes: prefixed(action) });
    } else {
      if (this.#unreliable.length >= MAX_UNRELIABLE) return false;
      this.#unreliable.push(prefixed(action));
    }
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
    this.#fewest = Math.min(this.#fewest, this.#unapplied.length);
    this.#acknowledgements++;
    if (this.#acknowledgements % WINDOW === 0) {
      this.#fewestInLastWindow = this.#fewest;
      this.#fewest = Number.POSITIVE_INFINITY;
    }
    const measured = nowMs - (this.#unapplied.splice(0, applied - this.applied).at(-1)?.sentMs ?? nowMs);
    this.roundTripMs = measured + (1 - SMOOTHING_FACTOR) * ((this.roundTripMs ?? measured) - measured);
    this.applied = applied;
  }

  /**
   * The next datagram. Unreliable RPCs that do not fit are lost, and other actions wait for a later one.
   * @param {number[]} ack
   * @param {number} maxBytes
   * @param {number} nowMs
   */
  datagram(ack, maxBytes, nowMs) {
    const room = maxBytes - ack.length - NUMBER_BYTES;
    /** @type {number[]} */
    const actions = [];
    let count = 0;
    for (const action of this.#unreliable.splice(0)) {
      if (actions.length + action.length > Math.min(UNRELIABLE_BYTES, room)) continue;
      actions.push(...action);
      count++;
    }
    for (const [index, action] of this.#unapplied.slice(0, MAX_INPUTS).entries()) {
      if (actions.length + action.bytes.length > room) break;
      actions.push(...action.bytes);
      action.sentMs ??= nowMs;
      this.lastSent = Math.max(this.lastSent, this.applied + index + 1);
    }
    const before = count > 0 ? varint(this.#unreliableBefore) : [];
    this.#unreliableBefore += count;
    return Uint8Array.of(...ack, ...varint(this.applied + 1), count, ...before, ...actions);
  }
}
