// The world's time as a client knows it, from the snapshots that arrive. Times here are in ticks, unless they are named
// otherwise.
//
// The present is the tick whose snapshot would arrive about now. It runs on the local clock, and is slewed towards what
// arrivals say, or jumps there if it is far out. Inputs are made at its rate, so a clock that drifts neither starves
// the server nor builds a queue. Other entities are shown a delay behind it, which follows the longest recent wait for
// a snapshot.

/** The most by which the present runs fast or slow, as a share. */
const SLEW_LIMIT = 0.05;
/** The weight of each arrival in the moving average of the error. */
const SMOOTHING_FACTOR = 0.1;
/** A larger error is jumped over, at once if the present is behind. */
const JUMP_S = 0.25;
/** If the present is ahead, it jumps only after this many arrivals, since those may only have been held up. */
const LATE_ARRIVALS = 8;
/** The delay's margin over the longest wait. */
const DELAY_MARGIN = 0.5;
/** The bound of that wait. */
const MAX_DELAY_S = 0.25;
/** A longer wait is an outage. No delay could hide the next one, so it does not raise the delay. */
const OUTAGE_S = 0.5;
/** How much of the longest wait is forgotten in each tick. */
const WAIT_DECAY = 0.005;
/** How far the delay may rise in each tick. */
const DELAY_RISE = 0.25;
/** The most inputs that are made up for after the page was held up. */
const DUE_INPUTS_CAP = 5;
/** An input may be made this much early, so that slewing does not call for a second wake-up. */
const EARLY_TOLERANCE = 0.06;

export class Clock {
  delay = 0;
  /** What is shown. It goes back only at a restart, and never passes the newest snapshot. */
  moment = 0;
  /** @type {number | undefined} */
  #nowMs;
  /** The newest snapshot's, once there is one. @type {number | undefined} */
  #newest;
  #tickRate = 1;
  #present = 0;
  /** How far the present is estimated to be behind. Slewing works it off. */
  #error = 0;
  #lateArrivals = 0;
  #longestWait = 1;
  #dueInputs = 0;

  /**
   * Returns the ticks that have passed.
   * @param {number} nowMs
   * @param {number} tickRate
   * @param {number | undefined} newest
   */
  update(nowMs, tickRate, newest) {
    const elapsed = (Math.max(nowMs - (this.#nowMs ?? nowMs), 0) / 1000) * tickRate;
    const slew = Math.min(Math.max(this.#error, -SLEW_LIMIT * elapsed), SLEW_LIMIT * elapsed);
    this.#nowMs = nowMs;
    this.#tickRate = tickRate;
    this.#present += elapsed + slew;
    this.#error -= slew;
    this.#dueInputs = Math.min(this.#dueInputs + elapsed + slew, DUE_INPUTS_CAP);
    this.#longestWait = Math.max(this.#longestWait - WAIT_DECAY * elapsed, 1);
    if (newest !== undefined && newest > (this.#newest ?? -1)) this.#handleSnapshot(newest);
    this.delay = Math.min(this.#longestWait + DELAY_MARGIN, this.delay + DELAY_RISE * elapsed);
    this.moment = Math.max(Math.min(this.#present - this.delay, this.#newest ?? 0), this.moment);
    return elapsed;
  }

  /** @param {number} newest */
  #handleSnapshot(newest) {
    const previous = this.#newest;
    const error = newest - this.#present;
    const far = Math.max(JUMP_S * this.#tickRate, 2);
    this.#newest = newest;
    if (previous === undefined) {
      this.#present = newest;
      this.delay = 1 + DELAY_MARGIN;
      this.#dueInputs = 1;
      return;
    }
    this.#lateArrivals = error < -far ? this.#lateArrivals + 1 : 0;
    if (error > far || this.#lateArrivals >= LATE_ARRIVALS) {
      this.#present = newest;
      this.#error = 0;
      this.#lateArrivals = 0;
    } else if (this.#lateArrivals === 0) {
      this.#error += SMOOTHING_FACTOR * (error - this.#error);
      const wait = this.#present - previous;
      if (wait <= Math.max(OUTAGE_S * this.#tickRate, 2)) {
        this.#longestWait = Math.max(this.#longestWait, Math.min(wait, MAX_DELAY_S * this.#tickRate));
      }
    }
  }

  /**
   * The world has started again at `tick`, which may be earlier than what was last shown.
   * @param {number} tick
   */
  restart(tick) {
    this.moment = Math.min(this.moment, tick);
    this.#newest = undefined;
    this.#error = 0;
    this.#lateArrivals = 0;
  }

  /** No input is due for the time before now. */
  startInputs() {
    this.#dueInputs = 1;
  }

  /** Whether an input is due, which it then counts as made. */
  takeInput() {
    const isDue = this.#newest !== undefined && this.#dueInputs >= 1 - EARLY_TOLERANCE;
    if (isDue) this.#dueInputs -= 1;
    return isDue;
  }

  /** How long after the last update the next input is due. */
  get nextInputInMs() {
    return (Math.max(1 - this.#dueInputs, 0) / this.#tickRate) * 1000;
  }
}
