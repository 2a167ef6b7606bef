// The codecs of numbers and rotations. Each rounds exactly as the server does, so the order of operations matters.

/**
 * @typedef {object} Codec How one value lies in lanes, from the lane `at` on.
 * @property {number[]} widths The bits of each of its lanes.
 * @property {(lanes: number[], at: number) => any} read Makes some value of any lanes.
 * @property {(lanes: number[], at: number) => boolean} allows Whether the lanes hold a value that the field allows.
 * @property {(value: any, lanes: number[], at: number) => void} write Checks and quantises, into zeroed lanes.
 */

const TAU = 2 * Math.PI;
/** How far from 1 a quaternion's squared length may drift. */
const QUAT_TOLERANCE = 0.02;
/** The edge of the world along each axis, in steps. */
const EDGE = 1e9;
/** Every space's number fits in this many bits. */
export const SPACE_BITS = 42;
const BITS = new DataView(new ArrayBuffer(8));

/**
 * The bits of a lane that goes up to `top`.
 * @param {number} top
 */
export function widthOf(top) {
  return Math.max(1, 32 - Math.clz32(top));
}

/**
 * @param {string} path
 * @param {string} expected
 */
export function mistyped(path, expected) {
  return new TypeError(`${path} must be ${expected}`);
}

/**
 * Halves go away from zero, which `Math.round` does only for positive numbers.
 * @param {number} value
 */
function round(value) {
  return Math.trunc(value + (value < 0 ? -0.5 : 0.5));
}

/**
 * @param {string} path
 * @param {unknown} value
 * @param {number} width
 */
function finite(path, value, width) {
  if (typeof value !== "number") throw mistyped(path, "a number");
  const held = width === 32 ? Math.fround(value) : value;
  if (!Number.isFinite(held)) throw new RangeError(`${path} is ${held}`);
  return held;
}

/**
 * @param {string} path
 * @param {unknown} value
 * @param {number} count
 * @param {number} width
 */
function finiteParts(path, value, count, width) {
  if (!Array.isArray(value) || value.length !== count) throw mistyped(path, `an array of ${count} numbers`);
  return Array.from(value, (part) => finite(path, part, width));
}

/**
 * @param {string} path
 * @param {unknown} value
 * @param {number | bigint} min
 * @param {number | bigint} max
 */
function whole(path, value, min, max) {
  if (typeof value !== "bigint" && !(typeof value === "number" && Number.isSafeInteger(value))) {
    throw mistyped(path, "a whole number, which is a bigint if it is beyond 2^53");
  }
  if (value < min || value > max) throw new RangeError(`${path} is ${value}, outside ${min} to ${max}`);
  return value;
}

/**
 * @param {string} path
 * @param {number} min
 * @param {number} max
 * @param {boolean} isBig Whether its values are bigints.
 * @returns {Codec}
 */
export function integer(path, min, max, isBig) {
  return {
    widths: [widthOf(max - min)],
    read: isBig ? (lanes, at) => BigInt(min + lanes[at]) : (lanes, at) => min + lanes[at],
    allows: (lanes, at) => lanes[at] <= max - min,
    write(value, lanes, at) {
      lanes[at] = Number(whole(path, value, min, max)) - min;
    },
  };
}

/**
 * Any 64 bits.
 * @param {string} path
 * @param {boolean} signed
 * @returns {Codec}
 */
export function wide(path, signed) {
  const min = signed ? -(2n ** 63n) : 0n;
  return {
    widths: [32, 32],
    read(lanes, at) {
      const bits = BigInt(lanes[at]) | (BigInt(lanes[at + 1]) << 32n);
      return signed ? BigInt.asIntN(64, bits) : bits;
    },
    allows: () => true,
    write(value, lanes, at) {
      const bits = BigInt.asUintN(64, BigInt(whole(path, value, min, min + 2n ** 64n - 1n)));
      lanes[at] = Number(bits & 0xffffffffn);
      lanes[at + 1] = Number(bits >> 32n);
    },
  };
}

/**
 * A space's number.
 * @param {string} path
 * @returns {Codec}
 */
export function space(path) {
  return {
    widths: [32, SPACE_BITS - 32],
    read: (lanes, at) => lanes[at] + lanes[at + 1] * 2 ** 32,
    allows: () => true,
    write(value, lanes, at) {
      const number = Number(whole(path, value, 0, 2 ** SPACE_BITS - 1));
      lanes[at] = number % 2 ** 32;
      lanes[at + 1] = Math.floor(number / 2 ** 32);
    },
  };
}

/**
 * A float with all its bits.
 * @param {string} path
 * @param {number} width
 * @returns {Codec}
 */
