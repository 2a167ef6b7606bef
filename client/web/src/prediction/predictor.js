// Prediction: which components of which entities a client predicts, and how often it was wrong.

import { ClientError } from "../errors.js";
import { Track } from "./track.js";

/** @import { Catalog } from "../schema/catalog.js" */
/** @import { Fields } from "../schema/types.js" */
/** @import { Sample } from "../snapshot/delta.js" */
/** @import { Numbering, Rule } from "./track.js" */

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
  /** @type {Track[]} */
  #tracks = [];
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
  track(id, component) {
    for (const track of this.#tracks) if (track.id === id && track.component === component) return track;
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
      const track = this.track(id, rule.component);
      if (rule.input === name && track?.sample.label.layout.name === rule.kind) track.step(rule, number, input);
    }
  }

  /** @param {number} ticks */
  advance(ticks) {
    for (const track of this.#tracks) track.advance(ticks);
  }

  /**
   * The view is about to be filled afresh.
   * @param {number} sent
   */
  doubt(sent) {
    for (const track of this.#tracks) track.unsureUntil = sent + 1;
  }

  /** Drops every prediction, and keeps the rules. */
  clear() {
    this.#tracks = [];
  }

  /**
   * Takes in the newest sample of everything that the client controls, and stops predicting the rest.
   * @param {Catalog} catalog
   * @param {Sample[]} samples
   * @param {Numbering} numbering
   */
  reconcile(catalog, samples, numbering) {
    /** @type {(track: Track, sample: Sample) => boolean} */
    const follows = (track, { label }) => track.id === label.id && track.sample.label.view === label.view;
    this.#tracks = this.#tracks.filter((track) => samples.some((sample) => follows(track, sample)));
    for (const sample of samples) {
      for (const rule of this.rules) {
        if (rule.kind === sample.label.layout.name && !this.track(sample.label.id, rule.component)) {
          this.#tracks.push(new Track(catalog, sample, rule, numbering.sent, this.#report));
        }
      }
      for (const track of this.#tracks.filter((track) => follows(track, sample))) {
        const count = track.reconcile(sample, numbering);
        if (count) this[count]++;
      }
    }
  }
}
