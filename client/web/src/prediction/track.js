// One predicted component of one entity. Each step is taken at once, and checked when the server's result arrives.
//
// If the two differ in any bit, it rolls back to the server's state and replays the later inputs. What is shown then
// fades from the old course to the new one, unless the game flagged a teleport. States are never changed in place.

import { blend } from "../schema/blend.js";
import { isNear, isSame } from "../schema/compare.js";
import { CLAIM_LANE } from "../schema/layout.js";

/** @import { Catalog } from "../schema/catalog.js" */
/** @import { Part } from "../schema/layout.js" */
/** @import { Fields } from "../schema/types.js" */
/** @import { Sample } from "../snapshot/delta.js" */

/** How long a correction takes to fade in. */
const SMOOTH_S = 0.15;
/** An input that the avatar has sent on, and that its entity has not applied this much later, was lost in a crash. */
const LOST_AFTER_S = 1;

/**
 * @typedef {object} Rule
 * @property {string} kind
 * @property {string} component
 * @property {string} input
 * @property {(state: any, input: any) => void} step
 * @property {number} tolerance
 */

/**
 * @typedef {object} Numbering How far a client has come with its inputs.
 * @property {number} since Its first session, from which they count.
 * @property {number} applied The last that its avatar was seen to take.
 * @property {number} sent
 * @property {number} tick
 */

/**
 * @typedef {object} Pending
 * @property {number} number
 * @property {Rule} rule
 * @property {Fields} input
 * @property {Fields} after What it was predicted to lead to.
 * @property {number} [taken] The tick at which the avatar was seen to have taken it.
 */

/** @typedef {[previous: Fields, state: Fields]} Course A state, and the one a step before it. */
/** @typedef {(from: Fields, to: Fields, share: number) => Fields} Blend */

/** @param {Sample} sample */
function isCarried(sample) {
  const { attachment } = sample.label.layout;
  return Boolean(attachment && sample.get(attachment)?.parent);
}

export class Track {
  #catalog;
  #report;
  #part;
  /** The last that was taken in, and its state. */
  sample;
  #confirmed;
  /** The last input that is in it. */
  #applied = 0;
  /** @type {Pending[]} */
  #pending = [];
  /** @type {Course} */
  course;
  /** The ticks since the last step. */
  #age = 0;
  /** What would be shown but for a correction, and how far it has faded. @type {{ course: Course, share: number }?} */
  #ghost = null;

  /**
   * @param {Catalog} catalog
   * @param {Sample} sample
   * @param {Rule} rule
   * @param {number} sent
   * @param {(error: unknown) => void} report
   */
  constructor(catalog, sample, { component, tolerance }, sent, report) {
    this.#catalog = catalog;
    this.#report = report;
    this.#part = /** @type {Part} */ (sample.label.view.parts.get(component));
    this.id = sample.label.id;
    this.component = component;
    this.tolerance = tolerance;
    this.sample = sample;
    this.#confirmed = /** @type {Fields} */ (this.#part.read(sample.lanes));
    this.course = [this.#confirmed, this.#confirmed];
    /** Inputs up to this one may be missing from those that are pending, or have been skipped in a recovery. */
    this.unsureUntil = sent + 1;
  }

  /**
   * @param {Rule} rule
   * @param {Fields} state
   * @param {Fields} input
   */
  #apply(rule, state, input) {
    const next = structuredClone(state);
    let hasStepped = false;
    try {
      rule.step(next, structuredClone(input));
      hasStepped = true;
      return this.#catalog.settle(this.component, next);
    } catch (error) {
      // A step that leaves a value out of range is undone, as it is on the server. Anything else is the page's bug.
      if (!(hasStepped && error instanceof RangeError)) this.#report(error);
      return state;
    }
  }

