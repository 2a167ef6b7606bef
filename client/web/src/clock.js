// The world's time as a client knows it, from the snapshots that arrive. Times here are in ticks, unless they are named
// otherwise.
//
// The present is the tick whose snapshot would arrive about now. It runs on the local clock, and is nudged towards what
// arrivals say, or jumps there if it is far out. Inputs are made at its rate, so a clock that drifts neither starves
// the server nor builds a queue. Other entities are shown a delay behind it, which follows the longest recent wait for
// a snapshot.

/** The most by which the present runs fast or slow, as a share. */
const NUDGE = 0.05;
/** How much of each arrival's error is believed. */
const BELIEF = 0.1;
/**
 * A larger error is jumped over: at once if the present is behind, and after this many arrivals if it is ahead, since
 * those may only have been held up.
 */
const [JUMP_S, LATE_ARRIVALS] = [0.25, 8];
/** The delay's margin over the longest wait, and the bound of that wait. */
const [MARGIN, MAX_WAIT_S] = [0.5, 0.25];
/** For each tick: how much of the longest wait is forgotten, and how far the delay may rise. */
const [FORGET, RISE] = [0.005, 0.25];
/** The most inputs that are made up for after the page was held up. */
const MAX_OWED = 5;
/** An input may be made this much early, so that a nudge does not call for a second wake-up. */
const EARLY = 0.06;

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
  /** What has yet to be nudged away. */
  #error = 0;
  #late = 0;
  #longestWait = 1;
  /** Inputs that are due. */
  #owed = 0;

  /**
   * Returns the ticks that have passed.
   * @param {number} nowMs
   * @param {number} tickRate
   * @param {number | undefined} newest
   */
  update(nowMs, tickRate, newest) {
    const elapsed = (Math.max(nowMs - (this.#nowMs ?? nowMs), 0) / 1000) * tickRate;
    const nudge = Math.min(Math.max(this.#error, -NUDGE * elapsed), NUDGE * elapsed);
    [this.#nowMs, this.#tickRate] = [nowMs, tickRate];
    this.#present += elapsed + nudge;
    this.#error -= nudge;
    this.#owed = Math.min(this.#owed + elapsed + nudge, MAX_OWED);
    this.#longestWait = Math.max(this.#longestWait - FORGET * elapsed, 1);
    if (newest !== undefined && newest > (this.#newest ?? -1)) this.#arrive(newest);
    this.delay = Math.min(this.#longestWait + MARGIN, this.delay + RISE * elapsed);
    this.moment = Math.max(Math.min(this.#present - this.delay, this.#newest ?? 0), this.moment);
    return elapsed;
  }

  /** @param {number} newest */
  #arrive(newest) {
    const [previous, error, far] = [this.#newest, newest - this.#present, Math.max(JUMP_S * this.#tickRate, 2)];
    this.#newest = newest;
    if (previous === undefined) {
      [this.#present, this.delay, this.#owed] = [newest, 1 + MARGIN, 1];
      return;
    }
    this.#late = error < -far ? this.#late + 1 : 0;
    if (error > far || this.#late >= LATE_ARRIVALS) {
      [this.#present, this.#error, this.#late] = [newest, 0, 0];
    } else if (this.#late === 0) {
      this.#error += BELIEF * (error - this.#error);
      const wait = Math.min(this.#present - previous, MAX_WAIT_S * this.#tickRate);
      this.#longestWait = Math.max(this.#longestWait, wait);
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
    this.#late = 0;
  }

  /** No input is owed for the time before now. */
  startInputs() {
    this.#owed = 1;
  }

  /** Whether an input is due, which it then counts as made. */
  takeInput() {
    const isDue = this.#newest !== undefined && this.#owed >= 1 - EARLY;
    if (isDue) this.#owed -= 1;
    return isDue;
  }

  /** How long after the last update the next input is due. */
  get nextInputInMs() {
    return (Math.max(1 - this.#owed, 0) / this.#tickRate) * 1000;
  }
}
