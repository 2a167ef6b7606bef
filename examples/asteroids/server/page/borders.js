// Where space is divided. A cell is a column of any height, so a border between zones is a wall, and the cells are
// shown on a floor that stays below the ship. The level's own walls are drawn in the same way.

import { label } from "./effects.js";
import { add, distance, scale, UP } from "./vectors.js";
import { zoneColour } from "./worldmesh/overlay.js";

/**
 * @typedef {import("./vectors.js").Vector} Vector
 * @typedef {import("./camera.js").Camera} Camera
 * @typedef {import("./worldmesh/overlay.js").Overlay} Overlay
 * @typedef {{depth: number, draw: (pen: CanvasRenderingContext2D) => void}} Drawing Made from far to near.
 */

/** Walls are made of hexagonal panes, about this wide, in rows this far apart. */
const PANE_M = 12.5;
const ROW_M = 10.8;
/** A pane's corners, in columns and rows. */
const HEXAGON = [0.5, 1.5, 2.5, 3.5, 4.5, 5.5].map((sixth) => [
  0.54 * Math.cos((sixth * Math.PI) / 3),
  0.625 * Math.sin((sixth * Math.PI) / 3),
]);
/** Walls fade out towards these distances from the ship. */
const BORDER_SHOWN_M = 130;
const EDGE_SHOWN_M = 70;
const FLOOR_BELOW_M = 60;
const FLOOR_SHOWN_M = 520;
const RIPPLE_MS = 900;

/** @type {(camera: Camera, overlay: Overlay, ship: Vector) => Drawing[]} Each has the colour of the zone beyond it. */
export function borderWalls(camera, { borders }, ship) {
  return borders.flatMap(({ x, z, dx, dz, zones }) => {
    const beyond = zones[Number(dx ? camera.position[2] < z : camera.position[0] < x)];
    const columns = Math.ceil((dx + dz) / PANE_M);
    if (distance([x + dx / 2, ship[1], z + dz / 2], ship) > BORDER_SHOWN_M + (dx + dz) / 2) return [];
    const corner = [x, evenRow(ship[1] - BORDER_SHOWN_M), z];
    const across = scale([dx, 0, dz], 1 / columns);
    return panes(camera, ship, { corner, across, up: UP, columns }, BORDER_SHOWN_M, zoneColour(beyond));
  });
}

/** @type {(camera: Camera, sizeM: number, ship: Vector) => Drawing[]} */
export function levelWalls(camera, sizeM, ship) {
  return [0, 1, 2].flatMap((axis) => {
    if (sizeM / 2 - Math.abs(ship[axis]) > EDGE_SHOWN_M) return [];
    const along = (axis + 1) % 3;
    const above = (axis + 2) % 3;
    const corner = [0, 0, 0];
    corner[axis] = (Math.sign(ship[axis]) * sizeM) / 2;
    corner[along] = Math.floor((ship[along] - EDGE_SHOWN_M) / PANE_M) * PANE_M;
    corner[above] = evenRow(ship[above] - EDGE_SHOWN_M);
    const across = [0, 0, 0].with(along, PANE_M);
    const up = [0, 0, 0].with(above, 1);
    return panes(
      camera,
      ship,
      { corner, across, up, columns: (EDGE_SHOWN_M * 2) / PANE_M + 1 },
      EDGE_SHOWN_M,
      "#ff5a4d",
    );
  });
}

/** @param {number} metres Every other row is shifted, so a wall must start on an even one to stand still. */
function evenRow(metres) {
  return Math.floor(metres / ROW_M / 2) * ROW_M * 2;
}

/**
 * @param {Camera} camera
 * @param {Vector} ship
 * @param {{corner: Vector, across: Vector, up: Vector, columns: number}} grid
 * @param {number} shownM
 * @param {string} colour
 */
