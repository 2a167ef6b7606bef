// The shapes of ships and rocks, and how one is lit and drawn.

import { SUN } from "./sky.js";
import { AHEAD, add, anyWay, cross, dot, RIGHT, rotate, scale, seeded, UP, unit } from "./vectors.js";

/**
 * @typedef {import("./vectors.js").Vector} Vector
 * @typedef {{points: Vector[], faces: {corners: number[], paint: string[]}[], isClosed: boolean}} Mesh The faces of a
 *   closed one go anticlockwise, so those that look away can be left out.
 */

const SHADES = 48;
const SKYLIGHT = unit([-0.5, 0.8, -0.3]);

/** @param {number[]} colour Its shades, from facing the nebula's cold light to facing the sun. */
function shades([red, green, blue]) {
  return Array.from({ length: SHADES + 1 }, (_, shade) => {
    const facing = (shade / SHADES) * 2 - 1;
    const sun = Math.max(0, facing + 0.15) ** 0.9;
    const fill = 0.17 + 0.4 * Math.max(0, -facing);
    return `rgb(${red * (sun + fill * 0.75)} ${green * (sun * 0.9 + fill * 0.9)} ${blue * (sun * 0.72 + fill * 1.4)})`;
  });
}

/** @param {number[]} colour That of its wing tips and fins. */
export function ship(colour) {
  const [hull, plate, glass, trim] = [[226, 232, 244], [140, 152, 178], [30, 120, 190], colour].map(shades);
  const half = {
    nose: [3.4, 0, 0],
    brow: [1.6, 0.34, 0],
    crown: [0.2, 0.8, 0],
    nape: [-0.6, 0.66, 0],
    spine: [-1.7, 0.46, 0],
    cheek: [0.3, 0.36, 0.42],
    shoulder: [1, 0, 0.66],
    back: [-1.7, 0.36, 0.56],
    hip: [-1.7, 0, 0.9],
    keel: [-1.7, -0.36, 0],
    elbow: [-0.6, -0.08, 2],
    flap: [-1.9, -0.08, 2],
    claw: [0.2, -0.26, 2.75],
    tip: [-2.3, -0.26, 2.85],
    root: [-0.8, 0.36, 0.52],
    peak: [-2, 1.35, 1.05],
    trail: [-2.45, 1.35, 1.05],
  };
  /** @type {[string[], string][]} */
  const panels = [
    [trim, "nose brow cheek"],
    [hull, "nose cheek shoulder"],
    [glass, "brow crown cheek"],
    [glass, "crown nape cheek"],
    [hull, "nape spine back cheek"],
    [plate, "cheek back hip shoulder"],
    [plate, "nose shoulder keel"],
    [plate, "shoulder hip keel"],
    [plate, "spine keel hip back"],
    [hull, "shoulder hip flap elbow"],
    [trim, "elbow flap tip claw"],
    [trim, "root back trail peak"],
  ];
  const names = Object.keys(half);
  const points = Object.values(half);
  const faces = [0, names.length].flatMap((side) =>
    panels.map(([paint, corners]) => ({
      paint,
      corners: corners.split(" ").map((name) => side + names.indexOf(name)),
    })),
  );
  return { points: [...points, ...points.map(([x, y, z]) => [x, y, -z])], faces, isClosed: false };
}

/** @type {(seed: number, splits: number) => Mesh} About 1 in radius. Each split makes four faces out of one. */
export function rock(seed, splits) {
  const points = [AHEAD, UP, RIGHT].flatMap((axis) => [axis, scale(axis, -1)]);
  let triangles = [0, 1].flatMap((x) =>
    [2, 3].flatMap((y) => [4, 5].map((z) => ((x + y + z) % 2 ? [x, z, y] : [x, y, z]))),
  );
  /** @type {Map<string, number>} */
  const middles = new Map();
  /** @type {(a: number, b: number) => number} */
  const middle = (a, b) => {
    const edge = a < b ? `${a} ${b}` : `${b} ${a}`;
    const index = middles.get(edge) ?? points.push(unit(add(points[a], points[b]))) - 1;
    middles.set(edge, index);
    return index;
  };
  for (let split = 0; split < splits; split++) {
    triangles = triangles.flatMap(([a, b, c]) => {
      const ab = middle(a, b);
      const bc = middle(b, c);
      const ca = middle(c, a);
      return [
        [a, ab, ca],
        [b, bc, ab],
        [c, ca, bc],
        [ab, bc, ca],
      ];
    });
  }

  // A ball is chipped flat here and there, and then cratered.
  const random = seeded(seed);
  const chips = Array.from({ length: 16 }, () => ({ way: anyWay(random), depth: 0.74 + random() * 0.26 }));
  const craters = Array.from({ length: 9 }, () => ({ way: anyWay(random), width: 0.03 + random() * 0.07 }));
  const shaped = points.map((point) => {
    const way = unit(add(point, anyWay(random), 0.05));
    const chipped = Math.min(1.15, ...chips.map((chip) => chip.depth / Math.max(0.01, dot(way, chip.way))));
    const dent = Math.max(0, ...craters.map((crater) => 1 - (1 - dot(way, crater.way)) / crater.width));
    return scale(way, 1.08 * chipped - 0.16 * Math.sqrt(dent));
  });
  const paint = shades(
    [
      [186, 160, 138],
      [158, 156, 164],
      [196, 142, 112],
    ][seed % 3],
  );
  return { points: shaped, faces: triangles.map((corners) => ({ corners, paint })), isClosed: true };
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {import("./camera.js").Camera} camera
 * @param {Mesh} mesh
 * @param {Vector} seen Its centre, as the camera sees it.
 * @param {Vector} rotation
 * @param {number} size
 */
export function drawMesh(pen, camera, mesh, seen, rotation, size) {
  const [ahead, up, right] = [AHEAD, UP, RIGHT].map((axis) => scale(camera.face(rotate(rotation, axis)), size));
  const points = mesh.points.map(([x, y, z]) => add(add(add(seen, ahead, x), up, y), right, z));
  const sun = camera.face(SUN);
  const shown = [];
  for (const face of mesh.faces) {
    const corners = face.corners.map((corner) => points[corner]);
    const normal = cross(add(corners[2], corners[0], -1), add(corners[1], corners[0], -1));
    const side = dot(normal, corners[0]) < 0 ? 1 : -1;
    if (side < 0 && mesh.isClosed) continue;
    const outwards = scale(normal, side / Math.sqrt(dot(normal, normal)));
    // What the sun misses is lit dimly from above the camera, or a rock against the sun would look flat.
    const sunlit = dot(outwards, sun);
    const facing = sunlit > 0 ? sunlit : Math.max(4 * sunlit, -((1 + dot(outwards, SKYLIGHT)) ** 2) / 4);
    const depth = corners.reduce((sum, corner) => sum + dot(corner, corner), 0) / corners.length;
    shown.push({ corners, depth, colour: face.paint[Math.round(((facing + 1) / 2) * SHADES)] });
  }
  pen.lineWidth = 1;
  for (const { corners, colour } of shown.sort((a, b) => b.depth - a.depth)) {
    pen.beginPath();
    camera.trace(pen, corners);
    pen.fillStyle = pen.strokeStyle = colour;
    pen.fill();
    // The sky would otherwise show between the smoothed edges of two faces. In a fade, the outlines would.
    if (pen.globalAlpha === 1) pen.stroke();
  }
}
