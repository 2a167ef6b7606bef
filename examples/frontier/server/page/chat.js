// Chat and its commands, and what the world tells the player. Lines come from players, so they are only ever added as text.

import { element, MOST_GOLD } from "./hud.js";

const MOST_LINES = 50;
const MOST_BYTES = 120;
const MOST_NAME_BYTES = 24;
const HELP = "Try /guild NAME, /g WORDS for your guild, /deposit GOLD, /withdraw GOLD or /resign.";

/** @type {(text: string, bytes: number) => string} A field holds so many bytes, and a letter can take several. */
function fit(text, bytes) {
  return text.slice(0, new TextEncoder().encodeInto(text, new Uint8Array(bytes)).read).trim();
}

/** @type {(line: string) => [rpc: string, fields?: unknown[]] | undefined} */
function parse(line) {
  if (!line.startsWith("/")) return ["Say", [fit(line, MOST_BYTES)]];
  const [command] = line.split(" ");
  const rest = line.slice(command.length).trim();
  const isGold = /^\d+$/.test(rest) && Number(rest) <= MOST_GOLD;
  if (command === "/guild" && rest) return ["Enlist", [fit(rest, MOST_NAME_BYTES)]];
  if (command === "/g" && rest) return ["Confide", [fit(rest, MOST_BYTES)]];
  if (command === "/deposit" && isGold) return ["Deposit", [Number(rest)]];
  if (command === "/withdraw" && isGold) return ["Withdraw", [Number(rest)]];
  return command === "/resign" ? ["Resign"] : undefined;
}

/** @type {(client: import("./worldmesh/index.js").Client, effects: import("./effects.js").Effects) => void} */
export function startChat(client, effects) {
  const say = /** @type {HTMLInputElement} */ (element("say"));
  if (matchMedia("(pointer: coarse)").matches) say.placeholder = "Tap to talk";
  addEventListener("keydown", (event) => {
    if (event.key === "Escape") say.blur();
    if (event.key !== "Enter" || event.isComposing || event.repeat || client.status === "closed") return;
    if (!(event.target instanceof HTMLInputElement)) {
      event.preventDefault();
      say.focus();
    }
    if (event.target !== say) return;
    const line = say.value.trim();
    const rpc = line ? parse(line) : undefined;
    if (line && !rpc) addLine("notice", HELP);
    if (rpc && !client.call(...rpc)) return;
    say.value = "";
    say.blur();
  });

  client.onEvent("Said", ({ speaker, text }) => {
    const entity = client.entity(speaker);
    addLine("", bold(entity?.get("Name")?.[0] ?? "Someone"), ` ${text}`);
    if (entity) effects.speech(entity, text);
  });
  client.onEvent("Confided", ({ speaker, text }) => addLine("guild", bold(speaker), ` ${text}`));
  client.onEvent("Notice", (notice) => addLine("notice", notice[0]));
  client.onEvent("Bought", ({ item }) => {
    addLine("notice", `You bought the ${client.avatar?.constant("Catalogue")?.[0][item - 1].name ?? "item"}.`);
  });
  client.onEvent("Declined", () => addLine("notice", "No deal. You need the gold, a free slot and a willing seller."));
}

/** @param {string} textContent */
function bold(textContent) {
  return Object.assign(document.createElement("b"), { textContent });
}

/** @type {(className: string, ...parts: (Node | string)[]) => void} */
function addLine(className, ...parts) {
  const chat = element("chat");
  chat.appendChild(Object.assign(document.createElement("li"), { className })).append(...parts);
  if (chat.children.length > MOST_LINES) chat.firstElementChild?.remove();
}
