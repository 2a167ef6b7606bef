// Compiles fields into codecs, which turn values into lanes and back.
//
// A schema is data from the network, so the work and memory that it can ask for are bounded here.

import { fromText, toText } from "../bytes.js";
import { angle, float, integer, mistyped, position, quat, scaled, space, wide, widthOf } from "./numbers.js";

/** @import { Codec } from "./numbers.js" */
/** @import { FieldDef, Fields, Precision, Shape } from "./types.js" */

/** Both are well above what the limits on a schema allow. */
const MAX_LANES = 1 << 16;
const MAX_TOTAL_LANES = 1 << 23;

/**
 * @param {string} path
 * @returns {Codec}
 */
function bool(path) {
  return {
    widths: [1],
    read: (lanes, at) => lanes[at] !== 0,
    allows: () => true,
    write(value, lanes, at) {
      if (typeof value !== "boolean") throw mistyped(path, "true or false");
      lanes[at] = Number(value);
    },
  };
}

/**
 * @param {string} path
 * @param {[string, number][]} variants
 * @returns {Codec}
 */
function enumeration(path, variants) {
  const numbers = new Map(variants);
  const names = new Map(variants.map(([name, number]) => [number, name]));
  const [[first]] = variants;
  return {
    widths: [widthOf(variants.reduce((top, [, number]) => Math.max(top, number), 0))],
    read: (lanes, at) => names.get(lanes[at]) ?? first,
    allows: (lanes, at) => names.has(lanes[at]),
    write(value, lanes, at) {
      const number = numbers.get(value);
      if (number === undefined) throw new RangeError(`${path} is ${value}, which is none of its variants`);
      lanes[at] = number;
    },
  };
}

/**
 * The 64 bits of an id that a page gave.
 * @param {string} path
 * @param {unknown} id
 */
export function bitsOfId(path, id) {
  if (typeof id !== "string" || !/^[1-9]\d{0,19}$/.test(id) || BigInt(id) >> 64n) {
    throw mistyped(path, "an entity's id, as a decimal string");
  }
  return BigInt(id);
}

/**
 * @param {string} path
 * @returns {Codec}
 */
function entity(path) {
  const bits = wide(path, false);
  return {
    ...bits,
    read: (lanes, at) => (lanes[at] || lanes[at + 1] ? String(bits.read(lanes, at)) : null),
    write: (value, lanes, at) => bits.write(value === null ? 0n : bitsOfId(path, value), lanes, at),
  };
}

/**
 * The length, then four bytes to a lane.
 * @param {string} path
 * @param {number} capacity
 * @param {boolean} isText
 * @returns {Codec}
 */
function blob(path, capacity, isText) {
  const widths = [widthOf(capacity)];
  for (let byte = 0; byte < capacity; byte += 4) widths.push(Math.min(capacity - byte, 4) * 8);
  /** @type {(lanes: number[], at: number) => Uint8Array} */
  const bytesAt = (lanes, at) =>
    new Uint8Array(Math.min(lanes[at], capacity)).map((_, index) => lanes[at + 1 + (index >> 2)] >>> ((index & 3) * 8));
  return {
    widths,
    read: isText ? (lanes, at) => toText(bytesAt(lanes, at)) ?? "" : bytesAt,
    allows: (lanes, at) => lanes[at] <= capacity && (!isText || toText(bytesAt(lanes, at)) !== undefined),
    write(value, lanes, at) {
      if (isText ? typeof value !== "string" : !(value instanceof Uint8Array)) {
        throw mistyped(path, isText ? "a string" : "a Uint8Array");
      }
      const bytes = /** @type {Uint8Array} */ (isText ? fromText(value) : value);
      if (bytes.length > capacity) {
        throw new RangeError(`${path} has ${bytes.length} bytes, above its capacity of ${capacity}`);
      }
      lanes[at] = bytes.length;
      bytes.forEach((byte, index) => {
        lanes[at + 1 + (index >> 2)] += byte * 256 ** (index & 3);
      });
    },
  };
}

/**
 * Exactly `count` items, or for a list its length and then room for `count`.
 * @param {string} path
 * @param {Codec} item
 * @param {number} count
 * @param {boolean} isList
 * @returns {Codec}
 */
function sequence(path, item, count, isList) {
  const stride = item.widths.length;
  const first = isList ? 1 : 0;
  checkCount(path, count * stride);
  const widths = isList ? [widthOf(count)] : [];
  for (let index = 0; index < count; index++) widths.push(...item.widths);
  return {
    widths,
    read(lanes, at) {
      const items = [];
      const length = isList ? Math.min(lanes[at], count) : count;
      for (let index = 0; index < length; index++) items.push(item.read(lanes, at + first + index * stride));
      return items;
    },
    allows(lanes, at) {
      const length = isList ? lanes[at] : count;
      for (let index = 0; index < length; index++) {
        if (index === count || !item.allows(lanes, at + first + index * stride)) return false;
      }
      return true;
    },
    write(value, lanes, at) {
      if (!Array.isArray(value)) throw mistyped(path, "an array");
      if (isList ? value.length > count : value.length !== count) {
        throw new RangeError(`${path} has ${value.length} items, and takes ${isList ? "at most " : ""}${count}`);
      }
      if (isList) lanes[at] = value.length;
      for (let index = 0; index < value.length; index++) item.write(value[index], lanes, at + first + index * stride);
    },
  };
}

