// The state of a component between two of its samples.

/** @import { FieldDef, Fields, Shape } from "./types.js" */

const TAU = 2 * Math.PI;

/**
 * `share` of the way from one value to another, in a new object. Floats, vectors and positions go in a line, and angles
 * and quaternions the short way round. All else steps, as does the whole component across a teleport.
 * @param {FieldDef[]} fields
 * @param {Fields} from
 * @param {Fields} to
 * @param {number} share
 * @returns {Fields}
 */
export function blend(fields, from, to, share) {
  if (share >= 1) return { ...to };
  const between = { ...from };
  if (share <= 0 || fields.some(({ type, name }) => type === "teleports" && from[name] !== to[name])) return between;
  for (const field of fields) {
    if (field.name in from) between[field.name] = blendValue(field, from[field.name], to[field.name], share);
  }
  return between;
}

/**
 * @param {Shape} shape
 * @param {any} from
 * @param {any} to
 * @param {number} share
 * @returns {unknown}
 */
function blendValue(shape, from, to, share) {
  switch (shape.type) {
    case "float":
      return from + (to - from) * share;
    case "vector":
    case "position":
      return lerp(from, to, share);
    case "angle":
      return from + (to - from - TAU * Math.round((to - from) / TAU)) * share;
    case "quat":
      return slerp(from, to, share);
    case "array":
      return /** @type {unknown[]} */ (from).map((item, index) => blendValue(shape.item, item, to[index], share));
    case "struct":
      return blend(shape.fields, from, to, share);
    default:
      return from;
  }
}

/**
 * @param {number[]} from
 * @param {number[]} to
 * @param {number} share
 */
export function lerp(from, to, share) {
  return from.map((part, index) => part + (to[index] - part) * share);
}

/**
 * @param {number[]} from
 * @param {number[]} to
 * @param {number} share
 */
function slerp(from, to, share) {
  const dot = from.reduce((sum, part, index) => sum + part * to[index], 0);
  const arc = Math.acos(Math.min(Math.abs(dot), 1));
  // The weights need no divisor, since the sum is normalised.
  const [early, late] = arc < 1e-4 ? [1 - share, share] : [Math.sin((1 - share) * arc), Math.sin(share * arc)];
  const parts = from.map((part, index) => part * early + to[index] * (dot < 0 ? -late : late));
  const length = Math.hypot(...parts);
  return parts.map((part) => part / length);
}
