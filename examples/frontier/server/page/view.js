// Draws a frame: the ground, then all that stands on it from back to front, then names and effects.

import { drawBorders, drawPointer } from "./borders.js";
import { Camera } from "./camera.js";
import { drawDarkness, drawFloor } from "./dungeon.js";
import { Effects, label } from "./effects.js";
import * as models from "./models.js";
import { bake } from "./sprites.js";
import { makeTile, TILE_M } from "./terrain.js";

/**
 * @typedef {import("./worldmesh/index.js").Entity} Entity
 * @typedef {import("./sprites.js").Sprite} Sprite
 * @typedef {{x: number, z: number, y?: number, sprite: Sprite, alpha?: number}} Standing
 */

const DRAWN = ["Player", "Npc", "Structure", "Loot", "Cart"];
const FACINGS = 16;
/** Where the legs are in each frame of a walk, and how far each frame goes. */
const STRIDES = [0, 1, 0, -1];
const FRAME_M = 0.7;
/** Trees this near to a building are left out. */
const CLEARING_M = 7;
const MOST_SPRITES = 1500;
const MOST_TILES = 100;

export class View {
  camera = new Camera();
  effects = new Effects();
  #pen;
  /** @type {Map<string, Sprite>} */
  #sprites = new Map();
  /** @type {Map<string, import("./terrain.js").Tile>} */
  #tiles = new Map();
  /** @type {WeakMap<Entity, {x: number, z: number, walkedM: number, movedAt: number}>} */
  #gaits = new WeakMap();

  /** @param {HTMLCanvasElement} canvas */
  constructor(canvas) {
    this.#pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d", { alpha: false }));
  }

