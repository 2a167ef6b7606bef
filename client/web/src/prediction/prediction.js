// One predicted component of one entity. Each step is taken at once, and checked when the server's result arrives.
//
// If the two differ in any bit, it rolls back to the server's state and replays the later inputs. What is shown then
// fades from the old prediction to the new one, unless the game flagged a teleport. States are never changed in place.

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
 * @typedef {object} InputProgress How far a client has come with its inputs.
 * @property {number} firstSession The session from which they are numbered.
 * @property {number} applied The last that its avatar was seen to take.
 * @property {number} sent
 * @property {number} tick
 */

/**
 * @typedef {object} PendingInput
 * @property {number} number
 * @property {Rule} rule
 * @property {Fields} input
 * @property {Fields} after What it was predicted to lead to.
 * @property {number} [forwardedAt] The tick at which the avatar was seen to have forwarded it.
 */

/** @typedef {{ before: Fields, after: Fields }} LastStep The states before and after the last step. */
/** @typedef {(from: Fields, to: Fields, share: number) => Fields} Blend */

/** @param {Sample} sample */
function isAttached(sample) {
  const { attachment } = sample.label.layout;
  return Boolean(attachment && sample.get(attachment)?.parent);
}

export class Prediction {
  #catalog;
  #report;
  #part;
  /** The last sample from the server. */
  sample;
  /** The component in that sample. */
  #confirmed;
  /** The number of the last input that the sample includes. */
  #applied = 0;
  /** @type {PendingInput[]} */
  #pending = [];
  /** @type {LastStep} */
  lastStep;

  #ticksSinceStep = 0;
  /**
   * A correction that is fading in: what would be shown without it, and how far it has faded.
   * @type {{ uncorrected: LastStep, share: number }?}
   */
  #smoothing = null;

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
    this.lastStep = { before: this.#confirmed, after: this.#confirmed };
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
      return this.#catalog.roundAndCheck(this.component, next);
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
    /** @type {(lastStep: LastStep) => LastStep} */
    const advance = ({ after }) => ({ before: after, after: this.#apply(rule, after, input) });
    if (this.#smoothing) this.#smoothing.uncorrected = advance(this.#smoothing.uncorrected);
    this.lastStep = advance(this.lastStep);
    this.#pending.push({ number, rule, input, after: this.lastStep.after });
    this.#ticksSinceStep = 0;
  }

  /** @param {number} ticks */
  advance(ticks) {
    this.#ticksSinceStep += ticks;
    if (!this.#smoothing) return;
    this.#smoothing.share += ticks / (SMOOTH_S * this.#catalog.tickRate);
    if (this.#smoothing.share >= 1) this.#smoothing = null;
  }

  /**
   * Part of the way through the last step, and part of the way into any correction.
   * @param {Blend} between
   */
  shown(between) {
    /** @param {LastStep} lastStep */
    const interpolate = ({ before, after }) => between(before, after, Math.min(this.#ticksSinceStep, 1));
    if (!this.#smoothing) return interpolate(this.lastStep);
    return between(interpolate(this.#smoothing.uncorrected), interpolate(this.lastStep), this.#smoothing.share);
  }

  /**
   * Takes in the entity's newest sample. Says what the prediction's difference from it counts as, if anything.
   * @param {Sample} sample
   * @param {InputProgress} inputs
   * @returns {"correction" | "rounding" | undefined}
   */
  reconcile(sample, inputs) {
    const earlier = this.sample;
    const progress = sample.progress();
    const hasLostInputs = this.#dropLostInputs(inputs);
    const hasRecovered = sample.lanes[CLAIM_LANE] !== earlier.lanes[CLAIM_LANE];
    if (hasRecovered || hasLostInputs) this.unsureUntil = inputs.sent + 1;
    if (!hasLostInputs && sample.lanes.every((lane, index) => lane === earlier.lanes[index])) return undefined;

    const wasMovedByServer =
      sample.label.view.teleported(earlier.lanes, sample.lanes) || [earlier, sample].some(isAttached);
    const wasSure = this.#applied >= this.unsureUntil;
    this.#applied = progress.session >= inputs.firstSession ? progress.applied : 0;
    const done = this.#pending.filter(({ number }) => number <= this.#applied);
    const predicted = this.#pending.splice(0, done.length).at(-1)?.after ?? this.#confirmed;
    this.sample = sample;
    this.#confirmed = /** @type {Fields} */ (this.#part.read(sample.lanes));
    if (!hasLostInputs && isSame(predicted, this.#confirmed)) return undefined;

    const old = this.lastStep;
    this.#replay();
    const isRounding =
      !hasLostInputs && this.tolerance > 0 && isNear(this.#part.def.fields, predicted, this.#confirmed, this.tolerance);
    if (isRounding) {
      // Nothing visible changed, so the last step goes on being shown from where it set out.
      this.lastStep.before = old.before;
    } else {
      this.#smoothing = wasMovedByServer ? null : { uncorrected: this.#faded(old), share: 0 };
    }
    if (!wasSure || wasMovedByServer) return undefined;
    return isRounding ? "rounding" : "correction";
  }

  /**
   * Forgets the inputs that will never be applied. Returns whether there were any.
   * @param {InputProgress} inputs
   */
  #dropLostInputs({ applied, tick }) {
    const before = this.#pending.length;
    const timeoutTicks = LOST_AFTER_S * this.#catalog.tickRate;
    for (const pending of this.#pending) if (pending.number <= applied) pending.forwardedAt ??= tick;
    this.#pending = this.#pending.filter(
      ({ forwardedAt }) => forwardedAt === undefined || tick - forwardedAt < timeoutTicks,
    );
    return this.#pending.length < before;
  }

  #replay() {
    this.lastStep = { before: this.#confirmed, after: this.#confirmed };
    for (const pending of this.#pending) {
      pending.after = this.#apply(pending.rule, this.lastStep.after, pending.input);
      this.lastStep = { before: this.lastStep.after, after: pending.after };
    }
  }

  /**
   * An earlier correction that is still fading in goes on from where it has come to.
   * @param {LastStep} lastStep
   * @returns {LastStep}
   */
  #faded(lastStep) {
    if (!this.#smoothing) return lastStep;
    const { uncorrected, share } = this.#smoothing;
    const { fields } = this.#part.def;
    return {
      before: blend(fields, uncorrected.before, lastStep.before, share),
      after: blend(fields, uncorrected.after, lastStep.after, share),
    };
  }
}
