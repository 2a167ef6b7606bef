// Frames on a stream of bytes, each after its length in four bytes, highest first.

import { malformed } from "../errors.js";
import { MAX_GATEWAY_FRAME } from "../frames.js";

/** @param {Uint8Array} frame */
export function withLength(frame) {
  const bytes = new Uint8Array(4 + frame.length);
  new DataView(bytes.buffer).setUint32(0, frame.length);
  bytes.set(frame, 4);
  return bytes;
}

/** Puts frames together from chunks that may be cut anywhere. It holds at most one frame. */
export class FrameSplitter {
  /** A length or a frame, and how much of it has come. */
  #wanted = new Uint8Array(4);
  #filled = 0;
  #isLength = true;

  /** @param {Uint8Array} chunk */
  *split(chunk) {
    let rest = chunk;
    for (;;) {
      const piece = rest.subarray(0, this.#wanted.length - this.#filled);
      this.#wanted.set(piece, this.#filled);
      this.#filled += piece.length;
      rest = rest.subarray(piece.length);
      if (this.#filled < this.#wanted.length) return;
      const whole = this.#wanted;
      const isLength = this.#isLength;
      const next = isLength ? new DataView(whole.buffer).getUint32(0) : 4;
      if (next > MAX_GATEWAY_FRAME) throw malformed("a frame is too long");
      this.#wanted = new Uint8Array(next);
      this.#filled = 0;
      this.#isLength = !isLength;
      if (!isLength) yield whole;
    }
  }
}
