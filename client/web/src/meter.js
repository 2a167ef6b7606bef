// Bytes a second, over the last second.

const BUCKETS = 10;
const BUCKET_MS = 100;

export class Meter {
  /** The last is still filling, so it is left out of the rate. */
  #buckets = Array.from({ length: BUCKETS + 1 }, () => 0);
  #newest = 0;

  /**
   * @param {number} bytes
   * @param {number} nowMs
   */
  add(bytes, nowMs) {
    const bucket = Math.floor(nowMs / BUCKET_MS);
    for (let passed = Math.min(bucket - this.#newest, BUCKETS + 1); passed > 0; passed--) {
      this.#buckets.shift();
      this.#buckets.push(0);
    }
    this.#newest = bucket;
    this.#buckets[BUCKETS] += bytes;
  }

  /** @param {number} nowMs */
  perSecond(nowMs) {
    this.add(0, nowMs);
    return this.#buckets.slice(0, BUCKETS).reduce((sum, bytes) => sum + bytes);
  }
}
