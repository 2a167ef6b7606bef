// Draws the overlay's part of the world: cells, the borders between zones, and the way to the nearest.

import { label } from "./effects.js";
import { zoneColour } from "./worldmesh/overlay.js";

/**
 * @callback Layer
 * @param {CanvasRenderingContext2D} pen
 * @param {import("./camera.js").Camera} camera
 * @param {import("./worldmesh/overlay.js").Overlay} overlay
 * @param {readonly number[]} avatar Its position.
 * @returns {void}
 */

/** How far a border's glow reaches into each zone. */
const GLOW_M = 5;
const RIPPLE_MS = 1400;

/** @type {Layer} It lies on the ground, under all that stands. */
export function drawBorders(pen, camera, { cells, borders, handoff }, [ownX, , ownZ]) {
  camera.onGround(pen);
  for (const { x, z, sizeM, zone } of cells) {
    pen.fillStyle = zoneColour(zone, zone ? 0.1 : 0, 58);
    pen.fillRect(x, z, sizeM, sizeM);
    pen.fillStyle = "#ffffff70";
    pen.fillRect(x, z, sizeM, 0.08);
    pen.fillRect(x, z, 0.06, sizeM);
  }
  for (const { x, z, dx, dz, zones } of borders) {
    for (const [side, zone] of zones.entries()) {
      const [outX, outZ] = dx ? [0, side * 2 - 1] : [side * 2 - 1, 0];
      /** @type {(paint: string | CanvasGradient, widthM: number) => void} */
      const band = (paint, widthM) => {
        pen.fillStyle = paint;
        pen.fillRect(x, z, dx + outX * widthM, dz + outZ * widthM);
      };
      const glow = pen.createLinearGradient(x, z, x + outX * GLOW_M, z + outZ * GLOW_M);
      for (const share of [0, 0.3, 0.6, 1]) glow.addColorStop(share, zoneColour(zone, 0.7 * (1 - share) ** 2, 66));
      band(glow, GLOW_M);
      band(zoneColour(zone), 0.35);
      band("#fff", 0.08);
    }
  }
  const age = handoff ? (performance.now() - handoff.atMs) / RIPPLE_MS : 1;
  for (const ring of handoff && age < 1 ? [1, 0.7, 0.4] : []) {
    pen.beginPath();
    pen.arc(ownX, ownZ, 1 + 12 * ring * Math.sqrt(age), 0, 2 * Math.PI);
    pen.strokeStyle = zoneColour(handoff?.to ?? 0, 1 - age ** 2, 82);
    pen.lineWidth = 0.3;
    pen.stroke();
  }
  pen.resetTransform();
}

/** @type {Layer} */
export function drawPointer(pen, camera, { nearest }, [ownX, , ownZ]) {
  if (!nearest || nearest.distanceM < 7) return;
  const cos = Math.cos(nearest.bearing);
  const sin = Math.sin(nearest.bearing);
  camera.onGround(pen);
  pen.transform(cos, sin, -sin, cos, ownX, ownZ);
  pen.translate(5.4 + 0.25 * Math.sin(performance.now() / 180), 0);
  const arrow = new Path2D("M1.1 0-.5 1 0 0-.5-1z");
  Object.assign(pen, { fillStyle: zoneColour(nearest.zone), strokeStyle: "#0d1520c0", lineWidth: 0.25 });
  pen.stroke(arrow);
  pen.fill(arrow);
  pen.resetTransform();
  const [across, down] = camera.project(ownX + cos * 9.4, ownZ + sin * 7.8 + 0.3);
  const text = `Zone ${nearest.zone} · ${Math.round(nearest.distanceM)} m`;
  label(pen, text, across, down, 13 * camera.density, zoneColour(nearest.zone, 1, 80));
}
