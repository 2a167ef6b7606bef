// Shows what players never notice: which zone runs the avatar, where the other zones begin, and how the link is doing.
// It suits any game. It draws its own panel, and gives cells and borders for the game to draw in its world.
//
// The page links overlay.css, and makes its client with `zones: true`.

/**
 * @typedef {{x: number, z: number, sizeM: number, zone: number}} Cell Its least corner in metres, its side, and its
 *   zone or 0.
 * @typedef {{x: number, z: number, dx: number, dz: number, zones: number[]}} Border One side of a cell, from (x, z) to
 *   (x + dx, z + dz). `zones` are those on its lesser side and on its greater.
 * @typedef {{zone: number, bearing: number, distanceM: number}} Direction `bearing` turns from x towards z.
 */

const REFRESH_MS = 100;
const MAP_PIXELS = 392;
const STAT_LABELS = {
  zone: "Your zone",
  nearest: "Next zone",
  view: "Entities in view",
  transport: "Transport",
  "round-trip": "Input round trip",
  bandwidth: "Bandwidth",
  corrections: "Corrections",
};

/** @type {(zone: number, alpha?: number, lightness?: number) => string} A zone's colour, as in the console. */
export function zoneColour(zone, alpha = 1, lightness = 62) {
  return `hsl(${(zone * 137.508) % 360} 85% ${lightness}% / ${alpha})`;
}

/** A panel that adds itself to the page. Its fields are for the game to read, and follow each `update`. */
export class Overlay {
  /** @type {Cell[]} Those around the avatar. */
  cells = [];
  /** @type {Border[]} The sides of those cells where two zones meet. */
  borders = [];
  /** @type {Direction | null} To the nearest zone other than the avatar's. */
  nearest = null;
  /** @type {{from: number, to: number, atMs: number} | null} The avatar's last, timed by `performance.now()`. */
  handoff = null;

  #client;
  /** @type {import("./index.js").Zones | null} */
  #zones = null;
  /** The last zone that ran the avatar, or 0. */
  #lastOwner = 0;
  #refreshed = 0;
  #root = add(document.body, "aside", "wm-overlay");
  #switch = add(this.#root, "button", "wm-panel wm-switch", "Server overlay");
  #panel = add(this.#root, "div", "wm-panel wm-figures");
  #banner = add(this.#root, "div", "wm-panel wm-handoff");
  #map = Object.assign(add(this.#panel, "canvas"), { width: MAP_PIXELS, height: MAP_PIXELS });
  /** @type {Record<string, HTMLElement>} */
  #values = {};

