// Light: glows, explosions, and the dust by which a pilot feels their speed.

import { NEAR_M } from "./camera.js";
import { add, anyWay, seeded } from "./vectors.js";

/**
 * @typedef {import("./vectors.js").Vector} Vector
 * @typedef {import("./camera.js").Camera} Camera
 */

const BLAST_MS = 1300;
const MOST_BLASTS = 30;
/** The dust repeats in cubes of this side. */
const DUST_M = 90;
const random = seeded(3);
const DUST = Array.from({ length: 160 }, () => [random(), random(), random()].map((share) => share * DUST_M));
const SPARKS = Array.from({ length: 44 }, () => add([0, 0, 0], anyWay(random), 1 + random() * 3));
/** @type {Map<string, HTMLCanvasElement>} */
const GLOWS = new Map();

export class Blasts {
  /** @type {{position: Vector, radiusM: number, born: number}[]} */
  #live = [];

  /** @type {(position: Vector, radiusM: number) => void} */
  add(position, radiusM) {
    if (this.#live.push({ position, radiusM, born: performance.now() }) > MOST_BLASTS) this.#live.shift();
  }

  /** @type {(pen: CanvasRenderingContext2D, camera: Camera) => void} */
  draw(pen, camera) {
    const now = performance.now();
    this.#live = this.#live.filter(({ born }) => now < born + BLAST_MS);
    for (const { position, radiusM, born } of this.#live) {
      const seen = camera.see(position);
      const age = (now - born) / BLAST_MS;
      if (seen[2] < NEAR_M || !camera.shows(seen, radiusM * 4)) continue;
      const spread = 1 - (1 - age) ** 3;
      const size = (radiusM / seen[2]) * camera.focal;
      pen.globalAlpha = 1 - age;
      glow(pen, "255 130 40", ...camera.project(seen), size * (2 + 2.5 * spread));
      pen.beginPath();
      for (const spark of SPARKS)
        camera.trace(
          pen,
          [0.8, 1].map((end) => add(seen, spark, radiusM * spread * end)),
        );
      pen.strokeStyle = "#ffd9a0";
      pen.lineWidth = 1.5 * camera.density;
      pen.stroke();
    }
    pen.globalAlpha = 1;
  }
}

/** @type {(pen: CanvasRenderingContext2D, camera: Camera, velocity: Vector) => void} */
export function drawDust(pen, camera, velocity) {
  const streak = camera.face(velocity);
  pen.beginPath();
  for (const mote of DUST) {
    const way = add(mote, camera.position, -1).map((metres) => metres - Math.round(metres / DUST_M) * DUST_M);
    const seen = camera.face(way);
    if (seen[2] > 4) camera.trace(pen, [seen, add(seen, streak, 1.6)]);
  }
  pen.strokeStyle = "#bcd4ff50";
  pen.lineWidth = 1;
  pen.stroke();
}

/** @type {(pen: CanvasRenderingContext2D, rgb: string, x: number, y: number, radius: number) => void} */
export function glow(pen, rgb, x, y, radius) {
  let image = GLOWS.get(rgb);
  if (!image) {
    const sprite = surface(128, 128);
    const fade = sprite.createRadialGradient(64, 64, 0, 64, 64, 64);
    fade.addColorStop(0.1, "#fff");
    for (const out of [0.22, 0.35, 0.55, 0.75, 1]) fade.addColorStop(out, `rgb(${rgb} / ${1.5 * (1 - out) ** 2.5})`);
    sprite.fillStyle = fade;
    sprite.fillRect(0, 0, 128, 128);
    image = sprite.canvas;
    GLOWS.set(rgb, image);
  }
  pen.globalCompositeOperation = "lighter";
  pen.drawImage(image, x - radius, y - radius, radius * 2, radius * 2);
  pen.globalCompositeOperation = "source-over";
}

/** @type {(pen: CanvasRenderingContext2D, camera: Camera, text: string, at: number[], colour: string) => void} */
export function label(pen, { density }, text, [x, y], colour) {
  Object.assign(pen, {
    font: `600 ${12 * density}px Inter, system-ui, sans-serif`,
    textAlign: "center",
    fillStyle: colour,
  });
  Object.assign(pen, { strokeStyle: "#060814b0", lineWidth: 3 * density, lineJoin: "round" });
  pen.strokeText(text, x, y);
  pen.fillText(text, x, y);
}

/** @type {(width: number, height: number) => CanvasRenderingContext2D} */
export function surface(width, height) {
  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  return /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
}
