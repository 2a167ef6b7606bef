// What a player is shown: the view, a short delay behind, smooth between ticks, with callbacks as it changes.
//
// Everything happens at the moment that is shown, not when its packet arrives. So a bullet appears, flies and vanishes
// in step with what it hits.

import { blend } from "../schema/blend.js";
import { isSame } from "../schema/compare.js";
import { Entity } from "./entity.js";
import { Timeline } from "./timeline.js";

/** @import { Callbacks } from "../callbacks.js" */
/** @import { Blend } from "../prediction/prediction.js" */
/** @import { Category } from "../schema/catalog.js" */
/** @import { ComponentDef, Fields } from "../schema/types.js" */
/** @import { Session } from "../session.js" */
/** @import { Sample } from "../snapshot/delta.js" */

/** How long an entity that has left the view is hidden before it is despawned. */
const HIDE_S = 1;
/** The most entities in a scene: a full view, and three times as many that are hidden or yet to be shown. */
const MAX_ACTORS = 1 << 18;

/** @typedef {Parameters<Callbacks["call"]>} DueCallback */
/** @typedef {{ timeline: Timeline, entity: Entity }} Member */

export class Scene {
  moment = 0;
  stepsPerM = 1;
  /** The page's own ways between two samples, by component. @type {Map<string, Blend>} */
  blends = new Map();
  /** @type {Map<string, Member>} */
  #members = new Map();
  #callbacks;
  /** @type {Session | undefined} */
  #session;

  /** @param {Callbacks} callbacks */
  constructor(callbacks) {
    this.#callbacks = callbacks;
  }

  /** @param {Sample} sample */
  sampled(sample) {
    const member = this.#members.get(sample.label.id);
    if (member) {
      member.timeline.observe(sample, this.moment);
    } else if (this.#members.size < MAX_ACTORS) {
      const timeline = new Timeline();
      timeline.observe(sample, this.moment);
      this.#members.set(sample.label.id, { timeline, entity: new Entity(this, timeline) });
    }
  }

  /**
   * @param {string} id
   * @param {number} tick
   */
  left(id, tick) {
    this.#members.get(id)?.timeline.leave(tick);
  }

  /**
   * Moves on to the moment that the session has come to, and then makes the callbacks that are due.
   * @param {Session} session
   */
  update(session) {
    if (!session.login) return;
    const { stepsPerM, tickRate } = session.login.catalog;
    const { moment } = session.clock;
    if (moment < this.moment) for (const { timeline } of this.#members.values()) timeline.goBackTo(moment);
    this.#session = session;
    this.moment = moment;
    this.stepsPerM = stepsPerM;
    const watched = this.#callbacks.names("change");
    /** @type {DueCallback[]} */
    const due = [];
    for (const member of this.#members.values()) this.#advance(member, HIDE_S * tickRate, watched, due);
    for (const call of due) this.#callbacks.call(...call);
  }

  /**
   * Takes an entity through its samples up to the moment.
   * @param {Member} member
   * @param {number} hideTicks
   * @param {string[]} watched The components whose changes have callbacks.
   * @param {DueCallback[]} due
   */
  #advance({ timeline, entity }, hideTicks, watched, due) {
    const keyframes = timeline.keyframes;
    if (timeline.visibility === "not-yet-spawned" && keyframes[0].tick <= this.moment) {
      timeline.visibility = "visible";
      due.push(["spawn", entity.kind, entity]);
    }
    while (keyframes.length > 1 && keyframes[1].tick <= this.moment) {
      const old = keyframes[0].sample;
      keyframes.shift();
      const { sample, hasLeft } = keyframes[0];
      if (timeline.visibility === (hasLeft ? "visible" : "hidden")) {
        timeline.visibility = hasLeft ? "hidden" : "visible";
        timeline.hiddenAt = this.moment;
        due.push([hasLeft ? "hide" : "show", entity.kind, entity]);
      }
      for (const component of watched) {
        const { view } = sample.label;
        if (view === old.label.view && !view.parts.get(component)?.differs(old.lanes, sample.lanes)) continue;
        const before = old.get(component);
        const after = sample.get(component);
        if (!isSame(before, after)) due.push(["change", component, entity, before, after]);
      }
    }
    if (timeline.visibility === "hidden" && this.moment >= timeline.hiddenAt + hideTicks && keyframes.length === 1) {
      this.#members.delete(entity.id);
      due.push(["despawn", entity.kind, entity]);
    }
  }

  /** @param {string | null | undefined} id */
  entity(id) {
    const member = id ? this.#members.get(id) : undefined;
    return member?.timeline.visibility === "visible" ? member.entity : undefined;
  }

  entities() {
    const visible = [];
    for (const { timeline, entity } of this.#members.values())
      if (timeline.visibility === "visible") visible.push(entity);
    return visible;
  }

  /**
   * What an entity gives for something that it lacks. A name that the whole game lacks is a mistake, and is refused.
   * @param {Category} category
   * @param {string} name
   */
  absent(category, name) {
    this.#session?.require(category, name);
    return undefined;
  }

  /**
   * The prediction of a component, if there is one.
   * @param {string} id
   * @param {string} component
   */
  prediction(id, component) {
    return this.#session?.predictor.find(id, component);
  }

  /**
   * @param {ComponentDef} def
   * @param {Fields} from
   * @param {Fields} to
   * @param {number} share
   */
  blend({ name, fields }, from, to, share) {
    return this.blends.get(name)?.(from, to, share) ?? blend(fields, from, to, share);
  }
}