/**
 * @param {string} path
 * @param {number} count
 */
function checkCount(path, count) {
  if (!Number.isInteger(count) || count < 1 || count > MAX_LANES) throw new Error(`${path} is empty or too large`);
  return count;
}

/** @typedef {{ name: string, at: number, codec: Codec }} Slot A field, and where its lanes start. */

/**
 * @param {Slot[]} slots
 * @param {number[]} lanes
 * @param {number} from
 */
export function readSlots(slots, lanes, from) {
  /** @type {Fields} */
  const value = {};
  for (const { name, at, codec } of slots) value[name] = codec.read(lanes, from + at);
  return value;
}

/** Compiles the fields of one schema. */
export class Compiler {
  #stepsPerM;
  #lanes = 0;

  /** @param {number} stepsPerM */
  constructor(stepsPerM) {
    this.#stepsPerM = stepsPerM;
  }

  /**
   * Lays out some fields after the lanes in `widths`, and adds theirs to it.
   * @param {string} path
   * @param {FieldDef[]} fields
   * @param {boolean} exact Keep every bit, for a predicted component.
   * @param {number[]} widths
   * @returns {Slot[]}
   */
  place(path, fields, exact, widths) {
    return fields.map((field) => {
      const at = widths.length;
      const codec = this.#value(`${path}.${field.name}`, field, field, exact);
      this.#lanes += 1 + codec.widths.length;
      if (at + codec.widths.length > MAX_LANES || this.#lanes > MAX_TOTAL_LANES)
        throw new Error(`${path} is too large`);
      widths.push(...codec.widths);
      return { name: field.name, at, codec };
    });
  }

  /**
   * @param {string} path
   * @param {FieldDef[]} fields
   * @param {boolean} exact
   * @returns {Codec}
   */
  struct(path, fields, exact) {
    /** @type {number[]} */
    const widths = [];
    const slots = this.place(path, fields, exact, widths);
    return {
      widths,
      read: (lanes, from) => readSlots(slots, lanes, from),
      allows: (lanes, from) => slots.every(({ at, codec }) => codec.allows(lanes, from + at)),
      write(value, lanes, from) {
        if (typeof value !== "object" || value === null) throw mistyped(path, "an object");
        for (const { name, at, codec } of slots) codec.write(value[name], lanes, from + at);
      },
    };
  }

  /**
   * @param {string} path
   * @param {Shape} shape
   * @param {Precision} precision
   * @param {boolean} exact
   * @returns {Codec}
   */
  #value(path, shape, precision, exact) {
    const { min, max, step, bits } = precision;
    if (bits !== undefined && !(Number.isInteger(bits) && bits >= 4 && bits <= 24)) {
      throw new Error(`${path} must have from 4 to 24 bits`);
    }
    switch (shape.type) {
      case "bool":
        return bool(path);
      case "int": {
        if (shape.width === 64 && min === undefined && max === undefined) return wide(path, shape.signed);
        const lowest = shape.signed ? -(2 ** (shape.width - 1)) : 0;
        const from = min ?? lowest;
        const to = max ?? lowest + 2 ** shape.width - 1;
        if (!Number.isSafeInteger(from) || !(to - from < 2 ** 32)) throw new Error(`${path} has an unsound range`);
        return integer(path, from, to, shape.width === 64);
      }
      case "float":
        return exact || min === undefined || max === undefined || step === undefined
          ? float(path, shape.width)
          : scaled(path, shape.width, { min, max, step });
      case "vector":
        return sequence(
          path,
          this.#value(path, { type: "float", width: shape.width }, precision, exact),
          shape.len,
          false,
        );
      case "position":
        return exact ? sequence(path, float(path, 64), 3, false) : position(path, this.#stepsPerM);
      case "angle":
        return exact ? float(path, 32) : angle(path, bits ?? 12);
      case "quat":
        return exact ? sequence(path, float(path, 32), 4, false) : quat(path, bits ?? 10);
      case "enum":
        return enumeration(path, shape.variants);
      case "entity":
        return entity(path);
      case "space":
        return space(path);
      case "timer":
        return wide(path, false);
      case "teleports":
        return integer(path, 0, 255, false);
      case "text":
      case "bytes":
        checkCount(path, Math.ceil(shape.capacity / 4));
        return blob(path, shape.capacity, shape.type === "text");
      case "array":
        return sequence(path, this.#value(path, shape.item, precision, exact), shape.len, false);
      case "list":
        return sequence(path, this.#value(path, shape.item, precision, exact), shape.capacity, true);
      case "struct":
        return this.struct(path, shape.fields, exact);
      default:
        throw new Error(`${path} is of a type that this client does not know`);
    }
  }
}
