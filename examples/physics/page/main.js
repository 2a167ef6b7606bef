// The yard from above. The zones run all the physics: this only sends keys and draws.

import { Keys } from "./worldmesh/keys.js";
import { enter, play } from "./worldmesh/lobby.js";
import { Overlay, zoneColour } from "./worldmesh/overlay.js";

const PIXELS_PER_M = 18;
const PILLAR_RADIUS_M = 1.5;
const WALL = "#4b5568";
/** @type {Record<string, string>} */
const COLOURS = { Ball: "#f2f4f8", Crate: "#d9a05b", Person: "#6cb6ff" };

const pen = /** @type {CanvasRenderingContext2D} */ (document.querySelector("canvas")?.getContext("2d"));
const client = await enter();
const overlay = new Overlay(client);
const keys = new Keys(client);

let heading = 0;
client.onInput(() => {
  const way = [
    keys.held("KeyD", "ArrowRight") - keys.held("KeyA", "ArrowLeft"),
    keys.held("KeyS", "ArrowDown") - keys.held("KeyW", "ArrowUp"),
  ];
  if (way.some(Boolean)) heading = Math.atan2(way[1], way[0]);
  client.sendInput("Controls", { way, kick: keys.held("Space") > 0 });
});

/** @type {(x: number, z: number, radius: number) => void} */
function disc(x, z, radius) {
  pen.beginPath();
  pen.arc(x, z, radius, 0, 2 * Math.PI);
  pen.fill();
}

play(client, (avatar) => {
  overlay.update(heading);
  const [ownX, , ownZ] = avatar.position;
  Object.assign(pen.canvas, { width: innerWidth, height: innerHeight });
  pen.setTransform(PIXELS_PER_M, 0, 0, PIXELS_PER_M, innerWidth / 2, innerHeight / 2);
  pen.translate(-ownX, -ownZ);

  // The same obstacles as in ground.rs.
  for (const { x, z, sizeM, zone } of overlay.cells) {
    const isSolid = [x, z].some((metres) => (Math.round(metres / sizeM) - 2) % 5 === 0);
    pen.fillStyle = isSolid ? WALL : zoneColour(zone, zone ? 0.2 : 0);
    pen.fillRect(x, z, sizeM, sizeM);
    pen.fillStyle = WALL;
    disc(x + sizeM / 2, z + sizeM / 2, PILLAR_RADIUS_M);
  }
  for (const entity of client.entities()) {
    const [x, , z] = entity.position;
    const form = entity.get("Shape")?.[0];
    pen.save();
    pen.translate(x, z);
    pen.rotate(entity.get("Body")?.facing);
    pen.fillStyle = entity === avatar ? "#7ee787" : COLOURS[form];
    if (form === "Crate") pen.fillRect(-0.5, -0.5, 1, 1);
    else disc(0, 0, 0.5);
    pen.restore();
  }
});
