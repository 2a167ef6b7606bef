// Draws a frame: the sky, then all that is in space from far to near, then the sights.

import { borderWalls, drawFloor, drawPointer, levelWalls } from "./borders.js";
import { Camera, NEAR_M } from "./camera.js";
import { Blasts, drawDust, glow, label } from "./effects.js";
import { drawMesh, rock, ship } from "./meshes.js";
import { Sky } from "./sky.js";
import { AHEAD, add, distance, rotate, turn, unit } from "./vectors.js";

/**
 * @typedef {import("./worldmesh/index.js").Entity} Entity
 * @typedef {import("./vectors.js").Vector} Vector
 */

const OWN_SHIP = ship([255, 150, 40]);
const OTHER_SHIP = ship([255, 60, 90]);
/** Each shape at three levels of detail. */
const ROCKS = Array.from({ length: 12 }, (_, seed) => [1, 2, 3].map((splits) => rock(seed, splits)));
/** Things fade in over this much of the interest radius, so that none is seen to arrive. */
const FADE = 0.15;
/** About as far as a bullet goes. */
const SIGHTS_M = 140;

export class View {
  blasts = new Blasts();
  #camera = new Camera();
  #sky = new Sky();
  #pen;
  #drawnAt = 0;
  /** How far the player's ship leans into its turn, which is only for show. */
  #lean = 0;
  /** @type {WeakMap<Entity, Vector>} */
  #muzzles = new WeakMap();

  /** @param {HTMLCanvasElement} canvas */
  constructor(canvas) {
    this.#pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d", { alpha: false }));
    this.#camera.fit(canvas);
    this.#sky.draw(this.#pen, this.#camera);
  }

