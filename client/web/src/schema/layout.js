// One kind, compiled: where its components lie in the lanes of the two views that a client can get.
//
//   Client     = position, claim, Client fields, extrapolation, private
//   Autonomous = position, claim, Client fields, extrapolation, Autonomous fields, private, progress
//
// The private lanes hold the components that decide who sees what. A client has only zeros there.

import { readSlots } from "./codecs.js";
import { readTagged } from "./tagged.js";

/** @import { Compiler, Slot } from "./codecs.js" */
/** @import { ComponentDef, FieldDef, Fields, KindDef } from "./types.js" */

/** It changes exactly when the entity was loaded from the store, so that its state may have gone back. */
export const CLAIM_LANE = 3;
const GROUPS = 65501;
const SIGHT = 65502;
const CONTROLLER = 65504;
const ATTACHMENT = 65505;

/** @param {ComponentDef} def */
function hasPredictedPosition({ predicted, fields }) {
  return predicted && fields.some(({ type }) => type === "position");
}

/** What one view has of one component. */
export class Part {
  /** @type {Slot[]} */
  slots = [];
  /** The lanes that its value depends on. @type {[from: number, to: number][]} */
  ranges = [];
  /** The lane that says whether an optional one is there. @type {number | undefined} */
  presence;

  /** @param {ComponentDef} def */
  constructor(def) {
    this.def = def;
  }

  /**
   * @param {number[]} lanes
   * @returns {Fields | undefined}
   */
  read(lanes) {
    return this.presence !== undefined && lanes[this.presence] === 0 ? undefined : readSlots(this.slots, lanes, 0);
  }

  /**
   * @param {number[]} a
   * @param {number[]} b
   */
  differs(a, b) {
    for (const [from, to] of this.ranges) {
      for (let lane = from; lane < to; lane++) if (a[lane] !== b[lane]) return true;
    }
    return false;
  }
}

/** What one role sees of a kind. */
export class View {
  widths = [32, 32, 32, 16];
  /** By component name. @type {Map<string, Part>} */
  parts = new Map();
  /** The first of three lanes, if the kind's position is predicted. @type {number | undefined} */
  extrapolation;
  /** The lanes that count teleports. @type {number[]} */
  #teleports = [];

  /**
   * @param {Compiler} compiler
   * @param {KindDef} kind
   * @param {ComponentDef[]} components
   * @param {boolean} isAutonomous
   */
  constructor(compiler, kind, components, isAutonomous) {
    for (const audience of isAutonomous ? ["client", "autonomous"] : ["client"]) {
      for (const def of components) {
        const fields = def.fields.filter((field) => field.audience === audience);
        const isMarker = def.fields.length === 0 && audience === "client";
        if (fields.length > 0 || isMarker) {
          this.#add(compiler, def, fields, kind.optional.includes(def.id), def.predicted && isAutonomous);
        }
      }
      if (audience === "client" && components.some(hasPredictedPosition)) {
        this.extrapolation = this.widths.length;
        this.widths.push(32, 32, 32);
      }
    }
    for (const def of components) {
      const isPrivate = def.id === CONTROLLER || def.id === (isAutonomous ? SIGHT : GROUPS);
      if (isPrivate) compiler.place(def.name, def.fields, false, this.widths);
    }
    if (isAutonomous) this.widths.push(32, 32);
  }

  /**
   * @param {Compiler} compiler
   * @param {ComponentDef} def
   * @param {FieldDef[]} fields
   * @param {boolean} isOptional
   * @param {boolean} exact
   */
  #add(compiler, def, fields, isOptional, exact) {
    const part = this.parts.get(def.name) ?? new Part(def);
    const from = this.widths.length;
    this.parts.set(def.name, part);
    if (isOptional && part.presence === undefined) part.presence = this.widths.push(1) - 1;
    const slots = compiler.place(def.name, fields, exact, this.widths);
    part.slots.push(...slots);
    part.ranges.push([from, this.widths.length]);
    fields.forEach(({ type }, index) => {
      if (type === "teleports") this.#teleports.push(slots[index].at);
      if (type === "position") part.ranges.push([0, 3]);
    });
  }

  /**
   * Whether the game flagged a teleport between two states.
   * @param {number[]} a
   * @param {number[]} b
   */
  teleported(a, b) {
    for (const lane of this.#teleports) if (a[lane] !== b[lane]) return true;
    return false;
  }
}

/** A compiled kind. */
export class Layout {
  /**
   * @param {Compiler} compiler
   * @param {KindDef} def
   * @param {ComponentDef[]} components Its own, in order.
   */
  constructor(compiler, def, components) {
    this.name = def.name;
    this.client = new View(compiler, def, components, false);
    this.autonomous = new View(compiler, def, components, true);
    this.constants = new Map(def.constants.map((it) => [it.name, readTagged(Uint8Array.from(it.value), it.fields)]));
    /** The name of the component that fixes it to a parent, if it has one. */
    this.attachment = components.find(({ id }) => id === ATTACHMENT)?.name;

    /** @type {(def: ComponentDef, types: string[]) => FieldDef | undefined} */
    const find = ({ fields }, types) => fields.find((it) => it.audience === "client" && types.includes(it.type));
    const component = components.find((component) => find(component, ["position"]));
    const position = component && find(component, ["position"]);
    if (!position && !def.placeless) throw new Error(`${def.name} has no position`);
    /** Where its position is, and the field that says how it is turned, unless it is placeless. */
    this.pose = component &&
      position && { component: component.name, position: position.name, facing: find(component, ["angle", "quat"]) };
  }
}
