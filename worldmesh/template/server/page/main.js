// The world from above. Each colour of ground is a server.

import { Keys } from "./worldmesh/keys.js";
import { enter, play } from "./worldmesh/lobby.js";
import { Overlay, zoneColour } from "./worldmesh/overlay.js";

const PIXELS_PER_M = 16;
/** @type {Record<string, { colour: string, radius: number }>} */
const LOOKS = {
  Player: { colour: "#6cb6ff", radius: 0.6 },
  Tree: { colour: "#3fa34d", radius: 1 },
};
const look = (kind = "") => LOOKS[kind] ?? { colour: "grey", radius: 0.5 };

const pen = /** @type {CanvasRenderingContext2D} */ (document.querySelector("canvas")?.getContext("2d"));
const client = await enter();
const keys = new Keys(client);
const overlay = new Overlay(client);
// To look at in the browser's console.
Object.assign(globalThis, { client });

client.onInput(() => {
  const x = keys.held("KeyD") - keys.held("KeyA");
  const z = keys.held("KeyS") - keys.held("KeyW");
  client.sendInput("Walk", { x, z });
});

play(client, (avatar) => {
  overlay.update();
  Object.assign(pen.canvas, { width: innerWidth, height: innerHeight });
  pen.setTransform(PIXELS_PER_M, 0, 0, PIXELS_PER_M, innerWidth / 2, innerHeight / 2);
  pen.translate(-avatar.position[0], -avatar.position[2]);

  for (const { x, z, sizeM, zone } of overlay.cells) {
    pen.fillStyle = zoneColour(zone, zone ? 0.2 : 0);
    pen.fillRect(x, z, sizeM, sizeM);
  }
  for (const entity of client.entities().toSorted((a, b) => look(b.kind).radius - look(a.kind).radius)) {
    const { colour, radius } = look(entity.kind);
    pen.fillStyle = entity === avatar ? "white" : colour;
    pen.beginPath();
    pen.arc(entity.position[0], entity.position[2], radius, 0, 2 * Math.PI);
    pen.fill();
  }
});
