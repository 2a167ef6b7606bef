// Bit streams, lowest bit first, and the exponential Golomb code.

import { malformed } from "../errors.js";

/** How many bits one 32-bit load is sure to give, from any bit of its first byte. */
const PEEKED = 25;
const MAX_CODE_BITS = 48;

export class BitReader {
  #bytes;
  #end;
  /** In bits. */
  at = 0;

  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    // Padded, so that a load at the very end needs no check.
    this.#bytes = new Uint8Array(bytes.length + 4);
    this.#bytes.set(bytes);
    this.#end = bytes.length * 8;
  }

  /** At least the next `PEEKED` bits, with zeros past the end. */
  peek() {
    const bytes = this.#bytes;
    const byte = this.at >>> 3;
    return (bytes[byte] | (bytes[byte + 1] << 8) | (bytes[byte + 2] << 16) | (bytes[byte + 3] << 24)) >> (this.at & 7);
  }

  /** Whether only padding is left. */
  get isDone() {
    return this.#end - this.at < 8 && this.peek() === 0;
  }

  /** @param {number} count */
  #skip(count) {
    this.at += count;
    if (this.at > this.#end) throw malformed("a snapshot ends early");
  }

  /**
   * @param {number} count Up to 48.
   * @returns {number}
   */
  get(count) {
    if (count > PEEKED) return this.get(24) + this.get(count - 24) * 2 ** 24;
    const value = this.peek() & ((1 << count) - 1);
    this.#skip(count);
    return value;
  }

  flag() {
    return this.get(1) === 1;
  }

  /**
   * k zeros, a one, k bits and `order` more.
   * @param {number} order
   * @param {number} max
   */
  code(order, max) {
    const bits = this.peek();
    const zeros = bits === 0 ? 32 : 31 - Math.clz32(bits & -bits);
    let value;
    if (2 * zeros + 1 + order <= PEEKED) {
      this.#skip(2 * zeros + 1 + order);
      const tail = bits >> (zeros + 1);
      const mask = (1 << zeros) - 1;
      value = ((mask + (tail & mask)) << order) | ((tail >> zeros) & ((1 << order) - 1));
    } else {
      value = this.#longCode(order);
    }
    if (value > max) throw malformed("a number in a snapshot is too large");
    return value;
  }

  /** @param {number} order */
  #longCode(order) {
    let zeros = 0;
    for (; (this.peek() & 1) === 0; this.at++) {
      if (++zeros + order > MAX_CODE_BITS) throw malformed("a number in a snapshot is too large");
    }
    this.#skip(1);
    return (2 ** zeros - 1 + this.get(zeros)) * 2 ** order + this.get(order);
  }
}