  /**
   * @param {import("./worldmesh/index.js").Client} client
   * @param {Entity} avatar
   * @param {{turn: number[], thrust: boolean}} stick
   * @param {import("./worldmesh/overlay.js").Overlay | null} overlay
   */
  draw(client, avatar, stick, overlay) {
    const pen = this.#pen;
    const camera = this.#camera;
    const { position, rotation, velocity, dead } = avatar.get("Flight") ?? {};
    const elapsedS = Math.min(0.2, (performance.now() - this.#drawnAt) / 1000);
    this.#drawnAt = performance.now();
    this.#lean += (-stick.turn[1] * 1.2 - this.#lean) * Math.min(1, elapsedS * 5);
    camera.fit(pen.canvas);
    camera.chase(position, rotation, dead ? 60 : 16 + 2 * Math.hypot(...velocity), elapsedS);

    this.#sky.draw(pen, camera);
    if (overlay) drawFloor(pen, camera, overlay, position);
    const drawings = levelWalls(camera, Number(client.settings.game.level_size_m), position);
    if (overlay) drawings.push(...borderWalls(camera, overlay, position));
    const radiusM = client.settings.interest_radius_m || Number.POSITIVE_INFINITY;
    for (const entity of client.entities()) {
      const seen = camera.see(entity.position);
      const alpha = Math.min(1, (1 - distance(entity.position, position) / radiusM) / FADE);
      if (alpha <= 0 || !camera.shows(seen, 14)) continue;
      const draw = () => {
        pen.globalAlpha = alpha;
        if (entity.kind === "Asteroid") this.#drawRock(entity, seen);
        if (entity.kind === "Bullet") this.#drawBullet(entity, seen, entity.get("Shot")?.shooter === avatar.id);
        if (entity.kind === "Ship" && !entity.get("Wrecked"))
          this.#drawShip(entity, seen, entity !== avatar || stick.thrust);
        pen.globalAlpha = 1;
      };
      drawings.push({ depth: seen[2], draw });
    }
    for (const { draw } of drawings.sort((a, b) => b.depth - a.depth)) draw(pen);
    this.blasts.draw(pen, camera);

    if (dead) return;
    drawDust(pen, camera, velocity);
    this.#drawSights(camera.see(add(position, rotate(rotation, AHEAD), SIGHTS_M)));
    if (overlay) drawPointer(pen, camera, overlay, position);
  }

  /** @type {(entity: Entity, seen: Vector) => void} */
  #drawRock(entity, seen) {
    const radiusM = entity.get("Rock")?.[0];
    const camera = this.#camera;
    const pixels = (radiusM / Math.hypot(...seen)) * (camera.focal / camera.density);
    const mesh = ROCKS[Number(entity.id.slice(-4)) % ROCKS.length][pixels > 120 ? 2 : pixels > 26 ? 1 : 0];
    drawMesh(this.#pen, camera, mesh, seen, entity.get("Drift")?.rotation, radiusM);
  }

  /** @type {(entity: Entity, seen: Vector, isOwn: boolean) => void} */
  #drawBullet(entity, seen, isOwn) {
    const pen = this.#pen;
    const camera = this.#camera;
    const muzzle = this.#muzzles.get(entity) ?? entity.position;
    this.#muzzles.set(entity, muzzle);
    if (seen[2] < 10) return;
    const rgb = isOwn ? "255 190 70" : "255 70 110";
    const metre = camera.focal / seen[2];
    const tail = add(
      entity.position,
      unit(add(muzzle, entity.position, -1)),
      Math.min(12, distance(muzzle, entity.position)),
    );
    pen.beginPath();
    camera.trace(pen, [seen, camera.see(tail)]);
    Object.assign(pen, { strokeStyle: `rgb(${rgb} / 0.8)`, lineWidth: Math.max(1.5, 0.14 * metre), lineJoin: "round" });
    pen.stroke();
    glow(pen, rgb, ...camera.project(seen), 4 + 1.2 * metre);
  }

  /** @type {(entity: Entity, seen: Vector, isBurning: boolean) => void} */
  #drawShip(entity, seen, isBurning) {
    const pen = this.#pen;
    const camera = this.#camera;
    const isOwn = entity.isControlled;
    const rotation = turn(entity.get("Flight")?.rotation, [isOwn ? this.#lean : 0, 0, 0]);
    drawMesh(pen, camera, isOwn ? OWN_SHIP : OTHER_SHIP, seen, rotation, 1);
    for (let puff = 0; puff < (isBurning ? 12 : 2); puff++) {
      const back = Math.floor(puff / 2);
      const at = add(seen, camera.face(rotate(rotation, [-1.8 - back * 0.45, 0.08, puff % 2 ? 0.42 : -0.42])));
      const radiusM = (isBurning ? 0.8 + Math.random() * 0.15 : 0.6) * 0.8 ** back;
      if (at[2] > NEAR_M) glow(pen, "70 160 255", ...camera.project(at), (radiusM / at[2]) * camera.focal);
    }
    if (isOwn || seen[2] < 8) return;
    const [x, y] = camera.project(seen);
    const radius = 10 * camera.density + (3 / seen[2]) * camera.focal;
    pen.strokeStyle = "#ff7a94";
    pen.lineWidth = 1.2 * camera.density;
    for (const side of [0, Math.PI]) {
      pen.beginPath();
      pen.arc(x, y, radius, side - 0.7, side + 0.7);
      pen.stroke();
    }
    label(pen, camera, entity.get("Record")?.name, [x, y - radius], "#ffc2ce");
  }

  /** @param {Vector} seen */
  #drawSights(seen) {
    const pen = this.#pen;
    const camera = this.#camera;
    if (seen[2] < NEAR_M) return;
    pen.setTransform(camera.density, 0, 0, camera.density, ...camera.project(seen));
    pen.strokeStyle = "#ffffffd0";
    pen.lineWidth = 1.5;
    pen.stroke(new Path2D("M-15 0h9M6 0h9M0-15v9M0 6v9"));
    pen.resetTransform();
  }
}
