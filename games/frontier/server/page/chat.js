// Local chat, and what the world tells the player. Lines come from players, so they are only ever added as text.

import { element } from "./hud.js";

const MOST_LINES = 50;
const MOST_BYTES = 120;

/** @type {(client: import("/worldmesh/index.js").Client, effects: import("./effects.js").Effects) => void} */
export function startChat(client, effects) {
  const say = /** @type {HTMLInputElement} */ (element("say"));
  addEventListener("keydown", (event) => {
    if (event.key === "Escape") say.blur();
    if (event.key !== "Enter" || event.isComposing || event.repeat || client.status === "closed") return;
    if (!(event.target instanceof HTMLInputElement)) {
      event.preventDefault();
      say.focus();
    }
    if (event.target !== say) return;
    // The field holds so many bytes, and a letter can take several.
    const { read } = new TextEncoder().encodeInto(say.value, new Uint8Array(MOST_BYTES));
    const text = say.value.slice(0, read).trim();
    if (text && !client.call("Say", [text])) return;
    say.value = "";
    say.blur();
  });

  client.onEvent("Said", ({ speaker, text }) => {
    const entity = client.entity(speaker);
    const name = Object.assign(document.createElement("b"), { textContent: entity?.get("Name")?.[0] ?? "Someone" });
    addLine("", name, ` ${text}`);
    if (entity) effects.speech(entity, text);
  });
  client.onEvent("Notice", (notice) => addLine("notice", notice[0]));
  client.onEvent("Bought", ({ item }) => {
    addLine("notice", `You bought the ${client.avatar?.constant("Catalogue")?.[0][item - 1].name ?? "item"}.`);
  });
  client.onEvent("Declined", () => addLine("notice", "No deal. You need the gold, a free slot and a willing seller."));
}

/** @type {(className: string, ...parts: (Node | string)[]) => void} */
function addLine(className, ...parts) {
  const chat = element("chat");
  chat.appendChild(Object.assign(document.createElement("li"), { className })).append(...parts);
  if (chat.children.length > MOST_LINES) chat.firstElementChild?.remove();
}
