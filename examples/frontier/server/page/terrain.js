// The land: meadows, woods, trails and streams. It is only scenery, and a function of the place alone, so every player
// sees the same and the server knows nothing of it. It is made a square tile at a time.

import { DEEP, surface } from "./sprites.js";

export const TILE_M = 16;
/** The sea starts just beyond where a player can walk. */
const COAST_M = 515;
/** The land is worked out at this many points along a tile, and blended between them. */
const POINTS = 33;
const FLOWERS = ["#fff6e0", "#ffd84d", "#f59ac0", "#b9b2ff"];

/**
 * @typedef {{x: number, z: number, sort: string, variant: number}} Plant
 * @typedef {{image: HTMLCanvasElement, plants: Plant[]}} Tile
 */

/** @type {(x: number, z: number, seed: number) => number} From 0 to 1, and unrelated for any two whole places. */
export function chance(x, z, seed) {
  let bits = Math.imul(x, 0x27d4eb2d) ^ Math.imul(z, 0x165667b1) ^ Math.imul(seed + 1, 0x9e3779b1);
  bits = Math.imul(bits ^ (bits >>> 15), 0x85ebca6b);
  bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
  return ((bits ^ (bits >>> 16)) >>> 0) / 2 ** 32;
}

/** @type {(from: number, to: number, share: number) => number} */
const mix = (from, to, share) => from + (to - from) * share;
/** @type {(from: number, to: number, value: number) => number} 0 up to `from`, and 1 from `to`. */
const ramp = (from, to, value) => Math.min(1, Math.max(0, (value - from) / (to - from)));
/** @param {number} share */
const ease = (share) => share * share * (3 - 2 * share);

/** @type {(x: number, z: number, sizeM: number, seed: number) => number} Rolls between about -1 and 1. */
function noise(x, z, sizeM, seed) {
  let sum = 0;
  for (let octave = 0, u = x / sizeM, v = z / sizeM; octave < 3; octave++) {
    // Each octave is turned against the last, which hides the grid.
    [u, v] = [(u * 0.8 + v * 0.6) * (octave ? 2.1 : 1) + 7.3, (v * 0.8 - u * 0.6) * (octave ? 2.1 : 1) + 2.9];
    const i = Math.floor(u);
    const j = Math.floor(v);
    const near = mix(chance(i, j, seed), chance(i + 1, j, seed), ease(u - i));
    const far = mix(chance(i, j + 1, seed), chance(i + 1, j + 1, seed), ease(u - i));
    sum += (mix(near, far, ease(v - j)) * 2 - 1) * 0.4 ** octave;
  }
  return sum;
}

/** @type {(x: number, z: number, sizeM: number, seed: number) => number} Roughly the metres to a winding line. */
function fromLine(x, z, sizeM, seed) {
  const here = noise(x, z, sizeM, seed);
  const slope = Math.hypot(noise(x + 1, z, sizeM, seed) - here, noise(x, z + 1, sizeM, seed) - here);
  return Math.abs(here) / (slope + 0.4 / sizeM);
}

/** @type {(x: number, z: number) => number} Metres into the water, and negative on land. */
function water(x, z) {
  const stream = 2 + 1.3 * noise(x, z, 30, 1) - fromLine(x, z, 110, 2);
  return Math.max(stream, Math.max(Math.abs(x), Math.abs(z)) - COAST_M) + 0.3 * noise(x, z, 4, 3);
}

/** @type {(x: number, z: number) => number} Metres into a trail. */
const trail = (x, z) => 0.85 + 0.3 * noise(x, z, 2.5, 4) - fromLine(x, z, 75, 5);
/** @type {(x: number, z: number) => number} Above 0 in a wood. */
const wood = (x, z) => noise(x, z, 30, 6) - 0.1;

/** @type {(column: number, row: number, scale: number) => Tile} `scale` is in pixels for each metre. */
export function makeTile(column, row, scale) {
  const left = column * TILE_M;
  const top = row * TILE_M;
  const pen = surface(TILE_M * scale, TILE_M * scale * DEEP);
  pen.putImageData(ground(left, top, pen.canvas), 0, 0);
  pen.setTransform(scale, 0, 0, scale * DEEP, -left * scale, -top * scale * DEEP);
  // A tuft that is rooted just outside the tile can reach into it.
  for (let z = top - 1; z <= top + TILE_M; z++) {
    for (let x = left - 1; x <= left + TILE_M; x++) detail(pen, x, z);
  }
  return { image: pen.canvas, plants: plants(left, top) };
}