function panes(camera, ship, { corner, across, up, columns }, shownM, colour) {
  /** @type {Drawing[]} */
  const drawings = [];
  const start = camera.see(corner);
  const right = camera.face(across);
  const rise = camera.face(scale(up, ROW_M));
  const pilot = camera.see(ship);
  for (let row = 0; row < (shownM * 2) / ROW_M + 2; row++) {
    for (let column = 0; column < columns; column++) {
      const seen = add(add(start, right, column + (row % 2 ? 0.25 : 0.75)), rise, row);
      const strength = 1 - distance(seen, pilot) / shownM;
      if (strength <= 0 || !camera.shows(seen, PANE_M)) continue;
      /** @param {CanvasRenderingContext2D} pen */
      const draw = (pen) => {
        const corners = HEXAGON.map(([u, v]) => add(add(seen, right, u), rise, v));
        pen.beginPath();
        camera.trace(pen, corners);
        pen.closePath();
        Object.assign(pen, { fillStyle: colour, strokeStyle: colour, lineWidth: 1, globalAlpha: strength });
        pen.stroke();
        // Only those that the ship is about to touch are filled, which leaves the view clear.
        pen.globalAlpha = Math.max(0, strength - 0.72);
        if (strength > 0.72) pen.fill();
        pen.globalAlpha = 1;
      };
      drawings.push({ depth: seen[2], draw });
    }
  }
  return drawings;
}

/** @type {(pen: CanvasRenderingContext2D, camera: Camera, overlay: Overlay, ship: Vector) => void} */
export function drawFloor(pen, camera, { cells }, ship) {
  for (const { x, z, sizeM, zone } of cells) {
    const middle = [x + sizeM / 2, ship[1] - FLOOR_BELOW_M, z + sizeM / 2];
    const strength = 1 - distance(middle, ship) / FLOOR_SHOWN_M;
    if (!zone || strength <= 0 || !camera.shows(camera.see(middle), sizeM)) continue;
    const corners = [0, 1, 2, 3].map((i) =>
      camera.see(add(middle, [i % 3 ? 1 : -1, 0, i < 2 ? 1 : -1], sizeM * 0.495)),
    );
    pen.beginPath();
    camera.trace(pen, corners);
    pen.closePath();
    Object.assign(pen, {
      fillStyle: zoneColour(zone, 0.1 * strength),
      strokeStyle: zoneColour(zone, 0.7 * strength),
      lineWidth: 1,
    });
    pen.fill();
    pen.stroke();
  }
}

/** @type {(pen: CanvasRenderingContext2D, camera: Camera, overlay: Overlay, ship: Vector) => void} */
export function drawPointer(pen, camera, { nearest, handoff }, ship) {
  const age = handoff ? (performance.now() - handoff.atMs) / RIPPLE_MS : 1;
  for (const ring of handoff && age < 1 ? [1, 0.7, 0.4] : []) {
    pen.beginPath();
    pen.arc(...camera.project(camera.see(ship)), camera.focal * (0.1 + ring * age), 0, 2 * Math.PI);
    pen.strokeStyle = zoneColour(handoff?.to ?? 0, 1 - age, 70);
    pen.lineWidth = 5 * camera.density;
    pen.stroke();
  }
  if (!nearest || nearest.distanceM < 10) return;

  // It marks the way itself if that is ahead, and otherwise points from a ring about the middle of the view.
  const [right, up, ahead] = camera.face([Math.cos(nearest.bearing), 0, Math.sin(nearest.bearing)]);
  const angle = Math.atan2(-up, right);
  const ring = Math.min(camera.width, camera.height) * 0.36;
  const out = ahead > 0 ? Math.min(ring, (Math.hypot(right, up) / ahead) * camera.focal) : ring;
  const x = camera.width / 2 + Math.cos(angle) * out;
  const y = camera.height / 2 + Math.sin(angle) * out;
  pen.setTransform(camera.density, 0, 0, camera.density, x, y);
  pen.rotate(out < ring ? 0 : angle);
  pen.fillStyle = zoneColour(nearest.zone);
  pen.fill(new Path2D(out < ring ? "M0-6 6 0 0 6-6 0z" : "M12 0-8 10-3 0-8-10z"));
  pen.resetTransform();
  const text = `Zone ${nearest.zone} · ${Math.round(nearest.distanceM)} m`;
  label(pen, camera, text, [x, y - 18 * camera.density], zoneColour(nearest.zone, 1, 80));
}
