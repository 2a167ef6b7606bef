// Asteroids in a browser: joins the world, predicts the player's ship, and draws each frame. Start reading here.

import { Controls } from "./controls.js";
import { fly } from "./flight.js";
import { element, updateHud } from "./hud.js";
import { AHEAD, distance, rotate } from "./vectors.js";
import { View } from "./view.js";
import { Keys } from "./worldmesh/keys.js";
import { enter, play } from "./worldmesh/lobby.js";
import { Overlay } from "./worldmesh/overlay.js";

const SHIP_BLAST_M = 5;

const view = new View(/** @type {HTMLCanvasElement} */ (element("space")));
const client = await enter();
// For a look from the browser's console.
Object.assign(globalThis, { client });

const overlay = new Overlay(client);
const keys = new Keys(client);
const controls = new Controls(keys, element("space"));
keys.onPress("KeyO", () => (overlay.isOn = !overlay.isOn));

client.predict("Ship", "Flight", "Stick", (flight, stick) =>
  fly(Number(client.settings.game.level_size_m), flight, stick),
);
client.onInput(
  () => client.avatar && client.sendInput("Stick", controls.read(client.avatar.latest("Flight")?.rotation)),
);

// No event tells of an explosion. A rock that is shot jumps elsewhere, and a wreck is hidden from all but its pilot.
client.onChange("Drift", (rock, old, now) => {
  if (old.jumps !== now.jumps) view.blasts.add(old.position, rock.get("Rock")?.[0]);
});
client.onChange("Wrecked", (ship, _, now) => now && view.blasts.add(ship.position, SHIP_BLAST_M));
for (const kind of ["Asteroid", "Ship"]) {
  client.onHide(kind, (entity) => {
    const { avatar, settings, status } = client;
    const nearM = settings.interest_radius_m * 0.9 || Number.POSITIVE_INFINITY;
    if (status !== "playing" || !avatar || distance(entity.position, avatar.position) > nearM) return;
    view.blasts.add(entity.position, entity.get("Rock")?.[0] ?? SHIP_BLAST_M);
  });
}
client.onEvent("Scored", () => element("point").animate({ opacity: [1, 1, 0], translate: ["0 0", "0 -30px"] }, 900));

play(client, (avatar) => {
  const [x, , z] = rotate(avatar.get("Flight")?.rotation, AHEAD);
  overlay.update(Math.atan2(z, x));
  view.draw(client, avatar, controls.stick, overlay.isOn ? overlay : null);
  updateHud(client, avatar);
});
