// Finds an entity in the store, and shows it beside the map and on it.

import * as api from "./api.js";
import { button, definitionList, find, make } from "./dom.js";
import { clock, spaceName } from "./format.js";

/**
 * @param {unknown} value
 * @returns {string}
 */
function formatValue(value) {
  if (value === null) return "none";
  if (typeof value === "number") return `${Number.isInteger(value) ? value : +value.toFixed(3)}`;
  if (Array.isArray(value)) {
    const isNested = value.some((item) => typeof item === "object" && item !== null);
    return value.length === 0 ? "empty" : value.map(formatValue).join(isNested ? "\n" : ", ");
  }
  if (typeof value !== "object") return `${value}`;
  const fields = Object.entries(value).map(([name, field]) => `${name} ${formatValue(field)}`);
  return fields.join(", ");
}

/**
 * A component with one field goes by its own name.
 * @param {api.Entity["components"][number]} component
 */
function fieldsOf({ name, fields }) {
  const entries = Object.entries(fields);
  if (entries.length === 0) return [[name, "present"]];
  return entries.map(([field, value]) => [entries.length === 1 ? name : `${name}.${field}`, formatValue(value)]);
}

/** @param {api.Entity} entity */
function describe(entity) {
  const { id, account, key, kind, owner, cell, generation, parked, wakes, quarantine, unreadable, components } = entity;
  const state = quarantine !== null ? "quarantined" : parked ? "parked" : owner === null ? "unclaimed" : "running";
  const pairs = [
    ["Id", id],
    ["Account", account],
    ["Key", key],
    ["Kind", kind ?? "none yet"],
    ["State", state],
    ["Wakes", wakes === null ? null : `at tick ${wakes}`],
    ["Cause", quarantine],
    ["Owner", owner === null ? "none" : `zone ${owner}`],
    ["Cell", cell && `${cell.x},${cell.z}${cell.space === 0 ? "" : ` (${spaceName(cell.space)})`}`],
    ["Generation", `${generation}`],
    ["Game version", entity.game_version?.toString() ?? null],
    ["Unreadable", unreadable],
  ];
  return [
    make("p", {}, `Its last committed state, read from the store at ${clock(Date.now())}.`),
    definitionList(pairs.flatMap(([name, value]) => (value === null ? [] : [[`${name}`, value]]))),
    ...["durable", "loose"].flatMap((persistence) => {
      const fields = components.filter((component) => component.persistence === persistence).flatMap(fieldsOf);
      return fields.length === 0 ? [] : [make("h3", {}, `Its ${persistence} state`), definitionList(fields)];
    }),
  ];
}

export class Lookup {
  #input = find("lookup", HTMLInputElement);
  #card = find("entity", HTMLElement);
  /** Counts look-ups, so that a slow answer never replaces a later one. */
  #asked = 0;
  #map;

  /** @param {import("./map.js").WorldMap} map */
  constructor(map) {
    this.#map = map;
    find("lookup-form", HTMLFormElement).onsubmit = (event) => {
      event.preventDefault();
      this.find(this.#input.value);
    };
    addEventListener("keydown", ({ key }) => key === "Escape" && this.close());
  }

  close() {
    this.#asked++;
    this.#card.hidden = true;
    this.#map.reveal(null);
  }

  /** @param {string} query An id, an account's name, or a kind and a key. */
  async find(query) {
    this.#input.value = query;
    if (query === "") return this.close();
    const asked = ++this.#asked;
    const entity = await api.lookUp(query).catch((/** @type {Error} */ error) => error);
    if (asked !== this.#asked) return;
    if (entity === null || entity instanceof Error) {
      const missing = "The store has no entity with this id, account or key. Transient entities are never stored.";
      this.#show(query, [make("p", {}, entity ? `It cannot be looked up: ${entity.message}.` : missing)]);
      return this.#map.reveal(null);
    }
    const { account, key, kind, id, cell, position } = entity;
    const text = account ?? `${kind ?? "Entity"} ${key ?? id}`;
    this.#show(text, describe(entity));
    if (cell === null) return this.#map.reveal(null);
    const size = this.#map.cellSizeM;
    const [x, z] = position ? [position[0] / size, position[2] / size] : [cell.x + 0.5, cell.z + 0.5];
    this.#map.reveal({ space: cell.space, x, z, text });
  }

  /**
   * @param {string} title
   * @param {HTMLElement[]} body
   */
  #show(title, body) {
    const close = button("Close", () => this.close(), "link");
    this.#card.replaceChildren(make("h2", {}, title, close), ...body);
    this.#card.hidden = false;
  }
}
