// The panels: the player's vitals, and what they wear and carry. Names come from players, so they are only set as text.

import { item } from "./models.js";
import { bake, surface } from "./sprites.js";

/** @typedef {import("./worldmesh/index.js").Client} Client */

const ICON_PIXELS = 68;
export const MOST_GOLD = 65535;

/** @param {string} id */
export function element(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

export class Hud {
  /** @type {Map<string, string>} What each element shows, so that it is touched only when that changes. */
  #shown = new Map();
  /** @type {number | undefined} What the guild had when it was last seen. */
  #banked;
  #client;

  /** @param {Client} client */
  constructor(client) {
    this.#client = client;
    const asking = /** @type {HTMLInputElement} */ (element("asking"));
    asking.addEventListener("change", () => {
      const gold = Math.min(Math.max(Math.round(asking.valueAsNumber) || 0, 0), MOST_GOLD);
      asking.value = gold ? String(gold) : "";
      client.call("Ask", [gold]);
    });
    asking.addEventListener("keydown", ({ key }) => (key === "Enter" || key === "Escape") && asking.blur());
  }

  /** @type {(avatar: import("./worldmesh/index.js").Entity, offer?: string) => void} */
  update(avatar, offer) {
    const { gold, asking } = avatar.get("Purse") ?? {};
    this.#show("name", avatar.get("Name")?.[0], (name, text) => name.replaceChildren(text));
    this.#show("gold", gold, (purse) => purse.replaceChildren(gold.toLocaleString("en")));
    this.#show("asking", asking, (input) => Object.assign(input, { value: asking || "" }));
    this.#show("health", avatar.get("Health")?.[0], (bar, value) => bar.setAttribute("value", value));
    this.#show("mana", avatar.get("Mana")?.[0], (bar, value) => bar.setAttribute("value", value));
    const { name, guild } = avatar.get("Membership") ?? {};
    // A guild is in view only while it is awake.
    this.#banked = guild ? (this.#client.entity(guild)?.get("Bank")?.gold ?? this.#banked) : undefined;
    const banked = this.#banked === undefined ? "" : ` · ${this.#banked.toLocaleString("en")} in the bank`;
    this.#show("guild", guild ? name + banked : "", (line, text) => line.replaceChildren(text));
    this.#show("offer", offer ?? "", (line, text) => {
      line.hidden = !text;
      line.replaceChildren(Object.assign(document.createElement("kbd"), { textContent: "E" }), ` ${text}`);
    });

    const catalogue = avatar.constant("Catalogue")?.[0];
    const slots = avatar.get("Slots")?.[0];
    const bag = avatar.get("Bag")?.[0];
    /** @type {(numbers: number[], rpc: string) => HTMLElement[]} */
    const buttons = (numbers, rpc) => numbers.map((number, place) => this.#button(catalogue[number - 1], rpc, place));
    this.#show("slots", slots, (row) => row.replaceChildren(...buttons(slots, "Stow")));
    this.#show("bag", bag, (row) => row.replaceChildren(...buttons(bag, "Wear")));
  }

  /** @type {(id: string, value: unknown, apply: (element: HTMLElement, text: string) => void) => void} */
  #show(id, value, apply) {
    const text = String(value);
    if (this.#shown.get(id) !== text) apply(element(id), text);
    this.#shown.set(id, text);
  }

  /** @type {(held: {name: string, power: number} | undefined, rpc: string, place: number) => HTMLElement} */
  #button(held, rpc, place) {
    const button = Object.assign(document.createElement("button"), { disabled: !held, title: "Empty" });
    if (!held) return button;
    const icon = surface(ICON_PIXELS, ICON_PIXELS);
    const sprite = bake(item(held.name), 0, ICON_PIXELS * 0.38);
    icon.drawImage(sprite.image, ICON_PIXELS / 2 - sprite.x, ICON_PIXELS * 0.8 - sprite.y);
    button.append(icon.canvas);
    button.title = `${held.name}: +${held.power} to shots while worn. Click to ${rpc.toLowerCase()}.`;
    button.addEventListener("click", () => this.#client.call(rpc, [place]));
    return button;
  }
}