/** @type {(left: number, top: number, size: {width: number, height: number}) => ImageData} */
function ground(left, top, { width, height }) {
  const points = Array.from({ length: POINTS * POINTS }, (_, at) => {
    const x = left + (at % POINTS) / 2;
    const z = top + Math.floor(at / POINTS) / 2;
    const sunward = noise(x + 1, z - 0.6, 22, 7) - noise(x, z, 22, 7);
    return [water(x, z), trail(x, z), ramp(-0.7, 0.5, wood(x, z)), noise(x, z, 6, 8), 1 + sunward * 0.9];
  });
  const pixels = new ImageData(width, height);
  const here = new Float64Array(5);
  const paint = new Float64Array(3);
  /** @type {(red: number, green: number, blue: number, share: number) => void} */
  const coat = (red, green, blue, share) => {
    paint[0] = mix(paint[0], red, share);
    paint[1] = mix(paint[1], green, share);
    paint[2] = mix(paint[2], blue, share);
  };
  for (let y = 0, at = 0; y < height; y++) {
    const v = (y / height) * (POINTS - 1);
    const line = points
      .slice((v | 0) * POINTS, ((v | 0) + 1) * POINTS)
      .map((near, i) => near.map((value, field) => mix(value, points[((v | 0) + 1) * POINTS + i][field], v % 1)));
    for (let x = 0; x < width; x++, at += 4) {
      const u = (x / width) * (POINTS - 1);
      const i = u | 0;
      for (let field = 0; field < 5; field++) here[field] = mix(line[i][field], line[i + 1][field], u - i);
      const wet = here[0];
      coat(150, 178, 84, 1);
      coat(66, 128, 78, here[2]);
      coat(186, 196, 98, 0.2 * ramp(0.25, 0.28, here[3]));
      coat(48, 112, 74, 0.14 * ramp(-0.35, -0.38, here[3]));
      if (here[1] > -0.3) {
        coat(92, 112, 60, 0.25 * ramp(-0.3, 0, here[1]));
        coat(205, 174, 118, ramp(0, 0.07, here[1]));
        coat(222, 195, 140, ramp(0.45, 0.52, here[1]));
      }
      if (wet > -0.8) {
        coat(226, 208, 156, ramp(-0.8, -0.72, wet));
        coat(176, 168, 128, ramp(-0.35, 0, wet));
        coat(232, 250, 244, ramp(0, 0.05, wet));
        coat(104, 200, 196, ramp(0.12, 0.2, wet));
        coat(62, 166, 188, ramp(0.6, 1, wet));
        coat(40, 124, 168, ramp(1.2, 3.5, wet));
      }
      const shade = here[4] + (chance(x, y, 9) - 0.5) * 0.03;
      for (let channel = 0; channel < 3; channel++) pixels.data[at + channel] = paint[channel] * shade;
      pixels.data[at + 3] = 255;
    }
  }
  return pixels;
}

/** @type {(pen: CanvasRenderingContext2D, i: number, j: number) => void} At most one for each square metre. */
function detail(pen, i, j) {
  const x = i + chance(i, j, 10);
  const z = j + chance(i, j, 11);
  const roll = chance(i, j, 12);
  if (roll > 0.45) return;
  const wet = water(x, z);
  if (wet > 0.7) {
    pen.fillStyle = "#ffffff48";
    pen.fillRect(x - roll, z, roll * 2, 0.09);
  } else if (wet > -0.9 || trail(x, z) > -0.1) {
    pen.fillStyle = "#6b5a4040";
    pen.fillRect(x, z, 0.18, 0.15);
  } else if (noise(x, z, 9, 13) > 0.45) {
    pen.fillStyle = FLOWERS[Math.floor(chance(i >> 3, j >> 3, 14) * FLOWERS.length)];
    for (const turn of [0, 2, 4]) {
      pen.beginPath();
      pen.ellipse(x + Math.cos(turn + i) * roll, z + Math.sin(turn + j) * roll, 0.09, 0.11, 0, 0, 7);
      pen.fill();
    }
  } else if (roll < 0.3) {
    pen.fillStyle = roll < 0.2 ? "#2c6a4458" : "#e2ec9a60";
    pen.beginPath();
    for (const lean of [-0.22, 0, 0.22]) {
      pen.moveTo(x + lean / 2 - 0.06, z);
      pen.lineTo(x + lean * 1.2, z - 0.55 + Math.abs(lean) / 2);
      pen.lineTo(x + lean / 2 + 0.06, z);
    }
    pen.fill();
  }
}

/** @type {(left: number, top: number) => Plant[]} */
function plants(left, top) {
  const found = [];
  for (let j = top; j < top + TILE_M; j += 4) {
    for (let i = left; i < left + TILE_M; i += 4) {
      const x = i + chance(i, j, 15) * 3.2;
      const z = j + chance(i, j, 16) * 3.2;
      const roll = chance(i, j, 17);
      if (water(x, z) > -1.4 || trail(x, z) > -1.2) continue;
      const treeNoise = noise(x, z, 45, 18) + chance(i, j, 19) * 0.7 - 0.35;
      const tree = treeNoise < 0 ? "pine" : treeNoise < 0.35 ? "oak" : treeNoise < 0.65 ? "birch" : "maple";
      const sort =
        roll < 0.025 + 0.75 * ramp(0, 0.35, wood(x, z)) ? tree : roll > 0.96 ? "rock" : roll > 0.89 && "bush";
      if (sort) found.push({ x, z, sort, variant: Math.floor(chance(i, j, 20) * 4) });
    }
  }
  return found;
}
