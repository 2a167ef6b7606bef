// What is infinitely far: a nebula, stars, the sun and a planet. Each is painted once, and looked up in every frame.

import { glow, surface } from "./effects.js";
import { add, anyWay, cross, dot, seeded, UP, unit } from "./vectors.js";

export const SUN = unit([-0.1, 0.55, 0.8]);
const PLANET = unit([1, 0.17, -0.36]);
/** Square to the band that the nebula lies along. */
const POLE = unit([0.22, 1, -0.45]);
/** The nebula is kept as an octahedron, unfolded into a square of this side. */
const SIDE = 400;
/** It has no sharp edges, so it is drawn this small and stretched. */
const COLUMNS = 192;
const ROWS = 108;

const random = seeded(11);
/** A cube of random numbers. Its start is repeated after its end, so that it wraps with no seam. */
const LATTICE = Float32Array.from({ length: 32 ** 3 + 1057 }, random).copyWithin(32 ** 3, 0);

export class Sky {
  #nebula = paintNebula();
  #planet = paintPlanet();
  #small = surface(COLUMNS, ROWS);
  #pixels = new ImageData(COLUMNS, ROWS);
  #stars = ["#ffffff", "#a9c4ff", "#ffd9b0", "#8f9ccf90", "#ffffff70"].map((colour) => ({
    colour,
    stars: Array.from({ length: 900 }, () => {
      const way = anyWay(random);
      return { way: unit(add(way, POLE, -dot(way, POLE) * random())), size: 0.8 + 1.7 * random() ** 9 };
    }),
  }));

  /** @type {(pen: CanvasRenderingContext2D, camera: import("./camera.js").Camera) => void} */
  draw(pen, camera) {
    this.#lookUpNebula(camera);
    pen.drawImage(this.#small.canvas, 0, 0, camera.width, camera.height);
    for (const { colour, stars } of this.#stars) {
      pen.fillStyle = colour;
      for (const { way, size } of stars) {
        if (dot(way, camera.ahead) < 0.6) continue;
        pen.fillRect(...camera.project(camera.face(way)), size * camera.density, size * camera.density);
      }
    }
    if (dot(SUN, camera.ahead) > 0.4)
      glow(pen, "255 225 180", ...camera.project(camera.face(SUN)), camera.focal * 0.17);
    if (dot(PLANET, camera.ahead) > 0.4) {
      const across = unit(cross(PLANET, UP));
      const [[x, y], right, down] = [[0, 0, 0], across, cross(PLANET, across)].map((way) =>
        camera.project(camera.face(add(PLANET, way, 0.001))),
      );
      pen.setTransform(right[0] - x, right[1] - y, down[0] - x, down[1] - y, x, y);
      pen.drawImage(this.#planet, -300, -170, 600, 340);
      pen.resetTransform();
    }
  }

  /** @param {import("./camera.js").Camera} camera */
  #lookUpNebula({ ahead, up, right, width, height, focal }) {
    const nebula = this.#nebula;
    const { data } = this.#pixels;
    const step = width / focal / COLUMNS;
    for (let row = 0, out = 0; row < ROWS; row++) {
      let [x, y, z] = add(
        add(ahead, up, ((0.5 - (row + 0.5) / ROWS) * height) / focal),
        right,
        (-step * (COLUMNS + 1)) / 2,
      );
      for (let column = 0; column < COLUMNS; column++, out += 4) {
        x += right[0] * step;
        y += right[1] * step;
        z += right[2] * step;
        const sum = Math.abs(x) + Math.abs(y) + Math.abs(z);
        const u = (((y < 0 ? fold(x / sum, z / sum) : x / sum) + 1) / 2) * SIDE;
        const v = (((y < 0 ? fold(z / sum, x / sum) : z / sum) + 1) / 2) * SIDE;
        for (let channel = 0, at = ((v | 0) * (SIDE + 2) + (u | 0)) * 3; channel < 3; channel++, at++) {
          const below = at + (SIDE + 2) * 3;
          const near = mix(nebula[at], nebula[at + 3], u - (u | 0));
          data[out + channel] = mix(near, mix(nebula[below], nebula[below + 3], u - (u | 0)), v - (v | 0));
        }
        data[out + 3] = 255;
      }
    }
    this.#small.putImageData(this.#pixels, 0, 0);
  }
}

/** @type {(a: number, b: number) => number} Moves the octahedron's lower half out to the square's corners, and back. */
const fold = (a, b) => (1 - Math.abs(b)) * (a < 0 ? -1 : 1);
/** @type {(from: number, to: number, share: number) => number} */
const mix = (from, to, share) => from + (to - from) * share;
/** @type {(from: number, to: number, value: number) => number} Eases from 0 at `from` to 1 at `to`. */
function ramp(from, to, value) {
  const share = Math.min(1, Math.max(0, (value - from) / (to - from)));
  return share * share * (3 - 2 * share);
}

