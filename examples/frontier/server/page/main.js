// Frontier in a browser: joins the world, predicts the player's steps, and draws each frame. Start reading here.

import { startChat } from "./chat.js";
import { Controls } from "./controls.js";
import { element, Hud } from "./hud.js";
import { drive, step } from "./movement.js";
import { View } from "./view.js";
import { Keys } from "./worldmesh/keys.js";
import { enter, play } from "./worldmesh/lobby.js";
import { Overlay } from "./worldmesh/overlay.js";

const view = new View(/** @type {HTMLCanvasElement} */ (element("world")));
view.draw({ position: [0, 0, 0], space: 0 }, [], null);
const client = await enter();
// For a look from the browser's console.
Object.assign(globalThis, { client });

client.predict("Player", "Motion", "Controls", step);
client.predict("Cart", "Motion", "Reins", drive);

const overlay = new Overlay(client);
const keys = new Keys(client);
const controls = new Controls(client, keys, view.camera);
keys.onPress("KeyO", () => (overlay.isOn = !overlay.isOn));
keys.onPress("KeyB", () => element("items").classList.toggle("open"));
const hud = new Hud(client);
startChat(client, view.effects);

client.onEvent("Tracer", ({ shooter, aim, length_m }) => {
  const entity = client.entity(shooter);
  if (entity) view.effects.shot(entity.position, aim, length_m);
});
client.onEvent("Bell", (bell) => {
  const cart = client.entity(bell[0]);
  if (cart) view.effects.float(cart, "Ding!", "#ffe58a");
});
client.onChange("Health", (entity, old, now) => {
  const change = now[0] - old[0];
  // Whoever falls gets up at once with full health, and a well gives only a little at a time.
  if (change > 15 || (change > 0 && entity.kind === "Npc")) view.effects.float(entity, "Down!", "#fff");
  else view.effects.float(entity, change > 0 ? `+${change}` : `${change}`, change > 0 ? "#8ff0a0" : "#ff8a80");
});
client.onChange("Purse", (entity, old, now) => {
  const change = now?.gold - old?.gold;
  if (change) view.effects.float(entity, `${change > 0 ? "+" : ""}${change} gold`, "#ffcb3d");
});

play(client, (avatar) => {
  overlay.update(avatar.get("Motion")?.yaw);
  view.draw(avatar, client.entities(), overlay.isOn ? overlay : null);
  hud.update(avatar, controls.offer()?.text);
});
