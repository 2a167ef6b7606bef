// A schema, compiled: the layouts of its kinds, and the wire forms of its inputs, RPCs and events.

import { ByteReader, varint } from "../bytes.js";
import { ClientError, malformed } from "../errors.js";
import { Compiler } from "./codecs.js";
import { Layout } from "./layout.js";

/** @import { Codec } from "./numbers.js" */
/** @import { ComponentDef, Fields, RecordDef, Schema } from "./types.js" */

const MAX_COMPONENTS_PER_KIND = 64;

/**
 * @template {RecordDef} Def
 * @typedef {{ def: Def, codec: Codec }} Compiled
 */

/** @typedef {"kind" | "component" | "constant" | "input" | "RPC" | "event"} Category */

/** @param {Codec} codec */
function emptyLanes(codec) {
  return codec.widths.map(() => 0);
}

/** The parts of a schema that a page's code depends on. An operator chooses the rest. @param {Schema} schema */
function typesOf({ settings, kinds, components, inputs, rpcs, events }) {
  const bare = kinds.map((kind) => ({ ...kind, constants: kind.constants.map((it) => ({ ...it, value: [] })) }));
  return JSON.stringify([settings.name, settings.version, bare, components, inputs, rpcs, events]);
}

/**
 * What a page can name.
 * @param {Schema} schema
 * @returns {Record<Category, Set<string>>}
 */
function namesOf({ kinds, components, inputs, rpcs, events }) {
  /** @param {{ name: string }[]} defs */
  const names = (defs) => new Set(defs.map(({ name }) => name));
  return {
    kind: names(kinds),
    component: names(components),
    constant: names(kinds.flatMap(({ constants }) => constants)),
    input: names(inputs),
    RPC: names(rpcs),
    event: names(events.filter(({ delivery }) => delivery !== "outside")),
  };
}

export class Catalog {
  /** @type {Map<number, Layout>} */
  kinds = new Map();
  /** The two codecs of each predicted component: one checks ranges, and one keeps every bit. */
  #predicted;
  #names;

  /**
   * Compiles whatever a gateway sent as a schema.
   * @param {Schema} schema
   */
  static of(schema) {
    try {
      return new Catalog(schema);
    } catch (error) {
      throw malformed(`the schema cannot be used: ${error instanceof Error ? error.message : error}`);
    }
  }

  /** @param {Schema} schema */
  constructor(schema) {
    const { tick_rate, resolution_m } = schema.settings;
    if (!(Number.isInteger(tick_rate) && tick_rate >= 1 && tick_rate <= 128 && resolution_m >= 1e-4)) {
      throw new Error("its tick rate or its resolution is out of range");
    }
    this.schema = schema;
    this.json = JSON.stringify(schema);
    this.types = typesOf(schema);
    this.#names = namesOf(schema);
    this.tickRate = tick_rate;
    this.stepsPerM = 1 / resolution_m;

    const compiler = new Compiler(this.stepsPerM);
    const components = new Map(schema.components.map((def) => [def.id, def]));
    for (const kind of schema.kinds) {
      const own = kind.components.flatMap((id) => components.get(id) ?? []);
      if (own.length !== kind.components.length || own.length > MAX_COMPONENTS_PER_KIND) {
        throw new Error(`${kind.name} has too many components, or one that is not declared`);
      }
      this.kinds.set(kind.id, new Layout(compiler, kind, own));
    }
    /** @type {<Def extends RecordDef>(def: Def) => Compiled<Def>} */
    const compile = (def) => {
      if (!Number.isInteger(def.id) || def.id < 1) throw new Error(`${def.name} has no id`);
      return { def, codec: compiler.struct(def.name, def.fields, false) };
    };
    this.inputs = new Map(schema.inputs.map((def) => [def.name, compile(def)]));
    this.rpcs = new Map(schema.rpcs.map((def) => [def.name, compile(def)]));
    this.events = new Map(schema.events.map((def) => [def.id, compile(def)]));
    /** @type {(def: ComponentDef) => [string, Codec[]]} */
    const both = (def) => [def.name, [false, true].map((exact) => compiler.struct(def.name, def.fields, exact))];
    this.#predicted = new Map(schema.components.filter((def) => def.predicted).map(both));
  }

  /**
   * Refuses a name that the schema lacks.
   * @param {Category} category
   * @param {string} name
   */
  require(category, name) {
    if (this.#names[category].has(name)) return;
    const known = [...this.#names[category]].join(", ") || "none";
    throw new ClientError("mismatch", `the game has no ${category} named ${name}; it has ${known}`);
  }

  /**
   * Checks an input or an RPC. Gives its wire form, and its fields as the server will read them.
   * @param {"input" | "RPC"} category
   * @param {string} name
   * @param {unknown} fields
   * @returns {{ body: number[], fields: Fields }}
   */
  writeAction(category, name, fields) {
    this.require(category, name);
    const { def, codec } = /** @type {Compiled<RecordDef>} */ (
      (category === "input" ? this.inputs : this.rpcs).get(name)
    );
    const lanes = emptyLanes(codec);
    codec.write(fields, lanes, 0);
    const body = category === "RPC" ? [0, ...varint(def.id)] : varint(def.id);
    codec.widths.forEach((width, lane) => {
      for (let bit = 0; bit < width; bit += 8) body.push((lanes[lane] >>> bit) & 0xff);
    });
    return { body, fields: codec.read(lanes, 0) };
  }

  /**
   * @param {Uint8Array} bytes
   * @returns {{ name: string, fields: Fields }}
   */
  readEvent(bytes) {
    const reader = new ByteReader(bytes);
    const event = this.events.get(Number(reader.varint()));
    if (!event) throw malformed("an event has an id that the schema lacks");
    const lanes = event.codec.widths.map((width) => {
      const lane = reader.take(Math.ceil(width / 8)).reduceRight((sum, byte) => sum * 256 + byte, 0);
      if (lane >= 2 ** width) throw malformed("a number is wider than its field");
      return lane;
    });
    if (!reader.isEmpty) throw malformed("an event is too long");
    if (!event.codec.allows(lanes, 0)) throw malformed("an event holds a value that its field does not allow");
    return { name: event.def.name, fields: event.codec.read(lanes, 0) };
  }

  /**
   * Checks a predicted component, and gives a copy as the server would hold it, with each `f32` rounded.
   * @param {string} component
   * @param {Fields} state
   * @returns {Fields}
   */
  roundAndCheck(component, state) {
    const [ranged, exact] = /** @type {Codec[]} */ (this.#predicted.get(component));
    ranged.write(state, emptyLanes(ranged), 0);
    const lanes = emptyLanes(exact);
    exact.write(state, lanes, 0);
    return exact.read(lanes, 0);
  }
}