/** @type {(point: readonly number[], frequency: number, octaves?: number) => number} Billows between 0 and 1. */
function clouds(point, frequency, octaves = 5) {
  let sum = 0.5;
  for (let octave = 0, weight = 0.45, times = frequency; octave < octaves; octave++, weight *= 0.56, times *= 2.07) {
    sum += weight * (noise(point[0] * times + 300.3, point[1] * times + 300.7, point[2] * times + 300.1) - 0.5);
  }
  return sum;
}

/** @type {(x: number, y: number, z: number) => number} The lattice, eased between its points. */
function noise(x, y, z) {
  const at = ((x << 10) + (y << 5) + (z | 0)) & 32767;
  const u = ramp(0, 1, x - (x | 0));
  const v = ramp(0, 1, y - (y | 0));
  const w = ramp(0, 1, z - (z | 0));
  const near = mix(mix(LATTICE[at], LATTICE[at + 1], w), mix(LATTICE[at + 32], LATTICE[at + 33], w), v);
  const far = mix(mix(LATTICE[at + 1024], LATTICE[at + 1025], w), mix(LATTICE[at + 1056], LATTICE[at + 1057], w), v);
  return mix(near, far, u);
}

function paintNebula() {
  const texels = new Uint8ClampedArray((SIDE + 2) ** 2 * 3);
  for (let at = 0; at < (SIDE + 2) ** 2; at++) {
    const u = ((at % (SIDE + 2)) / SIDE) * 2 - 1;
    const v = (Math.floor(at / (SIDE + 2)) / SIDE) * 2 - 1;
    const y = 1 - Math.abs(u) - Math.abs(v);
    const way = unit(y < 0 ? [fold(u, v), y, fold(v, u)] : [u, y, v]);
    const swirl = clouds(way, 2.2, 3);
    const band = Math.exp(-((dot(way, POLE) * 2.6) ** 2));
    const billow = clouds(add(way, POLE, swirl * 0.7), 4);
    const gas = ramp(0.3, 0.8, billow) * (0.2 + 0.72 * band);
    const warmth = ramp(0.38, 0.6, swirl);
    const core = gas ** 3 * 0.7;
    const sunlight = Math.max(0, dot(way, SUN)) ** 14;
    texels[at * 3] = 6 + band * 10 + gas * mix(10, 135, warmth) + core * 120 + sunlight * 110;
    texels[at * 3 + 1] = 8 + band * 8 + gas * mix(90, 36, warmth) + core * 120 + sunlight * 70;
    texels[at * 3 + 2] = 20 + band * 26 + gas * mix(135, 110, warmth) + core * 60 + sunlight * 40;
  }
  return texels;
}

/** A ringed giant, one unit in radius, seen from along z. */
function paintPlanet() {
  const pen = surface(600, 340);
  const radius = 130;
  const pixels = new ImageData(600, 340);
  const axis = unit([0.33, -0.92, 0.26]);
  const light = unit([0.8, -0.5, 0.3]);
  for (let at = 0; at < 600 * 340; at++) {
    const x = ((at % 600) - 300) / radius;
    const y = (Math.floor(at / 600) - 170) / radius;
    const out = Math.hypot(x, y);
    const z = Math.sqrt(Math.max(0, 1 - x * x - y * y));
    let colour = [120, 170, 255];
    let alpha = out < 1.1 ? 0.45 * ramp(1.1, 0.98, out) ** 2 * ramp(-0.7, 0.8, dot([x, y, 0], light)) : 0;
    if (out < 1) {
      const stripe = clouds([dot([x, y, z], axis) + 0.1 * clouds([x, y, z], 4, 2), 0, 0], 7);
      const lit = ramp(-0.2, 0.85, dot([x, y, z], light));
      const haze = (1 - z) ** 3;
      const ground = [mix(170, 255, stripe), mix(50, 255, stripe), mix(10, 215, stripe)];
      colour = ground.map((part, i) => [12, 14, 34][i] + mix(part, colour[i], haze) * lit);
      alpha = mix(alpha, 1, ramp(1, 0.99, out));
    }
    const ring = [x, y, -(x * axis[0] + y * axis[1]) / axis[2]];
    const span = Math.hypot(...ring);
    if (span > 1.3 && span < 2.25 && (out > 0.995 || ring[2] > z)) {
      const dust = ramp(0.25, 0.7, clouds([span, 5, 5], 6)) * ramp(1.3, 1.45, span) * ramp(2.25, 2.1, span) * 0.8;
      const lit = dot(ring, light) < 0 ? mix(0.12, 1, ramp(0.95, 1.05, Math.hypot(...cross(ring, light)))) : 1;
      alpha = mix(alpha, 1, dust);
      colour = colour.map((part, i) => mix(part, [232, 204, 178][i] * lit, dust / (alpha || 1)));
    }
    pixels.data.set([...colour, alpha * 255], at * 4);
  }
  pen.putImageData(pixels, 0, 0);
  return pen.canvas;
}
