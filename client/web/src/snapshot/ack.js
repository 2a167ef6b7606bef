// What a client has decoded, as runs of received and missing datagrams. Each acknowledgement repeats the recent past,
// so losing some does no harm.

import { varint } from "../bytes.js";

/** Older datagrams count as lost, which only costs a resend. */
const MAX_RUNS = 15;
const LONGEST_RUN = 0x7fff;

export class Ack {
  /** The sequence number of the newest datagram. */
  newest = 0;
  /** How many packets came by stream. */
  streamed = 0;
  /** Going back from `newest`: how many were received, then how many missed, and so on. @type {number[]} */
  #runs = [];

  /**
   * Records a datagram that is `ahead` past the newest.
   * @param {number} ahead
   */
  record(ahead) {
    const runs = this.#runs;
    this.newest = (this.newest + ahead) & 0xffff;
    if (runs.length === 0) runs.push(1);
    else if (ahead === 1) runs[0] = Math.min(runs[0] + 1, LONGEST_RUN);
    else runs.unshift(1, ahead - 1);
    runs.splice(MAX_RUNS);
  }

  encode() {
    const runs = this.#runs;
    return [this.newest & 0xff, this.newest >> 8, ...varint(this.streamed), runs.length, ...runs.flatMap(varint)];
  }
}
