// The panels: the player's ship, and the scores. Names come from players, so they are only set as text.

import { MAX_SPEED_M } from "./flight.js";

/** @type {Map<string, string>} What each element shows, so that it is touched only when that changes. */
const shown = new Map();

/** @param {string} id */
export function element(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @type {(client: import("./worldmesh/index.js").Client, avatar: import("./worldmesh/index.js").Entity) => void} */
export function updateHud(client, avatar) {
  const { name, points } = avatar.get("Record") ?? {};
  const wrecked = avatar.get("Wrecked");
  const { tick_rate } = client.settings;
  const speedM = wrecked ? 0 : Math.hypot(...(avatar.get("Flight")?.velocity ?? []));
  const waitS = wrecked && Math.max(1, Math.ceil((Number(wrecked.respawns) - client.moment) / tick_rate));
  show("name", name);
  show("points", `${points} ${points === 1 ? "point" : "points"}`);
  show("wrecked", wrecked ? `Wrecked. A new ship in ${waitS}…` : "");
  // One hit wrecks a ship, so its hull is whole or gone.
  show("hull", wrecked ? 0 : 100, (bar, value) => bar.setAttribute("value", value));
  show("speed", Math.round((speedM / MAX_SPEED_M) * 100), (bar, value) => bar.setAttribute("value", value));

  /** @type {{ship: string, record: {name: string, points: number}}[]} */
  const best =
    client
      .entities()
      .find(({ kind }) => kind === "Scoreboard")
      ?.get("Scores")?.best ?? [];
  show("scores", JSON.stringify(best), (list) => {
    const lines = best.map(({ ship, record }) => {
      const line = Object.assign(document.createElement("li"), { className: ship === avatar.id ? "own" : "" });
      for (const textContent of [record.name, record.points])
        line.append(Object.assign(document.createElement("span"), { textContent }));
      return line;
    });
    list.replaceChildren(...lines);
  });
}

/**
 * @param {string} id
 * @param {string | number} value
 * @param {(element: HTMLElement, text: string) => void} apply
 */
function show(id, value, apply = (element, text) => element.replaceChildren(text)) {
  const text = String(value);
  if (shown.get(id) !== text) apply(element(id), text);
  shown.set(id, text);
}