  /** @param {import("./index.js").Client} client */
  constructor(client) {
    this.#client = client;
    const list = add(this.#panel, "dl");
    for (const [figure, label] of Object.entries(STAT_LABELS)) {
      add(list, "dt", "", label);
      this.#values[figure] = add(list, "dd", "", "–");
      this.#values[figure].dataset.figure = figure;
    }
    this.#banner.role = "status";
    this.#switch.addEventListener("click", () => {
      this.isOn = !this.isOn;
      this.#switch.blur();
    });
    this.isOn = true;
  }

  /** Whether the panel is open. The player can switch it too. */
  get isOn() {
    return this.#switch.ariaPressed === "true";
  }

  set isOn(isOn) {
    this.#switch.ariaPressed = String(isOn);
    this.#panel.hidden = this.#banner.hidden = !isOn;
  }

  /**
   * Call it in each frame, after the client's `update`.
   * @param {number} [heading] Which way the avatar faces, from x towards z.
   */
  update(heading = 0) {
    const { avatar, zones } = this.#client;
    if (zones && zones !== this.#zones) this.#updateZones(zones);
    if (avatar) this.nearest = this.#findNearest(avatar.position);
    if (!this.isOn || performance.now() - this.#refreshed < REFRESH_MS) return;
    this.#refreshed = performance.now();
    this.#showStats();
    if (avatar) this.#drawMap(avatar.position, heading);
  }

  /** @param {import("./index.js").Zones} zones */
  #updateZones(zones) {
    const { side, cells, owner } = zones;
    const size = this.#client.settings.cell_size_m;
    this.cells = cells.map((zone, at) => ({
      x: (zones.x + (at % side)) * size,
      z: (zones.z + Math.floor(at / side)) * size,
      sizeM: size,
      zone,
    }));
    this.borders = this.cells
      .flatMap(({ x, z, zone }, at) => [
        { x, z, dx: 0, dz: size, zones: [at % side ? cells[at - 1] : 0, zone] },
        { x, z, dx: size, dz: 0, zones: [cells[at - side] ?? 0, zone] },
      ])
      .filter(({ zones: [lesser, greater] }) => lesser && greater && lesser !== greater);

    if (this.#lastOwner && owner && owner !== this.#lastOwner) this.#announce(this.#lastOwner, owner);
    // A new avatar starts in any zone, and goes at once to that of its cell, which is the middle one. That is no news.
    if (owner && (this.#lastOwner || owner === cells[(side * side) >> 1])) this.#lastOwner = owner;
    this.#zones = zones;
    this.#root.style.setProperty("--wm-zone", zoneColour(owner));
  }

  /** @type {(from: number, to: number) => void} */
  #announce(from, to) {
    this.handoff = { from, to, atMs: performance.now() };
    this.#banner.replaceChildren();
    add(this.#banner, "small", "", "You changed servers");
    add(this.#banner, "b", "", `Zone ${from}`).style.color = zoneColour(from);
    this.#banner.append(" → ");
    add(this.#banner, "b", "", `Zone ${to}`).style.color = zoneColour(to);
    this.#banner.animate({ opacity: [0, 1, 1, 0], offset: [0, 0.04, 0.85, 1] }, 3500);
  }

  /** @param {readonly number[]} position */
  #findNearest([x, , z]) {
    const size = this.#client.settings.cell_size_m;
    /** @type {Direction | null} */
    let nearest = null;
    for (const cell of this.cells) {
      if (!cell.zone || cell.zone === this.#zones?.owner) continue;
      const [dx, dz] = [cell.x - x, cell.z - z].map((gap) => Math.max(gap, 0) + Math.min(gap + size, 0));
      const distanceM = Math.hypot(dx, dz);
      if (!nearest || distanceM < nearest.distanceM)
        nearest = { zone: cell.zone, bearing: Math.atan2(dz, dx), distanceM };
    }
    return nearest;
  }

  #showStats() {
    const { stats } = this.#client;
    const { nearest } = this;
    const texts = {
      zone: this.#zones?.owner || "–",
      nearest: nearest ? `${nearest.zone}, in ${Math.round(nearest.distanceM)} m` : "none near",
      view: `${this.#client.entities().length}`,
      transport: stats.transport ? { webtransport: "WebTransport", websocket: "WebSocket" }[stats.transport] : "–",
      "round-trip": stats.roundTripMs === null ? "–" : `${Math.round(stats.roundTripMs)} ms`,
      bandwidth: `${Math.round((stats.bytesInPerS * 8) / 1000)} kbit/s`,
      corrections: stats.corrections,
    };
    for (const [figure, text] of Object.entries(texts)) {
      if (this.#values[figure].textContent !== String(text)) this.#values[figure].textContent = String(text);
    }
  }

  /** @type {(position: readonly number[], heading: number) => void} From above, with x to the right. */
  #drawMap([x, , z], heading) {
    const context = /** @type {CanvasRenderingContext2D} */ (this.#map.getContext("2d"));
    const { cell_size_m: size, interest_radius_m: radiusM } = this.#client.settings;
    const scale = MAP_PIXELS / 2 / (radiusM * 1.45 || size * 4);
    context.reset();
    context.translate(MAP_PIXELS / 2, MAP_PIXELS / 2);
    for (const cell of this.cells) {
      context.fillStyle = cell.zone ? zoneColour(cell.zone, 0.3, 55) : "#ffffff10";
      context.fillRect((cell.x - x) * scale + 1, (cell.z - z) * scale + 1, size * scale - 2, size * scale - 2);
    }
    for (const border of this.borders) {
      for (const [side, zone] of border.zones.entries()) {
        const left = (border.x - x) * scale;
        const top = (border.z - z) * scale;
        context.fillStyle = zoneColour(zone);
        if (border.dx) context.fillRect(left, top + (side - 1) * 3, size * scale, 3);
        else context.fillRect(left + (side - 1) * 3, top, 3, size * scale);
      }
    }
    const ownKind = this.#client.avatar?.kind;
    for (const { kind, position } of this.#client.entities()) {
      const dot = kind === ownKind ? 8 : 4;
      context.fillStyle = kind === ownKind ? "#fff" : "#ffffff90";
      context.fillRect((position[0] - x) * scale - dot / 2, (position[2] - z) * scale - dot / 2, dot, dot);
    }

    Object.assign(context, { strokeStyle: "#ffffffb0", fillStyle: "#fff", lineWidth: 2, textAlign: "center" });
    if (radiusM) {
      context.font = `20px ${getComputedStyle(this.#root).fontFamily}`;
      context.fillText(`Interest radius ${radiusM} m`, 0, radiusM * scale + 36);
      context.setLineDash([7, 7]);
      context.arc(0, 0, radiusM * scale, 0, 2 * Math.PI);
      context.stroke();
    }
    context.rotate(heading);
    context.fill(new Path2D("M16 0-11 11-5 0-11-11z"));
  }
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Element} parent
 * @param {Tag} tag
 */
function add(parent, tag, className = "", text = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { className, textContent: text }));
}
