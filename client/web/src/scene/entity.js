// An entity as a scene shows it. Its components are worked out when they are asked for.

/** @import { Layout } from "../schema/layout.js" */
/** @import { Fields } from "../schema/types.js" */
/** @import { Sample } from "../snapshot/delta.js" */
/** @import { Timeline } from "./timeline.js" */
/** @import { Scene } from "./scene.js" */

/** As deep as attachments go on the server. Samples of different ticks can make a ring. */
const MAX_DEPTH = 8;

/**
 * The position of something that is attached at an offset, which turns with its parent.
 * @param {NonNullable<Layout["pose"]>} pose
 * @param {Fields} parent The parent's component that has its position.
 * @param {number[]} offset
 */
function attachedPosition({ position, facing }, parent, [x, y, z]) {
  let turned = [x, y, z];
  if (facing?.type === "angle") {
    const cos = Math.cos(parent[facing.name]);
    const sin = Math.sin(parent[facing.name]);
    turned = [x * cos - z * sin, y, x * sin + z * cos];
  } else if (facing) {
    const [i, j, k, w] = parent[facing.name];
    const a = 2 * (j * z - k * y);
    const b = 2 * (k * x - i * z);
    const c = 2 * (i * y - j * x);
    turned = [x + w * a + j * c - k * b, y + w * b + k * a - i * c, z + w * c + i * b - j * a];
  }
  return turned.map((part, axis) => parent[position][axis] + part);
}

/** An entity at the moment that is shown. Only a client makes one, and it is the same from its spawn to its despawn. */
export class Entity {
  #scene;
  #timeline;

  /**
   * @param {Scene} scene
   * @param {Timeline} timeline
   */
  constructor(scene, timeline) {
    this.#scene = scene;
    this.#timeline = timeline;
    /** Its id, which is the same on the server and in every client. @readonly */
    this.id = this.#label.id;
    /** Its kind's name. @readonly */
    this.kind = this.#label.layout.name;
  }

  get #label() {
    return this.#timeline.keyframes[0].sample.label;
  }

  /** The number of the space that it is in: 0 for the open world, and 2^32 − 1 if it is placeless. */
  get space() {
    return this.#label.space;
  }

  /** Whether this client controls it. */
  get isControlled() {
    return this.#label.isOwn;
  }

  /**
   * Its position in metres. That of an attached entity follows its parent as that is shown. A placeless one is at
   * the origin.
   * @returns {[x: number, y: number, z: number]}
   */
  get position() {
    const { pose } = this.#label.layout;
    return pose ? this.#shown(pose.component, 0)?.[pose.position] : [0, 0, 0];
  }

  /**
   * A component as it is shown: interpolated, or predicted and smoothed. `undefined` if it is absent or hidden.
   * @param {string} component
   * @returns {Fields | undefined}
   */
  get(component) {
    return this.#shown(component, 0) ?? this.#scene.absent("component", component);
  }

  /**
   * A component with no delay: its newest sample, or the prediction after the last input.
   * @param {string} component
   * @returns {Fields | undefined}
   */
  latest(component) {
    const prediction = this.#scene.prediction(this.id, component);
    if (prediction) return structuredClone(prediction.lastStep.after);
    return this.#timeline.keyframes.at(-1)?.sample.get(component) ?? this.#scene.absent("component", component);
  }

  /**
   * Its kind's constant of this type, or `undefined`. All of the kind share it, so do not change it.
   * @param {string} name
   * @returns {Fields | undefined}
   */
  constant(name) {
    return this.#label.layout.constants.get(name) ?? this.#scene.absent("constant", name);
  }

  /**
   * @param {string} component
   * @param {number} depth
   * @returns {Fields | undefined}
   */
  #shown(component, depth) {
    const { layout, view } = this.#label;
    const scene = this.#scene;
    const timeline = this.#timeline;
    const part = view.parts.get(component);
    if (!part) return undefined;
    const prediction = scene.prediction(this.id, component);
    let value;
    if (prediction) {
      // A copy, or a page that changed it would change the prediction.
      value = structuredClone(prediction.shown((from, to, share) => scene.blend(part.def, from, to, share)));
    } else {
      const from = timeline.keyframes[0].sample;
      const share = timeline.shareAt(scene.moment);
      const to = share > 0 ? timeline.keyframes[1].sample : from;
      const differs = to !== from && (part.differs(from.lanes, to.lanes) || from.isExtrapolated || to.isExtrapolated);
      const next = differs ? this.#drawn(to, component) : undefined;
      value = this.#drawn(from, component);
      if (value && next) value = scene.blend(part.def, value, next, share);
    }
    if (!value || component !== layout.pose?.component) return value;
    const catchUp = prediction
      ? undefined
      : timeline.catchUpPosition(scene.moment)?.map((steps) => steps / scene.stepsPerM);
    const position = (depth < MAX_DEPTH ? this.#onParent(depth) : undefined) ?? catchUp;
    return position ? { ...value, [layout.pose.position]: position } : value;
  }

  /**
   * A component as one sample has it, with the position at which that is drawn.
   * @param {Sample} sample
   * @param {string} component
   */
  #drawn(sample, component) {
    const value = sample.get(component);
    const { pose } = sample.label.layout;
    if (value && component === pose?.component && sample.isExtrapolated) {
      value[pose.position] = sample.drawnPoint().map((steps) => steps / this.#scene.stepsPerM);
    }
    return value;
  }

  /** @param {number} depth */
  #onParent(depth) {
    const name = this.#label.layout.attachment;
    const attachment = name === undefined ? undefined : this.#shown(name, MAX_DEPTH);
    const parent = this.#scene.entity(attachment?.parent);
    if (!parent || !Array.isArray(attachment?.offset)) return undefined;
    const { pose } = parent.#label.layout;
    const place = pose && parent.#shown(pose.component, depth + 1);
    return pose && place && attachedPosition(pose, place, attachment.offset);
  }
}
