// Prediction: which components of which entities a client predicts, and how often it was wrong.

import { ClientError } from "../errors.js";
import { Prediction } from "./prediction.js";

/** @import { Catalog } from "../schema/catalog.js" */
/** @import { Fields } from "../schema/types.js" */
/** @import { Sample } from "../snapshot/delta.js" */
/** @import { InputProgress, Rule } from "./prediction.js" */

/**
 * Refuses a rule that does not fit the game.
 * @param {Catalog} catalog
 * @param {Rule} rule
 */
export function checkRule(catalog, { kind, component, input }) {
  catalog.require("kind", kind);
  catalog.require("input", input);
  const layout = [...catalog.kinds.values()].find(({ name }) => name === kind);
  if (!layout?.autonomous.parts.get(component)?.def.predicted) {
    throw new ClientError("mismatch", `${component} is not a predicted component of ${kind}`);
  }
}

export class Predictor {
  /** @type {Rule[]} */
  rules = [];
  corrections = 0;
  roundings = 0;
  /** @type {Prediction[]} */
  #predictions = [];
  #report;

  /** @param {(error: unknown) => void} report Gets whatever a step throws. */
  constructor(report) {
    this.#report = report;
  }

  /** @param {Rule} rule */
  add(rule) {
    const { kind, component, input } = rule;
    if (this.rules.some((other) => other.kind === kind && other.component === component && other.input === input)) {
      throw new Error(`${component} of ${kind} already has a step for ${input}`);
    }
    this.rules.push(rule);
  }

  /**
   * @param {string} id
   * @param {string} component
   */
  find(id, component) {
    for (const prediction of this.#predictions)
      if (prediction.id === id && prediction.component === component) return prediction;
    return undefined;
  }

  /**
   * @param {string} id
   * @param {string} name The input's.
   * @param {number} number
   * @param {Fields} input
   */
  step(id, name, number, input) {
    for (const rule of this.rules) {
      const prediction = this.find(id, rule.component);
      if (rule.input === name && prediction?.sample.label.layout.name === rule.kind)
        prediction.step(rule, number, input);
    }
  }

  /** @param {number} ticks */
  advance(ticks) {
    for (const prediction of this.#predictions) prediction.advance(ticks);
  }

  /**
   * The view is about to be filled afresh.
   * @param {number} sent
   */
  markUnsure(sent) {
    for (const prediction of this.#predictions) prediction.unsureUntil = sent + 1;
  }

  /** Drops every prediction, and keeps the rules. */
  clear() {
    this.#predictions = [];
  }

  /**
   * Takes in the newest sample of everything that the client controls, and stops predicting the rest.
   * @param {Catalog} catalog
   * @param {Sample[]} samples
   * @param {InputProgress} inputs
   */
  reconcile(catalog, samples, inputs) {
    /** @type {(prediction: Prediction, sample: Sample) => boolean} */
    const follows = (prediction, { label }) =>
      prediction.id === label.id && prediction.sample.label.view === label.view;
    this.#predictions = this.#predictions.filter((prediction) => samples.some((sample) => follows(prediction, sample)));
    for (const sample of samples) {
      for (const rule of this.rules) {
        if (rule.kind === sample.label.layout.name && !this.find(sample.label.id, rule.component)) {
          this.#predictions.push(new Prediction(catalog, sample, rule, inputs.sent, this.#report));
        }
      }
      for (const prediction of this.#predictions.filter((prediction) => follows(prediction, sample))) {
        const difference = prediction.reconcile(sample, inputs);
        if (difference === "correction") this.corrections++;
        if (difference === "rounding") this.roundings++;
      }
    }
  }
}
