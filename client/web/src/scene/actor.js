// One entity in a scene: its samples around the moment that is shown. Times are in ticks.

import { lerp } from "../schema/blend.js";

/** @import { Sample } from "../snapshot/delta.js" */

/** The most samples of one entity that wait to be shown. */
const MAX_KEYS = 64;
/** The most ticks over which a move is spread when samples are scarce. */
const MAX_GLIDE = 45;

/**
 * @typedef {object} Key A sample, and when it is to be shown.
 * @property {number} tick
 * @property {Sample} sample
 * @property {boolean} isGone It says only that the entity left the view.
 */

/**
 * A move whose start was never shown, because its sample came a long time after the last. Its ends are in steps.
 * @typedef {{ start: number, end: number, from: number[], to: number[] }} Glide
 */

export class Actor {
  /** @type {"unborn" | "visible" | "hidden"} */
  phase = "unborn";
  hiddenAt = 0;
  /** The one that is shown, and those after it. @type {Key[]} */
  keys = [];
  /** The newest sample's own tick. */
  #newest = 0;
  /** The ticks between the last two samples, if the entity moved between them. */
  #gap = 0;
  /** @type {Glide?} */
  #glide = null;

  /**
   * @param {Sample} sample
   * @param {number} moment What is being shown.
   */
  observe(sample, moment) {
    const keys = this.keys;
    const tick = sample.asOf;
    let last = keys.at(-1);
    // It is back before it was shown to have left.
    if (last?.isGone && last.tick > moment && tick - last.tick < 2) {
      keys.pop();
      last = keys.at(-1);
    }
    const gap = tick - this.#newest;
    const span = Math.min(gap, this.#gap, MAX_GLIDE);
    this.#newest = tick;
    this.#gap = 0;
    if (this.#glide && this.#glide.end <= moment) this.#glide = null;
    if (last) {
      const from = last.sample;
      const isElsewhere =
        from.drawnAt(0) !== sample.drawnAt(0) ||
        from.drawnAt(1) !== sample.drawnAt(1) ||
        from.drawnAt(2) !== sample.drawnAt(2);
      const hasMoved = isElsewhere && !last.isGone && !sample.hasJumpedFrom(last.sample);
      if (hasMoved && (this.#glide || (last.tick < moment && moment + span > tick))) {
        // With a tick to spare, it is still under way when the next sample comes.
        const end = Math.max(tick, moment + span + 1);
        this.#glide = { start: moment, end, from: this.glideAt(moment) ?? from.drawnPoint(), to: sample.drawnPoint() };
      } else if (isElsewhere) {
        this.#glide = null;
      }
      if (hasMoved) this.#gap = gap;
      // It has been shown at rest until now, so that is when it sets out.
      last.tick = Math.max(last.tick, Math.min(moment, tick - 1));
    }
    this.#push({ tick: last ? Math.max(tick, last.tick) : tick, sample, isGone: false });
  }

  /** @param {number} tick */
  leave(tick) {
    const last = this.keys[this.keys.length - 1];
    this.#push({ tick: Math.max(tick, last.tick), sample: last.sample, isGone: true });
  }

  /**
   * Time has gone back to `moment`, after a rollback. Whatever was waiting to be shown is due at once.
   * @param {number} moment
   */
  goBackTo(moment) {
    for (const key of this.keys) key.tick = Math.min(key.tick, moment);
    this.hiddenAt = Math.min(this.hiddenAt, moment);
    this.#gap = 0;
    this.#glide = null;
  }

  /** @param {Key} key */
  #push(key) {
    if (this.keys.length === MAX_KEYS) this.keys.splice(1, 1);
    this.keys.push(key);
  }

  /**
   * Where it is, in steps, if it is gliding.
   * @param {number} moment
   */
  glideAt(moment) {
    if (!this.#glide || this.#glide.end <= moment) return undefined;
    const { start, end, from, to } = this.#glide;
    return lerp(from, to, Math.max((moment - start) / (end - start), 0));
  }

  /**
   * The share of the way from the sample that is shown to the next, which is 0 if nothing lies between them.
   * @param {number} moment
   */
  shareAt(moment) {
    const [from, to] = this.keys;
    if (!to || to.tick <= from.tick || to.sample.hasJumpedFrom(from.sample)) return 0;
    return Math.min(Math.max((moment - from.tick) / (to.tick - from.tick), 0), 1);
  }
}
