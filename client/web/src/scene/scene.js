// What a player is shown: the view, a short delay behind, smooth between ticks, with cues as it changes.
//
// Everything happens at the moment that is shown, not when its packet arrives. So a bullet appears, flies and vanishes
// in step with what it hits.

import { blend } from "../schema/blend.js";
import { isSame } from "../schema/compare.js";
import { Actor } from "./actor.js";
import { Entity } from "./entity.js";

/** @import { Callbacks } from "../callbacks.js" */
/** @import { Blend } from "../prediction/track.js" */
/** @import { Sort } from "../schema/catalog.js" */
/** @import { ComponentDef, Fields } from "../schema/types.js" */
/** @import { Session } from "../session.js" */
/** @import { Sample } from "../snapshot/delta.js" */

/** How long an entity that has left the view is hidden before it is despawned. */
const HIDE_S = 1;
/** The most entities in a scene: a full view, and three times as many that are hidden or yet to be shown. */
const MAX_ACTORS = 1 << 18;

/** @typedef {{ actor: Actor, entity: Entity }} Member */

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
      member.actor.observe(sample, this.moment);
    } else if (this.#members.size < MAX_ACTORS) {
      const actor = new Actor();
      actor.observe(sample, this.moment);
      this.#members.set(sample.label.id, { actor, entity: new Entity(this, actor) });
    }
  }

  /**
   * @param {string} id
   * @param {number} tick
   */
  left(id, tick) {
    this.#members.get(id)?.actor.leave(tick);
  }

  /**
   * Moves on to the moment that the session has come to, and then makes the callbacks that are due.
   * @param {Session} session
   */
  update(session) {
    if (!session.login) return;
    const [{ stepsPerM, tickRate }, { moment }] = [session.login.catalog, session.clock];
    if (moment < this.moment) for (const { actor } of this.#members.values()) actor.goBackTo(moment);
    [this.#session, this.moment, this.stepsPerM] = [session, moment, stepsPerM];
    const watched = this.#callbacks.names("change");
    /** @type {(() => void)[]} */
    const cues = [];
    for (const member of this.#members.values()) this.#advance(member, HIDE_S * tickRate, watched, cues);
    for (const cue of cues) cue();
  }

  /**
   * Takes an actor through its samples up to the moment.
   * @param {Member} member
   * @param {number} hideTicks
   * @param {string[]} watched The components whose changes have callbacks.
   * @param {(() => void)[]} cues
   */
  #advance({ actor, entity }, hideTicks, watched, cues) {
    const keys = actor.keys;
    if (actor.phase === "unborn" && keys[0].tick <= this.moment) {
      actor.phase = "visible";
      cues.push(this.#cue("spawn", entity.kind, entity));
    }
    while (keys.length > 1 && keys[1].tick <= this.moment) {
      const old = keys[0].sample;
      keys.shift();
      const { sample, isGone } = keys[0];
      if (actor.phase === (isGone ? "visible" : "hidden")) {
        [actor.phase, actor.hiddenAt] = [isGone ? "hidden" : "visible", this.moment];
        cues.push(this.#cue(isGone ? "hide" : "show", entity.kind, entity));
      }
      for (const component of watched) {
        const { view } = sample.label;
        if (view === old.label.view && !view.parts.get(component)?.differs(old.lanes, sample.lanes)) continue;
        const [before, after] = [old.get(component), sample.get(component)];
        if (!isSame(before, after)) cues.push(this.#cue("change", component, entity, before, after));
      }
    }
    if (actor.phase === "hidden" && this.moment >= actor.hiddenAt + hideTicks && keys.length === 1) {
      this.#members.delete(entity.id);
      cues.push(this.#cue("despawn", entity.kind, entity));
    }
  }

  /** @param {Parameters<Callbacks["call"]>} call */
  #cue(...call) {
    return () => this.#callbacks.call(...call);
  }

  /** @param {string | null | undefined} id */
  entity(id) {
    const member = id ? this.#members.get(id) : undefined;
    return member?.actor.phase === "visible" ? member.entity : undefined;
  }

  entities() {
    const visible = [];
    for (const { actor, entity } of this.#members.values()) if (actor.phase === "visible") visible.push(entity);
    return visible;
  }

  /**
   * What an entity gives for something that it lacks. A name that the whole game lacks is a mistake, and is refused.
   * @param {Sort} sort
   * @param {string} name
   */
  absent(sort, name) {
    this.#session?.require(sort, name);
    return undefined;
  }

  /**
   * The prediction of a component, if there is one.
   * @param {string} id
   * @param {string} component
   */
  track(id, component) {
    return this.#session?.predictor.track(id, component);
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
