// A camera that chases the player's ship, and the perspective by which a 2D canvas shows what it sees.

import { AHEAD, add, dot, RIGHT, rotate, UP, unit } from "./vectors.js";

/** @typedef {import("./vectors.js").Vector} Vector */

/** A larger canvas is stretched, since every pixel costs in every frame. */
const MOST_PIXELS = 2560 * 1440;
/** Nothing nearer than this is drawn. */
export const NEAR_M = 1;
/** How long it takes to swing round after the ship. */
const LAG_S = 0.13;

export class Camera {
  position = [0, 0, 0];
  ahead = AHEAD;
  up = UP;
  right = RIGHT;
  width = 0;
  height = 0;
  /** The pixels that a metre takes, a metre away. */
  focal = 1;
  /** Pixels for each of the page's own, which text is sized in. */
  density = 1;
  #rotation = [0, 0, 0, 1];
  #behindM = 16;

  /** @param {HTMLCanvasElement} canvas Fits it to the window. */
  fit(canvas) {
    this.density = Math.min(devicePixelRatio, Math.sqrt(MOST_PIXELS / (innerWidth * innerHeight)));
    this.width = Math.ceil(innerWidth * this.density);
    this.height = Math.ceil(innerHeight * this.density);
    if (canvas.width !== this.width || canvas.height !== this.height) {
      canvas.width = this.width;
      canvas.height = this.height;
    }
    this.focal = Math.sqrt(this.width * this.height) * 0.82;
  }

  /** @type {(position: Vector, rotation: Vector, behindM: number, elapsedS: number) => void} */
  chase(position, rotation, behindM, elapsedS) {
    const share = 1 - Math.exp(-elapsedS / LAG_S);
    // A rotation and its negative are the same, and the nearer of them is the short way round.
    const sign = dot(rotation, this.#rotation) + rotation[3] * this.#rotation[3] < 0 ? -1 : 1;
    this.#rotation = unit(this.#rotation.map((part, i) => part + (sign * rotation[i] - part) * share));
    this.#behindM += ((behindM - this.#behindM) * share) / 3;
    [this.ahead, this.up, this.right] = [AHEAD, UP, RIGHT].map((axis) => rotate(this.#rotation, axis));
    this.position = add(add(position, this.ahead, -this.#behindM), this.up, 4.6);
  }

  /** @param {Vector} way How far it goes to the right, up and ahead. */
  face(way) {
    return [dot(way, this.right), dot(way, this.up), dot(way, this.ahead)];
  }

  /** @param {Vector} point The same for the way from the camera to it. */
  see(point) {
    return this.face(add(point, this.position, -1));
  }

  /** @type {(seen: Vector) => [number, number]} The pixel of something that is ahead. */
  project([right, up, ahead]) {
    return [this.width / 2 + (right / ahead) * this.focal, this.height / 2 - (up / ahead) * this.focal];
  }

  /** @type {(seen: Vector, radius: number) => boolean} Whether some of a ball may be on the canvas. */
  shows([right, up, ahead], radius) {
    const reach = (ahead + radius) / this.focal / 2;
    return (
      ahead > -radius && Math.abs(right) - radius < reach * this.width && Math.abs(up) - radius < reach * this.height
    );
  }

  /** @type {(pen: CanvasPath, corners: Vector[]) => void} Adds as much of a polygon, or a line, as is ahead. */
  trace(pen, corners) {
    /** @type {"moveTo" | "lineTo"} */
    let verb = "moveTo";
    /** @param {Vector} seen */
    const visit = (seen) => {
      pen[verb](...this.project(seen));
      verb = "lineTo";
    };
    for (const [i, from] of corners.entries()) {
      const to = corners[(i + 1) % corners.length];
      if (from[2] >= NEAR_M) visit(from);
      if (from[2] < NEAR_M !== to[2] < NEAR_M)
        visit(add(from, add(to, from, -1), (NEAR_M - from[2]) / (to[2] - from[2])));
    }
  }
}