  /**
   * @param {Rule} rule
   * @param {number} number
   * @param {Fields} input
   */
  step(rule, number, input) {
    /** @type {(course: Course) => Course} */
    const onward = ([, state]) => [state, this.#apply(rule, state, input)];
    if (this.#ghost) this.#ghost.course = onward(this.#ghost.course);
    this.course = onward(this.course);
    this.#pending.push({ number, rule, input, after: this.course[1] });
    this.#age = 0;
  }

  /** @param {number} ticks */
  advance(ticks) {
    this.#age += ticks;
    if (!this.#ghost) return;
    this.#ghost.share += ticks / (SMOOTH_S * this.#catalog.tickRate);
    if (this.#ghost.share >= 1) this.#ghost = null;
  }

  /**
   * Between the last two steps, and between the courses before and after a correction.
   * @param {Blend} between
   */
  shown(between) {
    /** @param {Course} course */
    const along = ([previous, state]) => between(previous, state, Math.min(this.#age, 1));
    return this.#ghost ? between(along(this.#ghost.course), along(this.course), this.#ghost.share) : along(this.course);
  }

  /**
   * Takes in the entity's newest sample. Says what the prediction's difference from it counts as, if anything.
   * @param {Sample} sample
   * @param {Numbering} numbering
   * @returns {"corrections" | "roundings" | undefined}
   */
  reconcile(sample, numbering) {
    const [earlier, progress, isLost] = [this.sample, sample.progress(), this.#expire(numbering)];
    const hasRecovered = sample.lanes[CLAIM_LANE] !== earlier.lanes[CLAIM_LANE];
    if (hasRecovered || isLost) this.unsureUntil = numbering.sent + 1;
    if (!isLost && sample.lanes.every((lane, index) => lane === earlier.lanes[index])) return undefined;

    const wasPlaced = sample.label.view.teleported(earlier.lanes, sample.lanes) || [earlier, sample].some(isCarried);
    const wasSure = this.#applied >= this.unsureUntil;
    this.#applied = progress.session >= numbering.since ? progress.applied : 0;
    const done = this.#pending.filter(({ number }) => number <= this.#applied);
    const predicted = this.#pending.splice(0, done.length).at(-1)?.after ?? this.#confirmed;
    this.sample = sample;
    this.#confirmed = /** @type {Fields} */ (this.#part.read(sample.lanes));
    if (!isLost && isSame(predicted, this.#confirmed)) return undefined;

    const old = this.course;
    this.#replay();
    const isRounding =
      !isLost && this.tolerance > 0 && isNear(this.#part.def.fields, predicted, this.#confirmed, this.tolerance);
    if (isRounding) {
      // Nothing visible changed, so the last step goes on being shown from where it set out.
      this.course[0] = old[0];
    } else {
      this.#ghost = wasPlaced ? null : { course: this.#faded(old), share: 0 };
    }
    if (!wasSure || wasPlaced) return undefined;
    return isRounding ? "roundings" : "corrections";
  }

  /**
   * Forgets the inputs that will never be applied. Returns whether there were any.
   * @param {Numbering} numbering
   */
  #expire({ applied, tick }) {
    const [before, patience] = [this.#pending.length, LOST_AFTER_S * this.#catalog.tickRate];
    for (const pending of this.#pending) if (pending.number <= applied) pending.taken ??= tick;
    this.#pending = this.#pending.filter(({ taken }) => taken === undefined || tick - taken < patience);
    return this.#pending.length < before;
  }

  #replay() {
    this.course = [this.#confirmed, this.#confirmed];
    for (const pending of this.#pending) {
      pending.after = this.#apply(pending.rule, this.course[1], pending.input);
      this.course = [this.course[1], pending.after];
    }
  }

  /**
   * An earlier correction that is still fading in goes on from where it has come to.
   * @param {Course} course
   * @returns {Course}
   */
  #faded(course) {
    if (!this.#ghost) return course;
    const [{ course: ghost, share }, { fields }] = [this.#ghost, this.#part.def];
    return [blend(fields, ghost[0], course[0], share), blend(fields, ghost[1], course[1], share)];
  }
}
