// Variable-length integers, text and checked reading, for every byte format of the protocol.

import { malformed } from "./errors.js";

const ENCODER = new TextEncoder();
const STRICT = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });

/** @param {string} text */
export function fromText(text) {
  return ENCODER.encode(text);
}

/**
 * `undefined` if the bytes are not UTF-8.
 * @param {Uint8Array} bytes
 */
export function toText(bytes) {
  try {
    return STRICT.decode(bytes);
  } catch {
    return undefined;
  }
}

/**
 * Seven bits at a time, lowest first, with the top bit set on all bytes but the last.
 * @param {number | bigint} value
 */
export function varint(value) {
  const bytes = [];
  let rest = BigInt(value);
  for (; rest >= 0x80n; rest >>= 7n) bytes.push(Number(rest & 0x7fn) | 0x80);
  bytes.push(Number(rest));
  return bytes;
}

/** Reads from the front of some bytes, and never past their end. */
export class ByteReader {
  #bytes;
  #at = 0;

  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    this.#bytes = bytes;
  }

  get isEmpty() {
    return this.#at === this.#bytes.length;
  }

  /** @param {number} count */
  take(count) {
    if (count > this.#bytes.length - this.#at) throw malformed("it ends early");
    this.#at += count;
    return this.#bytes.subarray(this.#at - count, this.#at);
  }

  varint() {
    let value = 0n;
    for (let shift = 0n; shift < 64n; shift += 7n) {
      const [byte] = this.take(1);
      value |= BigInt(byte & 0x7f) << shift;
      if (value >> 64n) break;
      if (byte < 0x80) return value;
    }
    throw malformed("a number is too large");
  }

  /** Bytes that follow their length. */
  prefixed() {
    return this.take(Number(this.varint()));
  }
}
