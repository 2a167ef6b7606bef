// Vectors as [x, y, z] and rotations as [x, y, z, w], which is how the client gives them.

/** @typedef {readonly number[]} Vector */

/** A ship's own axes. */
export const AHEAD = [1, 0, 0];
export const UP = [0, 1, 0];
export const RIGHT = [0, 0, 1];

/** @type {(a: Vector, b: Vector, times?: number) => number[]} `a`, plus `b` so many times. */
export const add = (a, b, times = 1) => [a[0] + b[0] * times, a[1] + b[1] * times, a[2] + b[2] * times];
/** @type {(a: Vector, times: number) => number[]} */
export const scale = (a, times) => a.map((part) => part * times);
/** @type {(a: Vector, b: Vector) => number} */
export const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
/** @type {(a: Vector, b: Vector) => number[]} */
export const cross = (a, b) => [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]];
/** @type {(a: Vector, b: Vector) => number} */
export const distance = (a, b) => Math.sqrt((a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2 + (a[2] - b[2]) ** 2);
/** @type {(a: Vector) => number[]} Of a vector or a rotation. */
export const unit = (a) => scale(a, 1 / (Math.hypot(...a) || 1));

/** @type {(rotation: Vector, a: Vector) => number[]} */
export function rotate(rotation, a) {
  const half = cross(rotation, a);
  return add(add(a, half, 2 * rotation[3]), cross(rotation, half), 2);
}

/** @type {(rotation: Vector, by: Vector) => number[]} Turns it about its own axis `by`, by that one's length. */
export function turn(rotation, by) {
  const angle = Math.hypot(...by);
  const axis = scale(unit(by), Math.sin(angle / 2));
  const w = Math.cos(angle / 2);
  const product = add(add(cross(rotation, axis), axis, rotation[3]), rotation, w);
  return unit([...product, rotation[3] * w - dot(rotation, axis)]);
}

/** @param {number} seed Gives numbers from 0 to 1, which are the same for every player. */
export function seeded(seed) {
  let state = seed;
  return () => {
    state = (state + 0x9e3779b9) | 0;
    const bits = Math.imul(state ^ (state >>> 16), 0x85ebca6b);
    return (Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35) >>> 0) / 2 ** 32;
  };
}

/** @param {() => number} random Any way, and each as likely. */
export function anyWay(random) {
  const y = random() * 2 - 1;
  const angle = random() * 2 * Math.PI;
  return [Math.cos(angle) * Math.sqrt(1 - y * y), y, Math.sin(angle) * Math.sqrt(1 - y * y)];
}
