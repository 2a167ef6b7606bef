// The tables of zones and gateways. Rows are changed in place, so a button never moves from under a click.

import { button, definitionList, find, make, setText } from "./dom.js";
import { bandwidth, colour, count, milliseconds, nameOf, percent } from "./format.js";

/**
 * @typedef {import("./api.js").Server} Server
 * @typedef {import("./api.js").ServerId} ServerId
 *
 * @typedef {object} Actions
 * @property {(id: ?ServerId) => void} select
 * @property {(zone: number) => void} drain
 * @property {(zone: number) => void} kill
 */

export class Servers {
  #details = find("selected", HTMLElement);
  /** @type {Map<string, { row: HTMLTableRowElement, state: HTMLElement, server: Server }>} */
  #rows = new Map();
  /** @type {?string} */
  #selected = null;
  #actions;

  /** @param {Actions} actions */
  constructor(actions) {
    this.#actions = actions;
  }

  /**
   * @param {Server[]} servers
   * @param {boolean} dev
   */
  show(servers, dev) {
    const names = new Set(servers.map((server) => nameOf(server.id)));
    for (const [name, { row }] of this.#rows) {
      if (names.has(name)) continue;
      row.remove();
      this.#rows.delete(name);
      if (name === this.#selected) this.#select(null);
    }
    for (const server of servers) {
      const { row, state } = this.#rows.get(nameOf(server.id)) ?? this.#add(server, dev);
      this.#rows.set(nameOf(server.id), { row, state, server });
      const isZone = "zone" in server.id;
      if (isZone) row.dataset.cells = `${server.cells}`;
      row.cells[3].style.setProperty("--share", Math.min(1, server.load).toFixed(2));
      setText(state, server.standing !== "open" ? server.standing : server.shedding ? "shedding" : "");
      const columns = [
        count(server.cells),
        count(isZone ? server.entities : server.clients),
        percent(server.load),
        milliseconds(server.tick_ms_p99),
        bandwidth(server.bytes_per_s),
      ];
      for (const [index, text] of columns.entries()) setText(row.cells[index + 1], text);
    }
    this.#showDetails();
  }

  clear() {
    this.show([], false);
  }

  /**
   * @param {Server} server
   * @param {boolean} dev
   */
  #add({ id, address }, dev) {
    const name = button(nameOf(id), () => this.#select(this.#selected === nameOf(id) ? null : id), "link");
    name.title = "Show only this server";
    const state = make("small");
    const last = make("td");
    const columns = ["", "", "load", "", ""].map((className) => make("td", { className }));
    const row = make("tr", {}, make("th", { scope: "row" }, name, state), ...columns, last);
    row.style.setProperty("--zone", colour(id));
    if ("zone" in id) {
      row.dataset.zone = `${id.zone}`;
      last.append(button("Drain", () => this.#actions.drain(id.zone)));
      if (dev) last.append(button("Kill", () => this.#actions.kill(id.zone), "danger"));
      const zones = find("zones", HTMLTableSectionElement);
      zones.insertBefore(row, [...zones.rows].find((other) => Number(other.dataset.zone) > id.zone) ?? null);
    } else {
      Object.assign(last, { className: "address", title: address, textContent: address });
      find("gateways", HTMLElement).append(row);
    }
    return { row, state };
  }

  /** @param {?ServerId} id */
  #select(id) {
    this.#selected = id && nameOf(id);
    for (const [name, { row }] of this.#rows) row.classList.toggle("selected", name === this.#selected);
    this.#actions.select(id);
    this.#showDetails();
  }

  #showDetails() {
    const server = this.#rows.get(this.#selected ?? "")?.server;
    this.#details.hidden = !server;
    if (!server) return;
    this.#details.replaceChildren(
      definitionList([
        [nameOf(server.id), server.address],
        ["zone" in server.id ? "mirrors" : "entities fed", count(server.mirrors)],
        ...server.queues.map(({ name, depth, bound }) => [name, `${count(depth)} of ${count(bound)}`]),
      ]),
    );
  }
}
