// What has happened to the cluster and why, newest first.

import { find, make } from "./dom.js";
import { clock, colour } from "./format.js";

/** As many as the orchestrator keeps. */
const MAX_ENTRIES = 1000;

export class Timeline {
  #list = find("timeline", HTMLElement);
  /** The number of the last entry. */
  newest = 0;

  constructor() {
    const moves = find("moves", HTMLInputElement);
    moves.onchange = () => this.#list.classList.toggle("without-moves", !moves.checked);
  }

  clear() {
    this.#list.replaceChildren();
    this.newest = 0;
  }

  /** @param {import("./api.js").Entry[]} entries Those that it has yet to see, oldest first. */
  add(entries) {
    for (const { number, unix_ms, topic, zone, text, reason } of entries) {
      const time = make("time", { title: new Date(unix_ms).toISOString() }, clock(unix_ms));
      const item = make("li", {}, time, make("strong", {}, text), " ", make("span", {}, `because ${reason}`));
      item.dataset.topic = topic;
      if (zone !== null) item.style.setProperty("--zone", colour({ zone }));
      this.#list.prepend(item);
      this.newest = number;
    }
    while (this.#list.childElementCount > MAX_ENTRIES) this.#list.lastElementChild?.remove();
  }
}