  /**
   * @param {{position: readonly number[], space: number}} viewer
   * @param {Entity[]} entities
   * @param {import("./worldmesh/overlay.js").Overlay | null} overlay
   */
  draw({ position: centre, space }, entities, overlay) {
    const pen = this.#pen;
    const camera = this.camera;
    const { scale } = camera;
    camera.aim(pen.canvas, centre);
    if (camera.scale !== scale) {
      this.#sprites = new Map();
      this.#tiles = new Map();
    }

    const shown = entities.filter(
      ({ kind, position }) => DRAWN.includes(kind) && camera.shows(position[0], position[2]),
    );
    const buildings = entities.filter(({ kind }) => kind === "Structure").map((it) => it.position);
    const plants = space ? [] : this.#drawGround(buildings);
    if (space) drawFloor(pen, camera);
    if (overlay) drawBorders(pen, camera, overlay, centre);
    /** @type {Standing[]} */
    const standing = [...plants, ...shown.map((entity) => this.#pose(entity))];
    const [ownX, ownY] = camera.project(centre[0], centre[2], 1.5);
    for (const { x, z, y, sprite, alpha } of standing.sort((a, b) => a.z + (a.y ?? 0) * 2 - b.z - (b.y ?? 0) * 2)) {
      const [across, down] = camera.project(x, z, y);
      const hidesAvatar = !y && z > centre[2] + 1 && Math.abs(across - ownX) < sprite.x && down - sprite.y < ownY;
      pen.globalAlpha = alpha ?? (hidesAvatar ? 0.55 : 1);
      pen.drawImage(sprite.image, across - sprite.x, down - sprite.y);
    }
    pen.globalAlpha = 1;
    if (space) drawDarkness(pen, camera, centre);

    if (overlay) drawPointer(pen, camera, overlay, centre);
    for (const entity of shown) this.#drawTag(entity);
    this.effects.draw(pen, camera);
  }

  /** @type {(buildings: number[][]) => Standing[]} Gives the plants on it. */
  #drawGround(buildings) {
    const { camera } = this;
    const [left, top] = camera.ground(0, 0);
    const [right, bottom] = camera.ground(camera.width, camera.height);
    const plants = [];
    let hasMadeTile = false;
    // Trees reach in from the tiles around the view. One of those is made in a frame, to spread the work.
    for (let row = Math.floor((top - 4) / TILE_M); row * TILE_M < bottom + 12; row++) {
      for (let column = Math.floor((left - 10) / TILE_M); column * TILE_M < right + 6; column++) {
        const key = `${column} ${row}`;
        const x = column * TILE_M;
        const z = row * TILE_M;
        const isInView = x < right && x + TILE_M > left && z < bottom && z + TILE_M > top;
        if (!this.#tiles.has(key) && hasMadeTile && !isInView) continue;
        hasMadeTile ||= !this.#tiles.has(key);
        const tile = cached(this.#tiles, MOST_TILES, key, () => makeTile(column, row, camera.scale));
        if (isInView) this.#pen.drawImage(tile.image, ...camera.project(x, z));
        plants.push(...tile.plants.filter((plant) => camera.shows(plant.x, plant.z)));
      }
    }
    return plants
      .filter(({ x, z }) => buildings.every((at) => (at[0] - x) ** 2 + (at[2] + 2 - z) ** 2 > CLEARING_M ** 2))
      .map(({ x, z, sort, variant }) => {
        const model = () => models.SCENERY[sort](0.75 + variant * 0.13);
        return { x, z, sprite: this.#sprite(`${sort} ${variant}`, variant, model) };
      });
  }

  /** @type {(entity: Entity) => Standing} */
  #pose(entity) {
    const [x, , z] = entity.position;
    const now = performance.now();
    if (entity.kind === "Loot") return { x, z, sprite: this.#sprite("loot", 0, models.loot) };
    if (entity.kind === "Structure") {
      const { building, yaw } = entity.get("Site") ?? {};
      const variant = pick(entity.id, 3);
      return { x, z, sprite: this.#sprite(`${building} ${variant}`, yaw, () => models.BUILDINGS[building](variant)) };
    }

    const gait = this.#gaits.get(entity) ?? { x, z, walkedM: 0, movedAt: 0 };
    const movedM = Math.hypot(x - gait.x, z - gait.z);
    this.#gaits.set(
      entity,
      Object.assign(gait, { x, z, walkedM: gait.walkedM + movedM, movedAt: movedM ? now : gait.movedAt }),
    );
    const isRiding = Boolean(entity.get("Attachment")?.parent);
    const stride = now - gait.movedAt < 100 && !isRiding ? STRIDES[Math.floor(gait.walkedM / FRAME_M) % 4] : 0;
    const { yaw } = entity.get("Motion") ?? {};
    if (entity.kind !== "Player") {
      const sort = entity.get("Mind")?.species ?? entity.kind;
      return { x, z, sprite: this.#sprite(`${sort} ${stride}`, yaw, () => models.MOVERS[sort](stride)) };
    }
    const cloak = models.CLOAKS[pick(entity.get("Name")?.[0], models.CLOAKS.length)];
    const action = entity.get("Actions")?.current.at(-1);
    const sprite = this.#sprite(`${cloak} ${stride} ${action}`, yaw, () => models.player(cloak, stride, action));
    return { x, z, y: isRiding ? 0.8 : 0, sprite, alpha: entity.get("Veiled") ? 0.4 : 1 };
  }

  /** @type {(name: string, yaw: number, model: () => import("./sprites.js").Face[]) => Sprite} */
  #sprite(name, yaw, model) {
    const facing = Math.round((yaw / (2 * Math.PI)) * FACINGS) & (FACINGS - 1);
    const make = () => bake(model(), (facing / FACINGS) * 2 * Math.PI, this.camera.scale);
    return cached(this.#sprites, MOST_SPRITES, `${name} ${facing}`, make);
  }

  /** @param {Entity} entity Draws its name if it has one, and its health if it is hurt. */
  #drawTag(entity) {
    const pen = this.#pen;
    const { density } = this.camera;
    const [x, , z] = entity.position;
    const [across, down] = this.camera.project(x, z, entity.get("Attachment")?.parent ? 4.5 : 3.7);
    const name = entity.get("Name")?.[0];
    const health = entity.get("Health")?.[0] ?? 100;
    if (name) label(pen, name, across, down - 7 * density, 12 * density, entity.isControlled ? "#ffe58a" : "#fff");
    if (health === 100) return;
    pen.fillStyle = "#0d1520c0";
    pen.fillRect(across - 16 * density, down - 3 * density, 32 * density, 5 * density);
    pen.fillStyle = "#f2635a";
    pen.fillRect(across - 15 * density, down - 2 * density, 0.3 * health * density, 3 * density);
  }
}

/** @type {<T>(cache: Map<string, T>, most: number, key: string, make: () => T) => T} Drops the least lately used. */
function cached(cache, most, key, make) {
  const value = cache.get(key) ?? make();
  cache.delete(key);
  cache.set(key, value);
  if (cache.size > most) cache.delete(cache.keys().next().value ?? key);
  return value;
}

/** @type {(text: string, count: number) => number} One of `count` choices, which is the same for every player. */
function pick(text, count) {
  let sum = 0;
  for (let i = 0; i < text.length; i++) sum = (sum * 31 + text.charCodeAt(i)) % 65521;
  return sum % count;
}
