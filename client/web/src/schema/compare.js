// Whether two values of a component are the same: to the bit, or but for the rounding of floats.

/** @import { FieldDef, Fields, Shape } from "./types.js" */

/**
 * @param {any} a
 * @param {any} b
 * @returns {boolean}
 */
export function isSame(a, b) {
  if (typeof a !== "object" || typeof b !== "object" || a === null || b === null) return Object.is(a, b);
  const keys = Object.keys(a);
  return keys.length === Object.keys(b).length && keys.every((key) => isSame(a[key], b[key]));
}

/**
 * Whether only floats differ, each by at most `tolerance`.
 * @param {FieldDef[]} fields
 * @param {Fields} a
 * @param {Fields} b
 * @param {number} tolerance
 * @returns {boolean}
 */
export function isNear(fields, a, b, tolerance) {
  /** @type {(a: number, b: number) => boolean} */
  const floats = (a, b) => Math.abs(a - b) <= tolerance;
  /** @type {(shape: Shape, a: any, b: any) => boolean} */
  const values = (shape, a, b) => {
    switch (shape.type) {
      case "float":
      case "angle":
        return floats(a, b);
      case "vector":
      case "position":
      case "quat":
        return /** @type {number[]} */ (a).every((part, index) => floats(part, b[index]));
      case "array":
      case "list":
        return a.length === b.length && /** @type {unknown[]} */ (a).every((it, at) => values(shape.item, it, b[at]));
      case "struct":
        return isNear(shape.fields, a, b, tolerance);
      default:
        return isSame(a, b);
    }
  };
  return fields.every((field) => !(field.name in a) || values(field, a[field.name], b[field.name]));
}