export function float(path, width) {
  /** @type {Codec["read"]} */
  const read = (lanes, at) => {
    BITS.setUint32(0, lanes[at], true);
    if (width === 32) return BITS.getFloat32(0, true);
    BITS.setUint32(4, lanes[at + 1], true);
    return BITS.getFloat64(0, true);
  };
  return {
    widths: width === 32 ? [32] : [32, 32],
    read,
    allows: (lanes, at) => Number.isFinite(read(lanes, at)),
    write(value, lanes, at) {
      if (width === 32) {
        BITS.setFloat32(0, finite(path, value, 32), true);
      } else {
        BITS.setFloat64(0, finite(path, value, 64), true);
        lanes[at + 1] = BITS.getUint32(4, true);
      }
      lanes[at] = BITS.getUint32(0, true);
    },
  };
}

/**
 * A float in steps above its lowest value.
 * @param {string} path
 * @param {number} width
 * @param {{ min: number, max: number, step: number }} range
 * @returns {Codec}
 */
export function scaled(path, width, { min, max, step }) {
  const stepsPerUnit = 1 / step;
  const lowest = round(min * stepsPerUnit);
  const top = round(max * stepsPerUnit) - lowest;
  return {
    widths: [widthOf(top)],
    read(lanes, at) {
      const value = (lowest + lanes[at]) / stepsPerUnit;
      return width === 32 ? Math.fround(value) : value;
    },
    allows: (lanes, at) => lanes[at] <= top,
    write(value, lanes, at) {
      const steps = round(finite(path, value, width) * stepsPerUnit) - lowest;
      if (steps < 0 || steps > top) throw new RangeError(`${path} is ${value}, outside ${min} to ${max}`);
      lanes[at] = steps >>> 0;
    },
  };
}

/**
 * It takes no lanes of its own, since an entity's first three are its position. So writing only checks.
 * @param {string} path
 * @param {number} stepsPerM
 * @returns {Codec}
 */
export function position(path, stepsPerM) {
  return {
    widths: [],
    read: (lanes) => [lanes[0] / stepsPerM, lanes[1] / stepsPerM, lanes[2] / stepsPerM],
    allows: () => true,
    write(value) {
      if (finiteParts(path, value, 3, 64).some((metres) => Math.abs(metres) > EDGE / stepsPerM)) {
        throw new RangeError(`${path} is (${value}), not within the world's edge at ${EDGE / stepsPerM} m`);
      }
    },
  };
}

/**
 * @param {string} path
 * @param {number} bits
 * @returns {Codec}
 */
export function angle(path, bits) {
  const turn = 2 ** bits;
  return {
    widths: [bits],
    read: (lanes, at) => Math.fround((lanes[at] * TAU) / turn),
    allows: () => true,
    write(value, lanes, at) {
      lanes[at] = round(finite(path, value, 32) * (turn / TAU)) & (turn - 1);
    },
  };
}

/** @param {number[]} parts */
function lengthSquared(parts) {
  return parts.reduce((sum, part) => sum + part * part, 0);
}

/**
 * Which part is largest, then the other three. q and −q are the same rotation, so the largest is made positive and
 * can be left out.
 * @param {string} path
 * @param {number} bits
 * @returns {Codec}
 */
export function quat(path, bits) {
  const half = 2 ** (bits - 1) - 1;
  /** @type {(lanes: number[], at: number) => number[]} */
  const restore = (lanes, at) => {
    const parts = [1, 2, 3].map((lane) => ((lanes[at + lane] - half) / half) * Math.SQRT1_2);
    const rest = parts.reduce((rest, part) => rest - part * part, 1);
    parts.splice(lanes[at], 0, Math.sqrt(Math.max(rest, 0)));
    return parts;
  };
  return {
    widths: [2, bits, bits, bits],
    read: (lanes, at) => restore(lanes, at).map(Math.fround),
    allows: (lanes, at) => Math.abs(lengthSquared(restore(lanes, at)) - 1) <= QUAT_TOLERANCE,
    write(value, lanes, at) {
      const parts = finiteParts(path, value, 4, 32);
      const length = Math.sqrt(lengthSquared(parts));
      if (Math.abs(lengthSquared(parts) - 1) > QUAT_TOLERANCE) {
        throw new RangeError(`${path} has length ${length}, and must be normalised`);
      }
      const sizes = parts.map(Math.abs);
      lanes[at] = sizes.lastIndexOf(Math.max(...sizes));
      const [largest] = parts.splice(lanes[at], 1);
      const scale = Math.sign(largest) / length / Math.SQRT1_2;
      parts.forEach((part, index) => {
        lanes[at + 1 + index] = round(Math.min(Math.max(part * scale, -1), 1) * half + half);
      });
    },
  };
}
