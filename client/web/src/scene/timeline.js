// One entity in a scene: its samples around the moment that is shown. Times are in ticks.

import { lerp } from "../schema/blend.js";

/** @import { Sample } from "../snapshot/delta.js" */

/** The most samples of one entity that wait to be shown. */
const MAX_KEYS = 64;
/** The most ticks over which a move is spread when samples are scarce. */
const LONGEST_CATCH_UP_TICKS = 45;

/**
 * @typedef {object} Keyframe A sample, and when it is to be shown.
 * @property {number} tick
 * @property {Sample} sample
 * @property {boolean} hasLeft Whether this only marks the tick at which the entity left the view.
 */

/**
 * A smooth move to a sample that came too long after the last to be interpolated from it. Its ends are in steps.
 * @typedef {{ start: number, end: number, from: number[], to: number[] }} CatchUp
 */

export class Timeline {
  /** @type {"not-yet-spawned" | "visible" | "hidden"} */
  visibility = "not-yet-spawned";
  hiddenAt = 0;
  /** The one that is shown, and those after it. @type {Keyframe[]} */
  keyframes = [];
  /** The newest sample's own tick. */
  #newest = 0;
  /** The ticks between the last two samples, if the entity moved between them. */
  #gap = 0;
  /** @type {CatchUp?} */
  #catchUp = null;

  /**
   * @param {Sample} sample
   * @param {number} moment What is being shown.
   */
  observe(sample, moment) {
    const keyframes = this.keyframes;
    const tick = sample.asOf;
    let last = keyframes.at(-1);
    // It is back before it was shown to have left.
    if (last?.hasLeft && last.tick > moment && tick - last.tick < 2) {
      keyframes.pop();
      last = keyframes.at(-1);
    }
    const gap = tick - this.#newest;
    const span = Math.min(gap, this.#gap, LONGEST_CATCH_UP_TICKS);
    this.#newest = tick;
    this.#gap = 0;
    if (this.#catchUp && this.#catchUp.end <= moment) this.#catchUp = null;
    if (last) {
      const from = last.sample;
      const isElsewhere =
        from.drawnAt(0) !== sample.drawnAt(0) ||
        from.drawnAt(1) !== sample.drawnAt(1) ||
        from.drawnAt(2) !== sample.drawnAt(2);
      const hasMoved = isElsewhere && !last.hasLeft && !sample.hasJumpedFrom(last.sample);
      if (hasMoved && (this.#catchUp || (last.tick < moment && moment + span > tick))) {
        // With a tick to spare, it is still under way when the next sample comes.
        const end = Math.max(tick, moment + span + 1);
        this.#catchUp = {
          start: moment,
          end,
          from: this.catchUpPosition(moment) ?? from.drawnPoint(),
          to: sample.drawnPoint(),
        };
      } else if (isElsewhere) {
        this.#catchUp = null;
      }
      if (hasMoved) this.#gap = gap;
      // It has been shown at rest until now, so that is when it sets out.
      last.tick = Math.max(last.tick, Math.min(moment, tick - 1));
    }
    this.#push({ tick: last ? Math.max(tick, last.tick) : tick, sample, hasLeft: false });
  }

  /** @param {number} tick */
  leave(tick) {
    const last = this.keyframes[this.keyframes.length - 1];
    this.#push({ tick: Math.max(tick, last.tick), sample: last.sample, hasLeft: true });
  }

  /**
   * Time has gone back to `moment`, after a rollback. Whatever was waiting to be shown is due at once.
   * @param {number} moment
   */
  goBackTo(moment) {
    for (const keyframe of this.keyframes) keyframe.tick = Math.min(keyframe.tick, moment);
    this.hiddenAt = Math.min(this.hiddenAt, moment);
    this.#gap = 0;
    this.#catchUp = null;
  }

  /** @param {Keyframe} keyframe */
  #push(keyframe) {
    if (this.keyframes.length === MAX_KEYS) this.keyframes.splice(1, 1);
    this.keyframes.push(keyframe);
  }

  /**
   * Where it is, in steps, if it is catching up.
   * @param {number} moment
   */
  catchUpPosition(moment) {
    if (!this.#catchUp || this.#catchUp.end <= moment) return undefined;
    const { start, end, from, to } = this.#catchUp;
    return lerp(from, to, Math.max((moment - start) / (end - start), 0));
  }

  /**
   * The share of the way from the sample that is shown to the next, which is 0 if nothing lies between them.
   * @param {number} moment
   */
  shareAt(moment) {
    const [from, to] = this.keyframes;
    if (!to || to.tick <= from.tick || to.sample.hasJumpedFrom(from.sample)) return 0;
    return Math.min(Math.max((moment - from.tick) / (to.tick - from.tick), 0), 1);
  }
}
