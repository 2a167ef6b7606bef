// A dungeon's scenery: flagstones, and the dark beyond the player's torch.

import { chance } from "./terrain.js";

const STONE_M = 3;
const TORCH_M = 34;

/** @type {(pen: CanvasRenderingContext2D, camera: import("./camera.js").Camera) => void} */
export function drawFloor(pen, camera) {
  const [left, top] = camera.ground(0, 0);
  const [right, bottom] = camera.ground(camera.width, camera.height);
  pen.fillStyle = "#1c1a22";
  pen.fillRect(0, 0, camera.width, camera.height);
  for (let row = Math.floor(top / STONE_M); row * STONE_M < bottom; row++) {
    for (let column = Math.floor(left / STONE_M) - 1; column * STONE_M < right; column++) {
      const x = (column + (row & 1) / 2) * STONE_M;
      const z = row * STONE_M;
      const from = camera.project(x, z);
      const to = camera.project(x + STONE_M * 0.95, z + STONE_M * 0.95);
      pen.fillStyle = `hsl(265 8% ${27 + 9 * chance(column, row, 7)}%)`;
      pen.fillRect(...from, to[0] - from[0], to[1] - from[1]);
    }
  }
}

/** @type {(pen: CanvasRenderingContext2D, camera: import("./camera.js").Camera, centre: readonly number[]) => void} */
export function drawDarkness(pen, camera, [x, , z]) {
  const at = camera.project(x, z);
  const light = pen.createRadialGradient(...at, 0, ...at, TORCH_M * camera.scale);
  light.addColorStop(0, "#ffb35c30");
  light.addColorStop(1, "#07060cc8");
  pen.fillStyle = light;
  pen.fillRect(0, 0, camera.width, camera.height);
}
