// The yard from above. The zones run all the physics: this only sends keys and draws.

import { enter, play } from "/worldmesh/lobby.js";
import { Overlay, zoneColour } from "/worldmesh/overlay.js";

const PIXELS_PER_M = 18;
const PILLAR_RADIUS_M = 1.5;
const WALL = "#4b5568";
/** @type {Record<string, string>} */
const COLOURS = { Ball: "#f2f4f8", Crate: "#d9a05b", Person: "#6cb6ff" };

const pen = /** @type {CanvasRenderingContext2D} */ (document.querySelector("canvas")?.getContext("2d"));
const client = await enter(/** @type {HTMLDialogElement} */ (document.querySelector("dialog")));
const overlay = new Overlay(client);

const held = new Set();
addEventListener("keydown", ({ code }) => held.add(code));
addEventListener("keyup", ({ code }) => held.delete(code));
addEventListener("blur", () => held.clear());
/** @type {(...codes: string[]) => number} */
const key = (...codes) => Number(codes.some((code) => held.has(code)));
let heading = 0;
client.onInput(() => {
  const way = [key("KeyD", "ArrowRight") - key("KeyA", "ArrowLeft"), key("KeyS", "ArrowDown") - key("KeyW", "ArrowUp")];
  if (way.some(Boolean)) heading = Math.atan2(way[1], way[0]);
  client.sendInput("Controls", { way, kick: held.has("Space") });
});

/** @type {(x: number, z: number, radius: number) => void} */
function disc(x, z, radius) {
  pen.beginPath();
  pen.arc(x, z, radius, 0, 2 * Math.PI);
  pen.fill();
}

play(client, () => {
  client.update();
  if (!client.avatar) return;
  overlay.update(heading);
  const [[ownX, , ownZ], size] = [client.avatar.position, client.settings.cell_size_m];
  Object.assign(pen.canvas, { width: innerWidth, height: innerHeight });
  pen.setTransform(PIXELS_PER_M, 0, 0, PIXELS_PER_M, innerWidth / 2, innerHeight / 2);
  pen.translate(-ownX, -ownZ);

  // The same obstacles as in ground.rs.
  for (const { x, z, zone } of overlay.cells) {
    const isSolid = [x, z].some((metres) => (Math.round(metres / size) - 2) % 5 === 0);
    pen.fillStyle = isSolid ? WALL : zoneColour(zone, zone ? 0.2 : 0);
    pen.fillRect(x, z, size, size);
    pen.fillStyle = WALL;
    disc(x + size / 2, z + size / 2, PILLAR_RADIUS_M);
  }
  for (const entity of client.entities()) {
    const [[x, , z], form] = [entity.position, entity.get("Shape")?.[0]];
    pen.save();
    pen.translate(x, z);
    pen.rotate(entity.get("Body")?.facing);
    pen.fillStyle = entity === client.avatar ? "#7ee787" : COLOURS[form];
    if (form === "Crate") pen.fillRect(-0.5, -0.5, 1, 1);
    else disc(0, 0, 0.5);
    pen.restore();
  }
});
