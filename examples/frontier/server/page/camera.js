// Where things in the world are on the canvas, and how large.

import { DEEP, TALL } from "./sprites.js";

/** A larger canvas is stretched, since every pixel costs in every frame. */
const MOST_PIXELS = 2560 * 1440;
/** The side of a square with the area that is shown, whatever the window's shape. */
const SHOWN_M = 48;

export class Camera {
  /** Pixels for each metre. It is whole, so that tiles meet with no seam. */
  scale = 0;
  /** Pixels for each of the page's own, which text is sized in. */
  density = 1;
  width = 0;
  height = 0;
  /** The world's pixel that is at the top left. */
  left = 0;
  top = 0;

  /** @type {(canvas: HTMLCanvasElement, centre: readonly number[]) => void} Fits the canvas to the window, too. */
  aim(canvas, [x, , z]) {
    this.density = Math.min(devicePixelRatio, Math.sqrt(MOST_PIXELS / (innerWidth * innerHeight)));
    this.width = Math.ceil(innerWidth * this.density);
    this.height = Math.ceil(innerHeight * this.density);
    if (canvas.width !== this.width || canvas.height !== this.height) {
      canvas.width = this.width;
      canvas.height = this.height;
    }
    this.scale = Math.ceil(Math.max(Math.sqrt(this.width * this.height) / SHOWN_M, 14 * this.density));
    this.left = Math.round(x * this.scale - this.width / 2);
    this.top = Math.round((z * DEEP - TALL) * this.scale - this.height / 2);
  }

  /** @type {(x: number, z: number, y?: number) => [number, number]} In whole pixels, which are the cheapest to draw. */
  project(x, z, y = 0) {
    return [Math.round(x * this.scale - this.left), Math.round((z * DEEP - y * TALL) * this.scale - this.top)];
  }

  /** @type {(across: number, down: number) => [number, number]} The x and z of the ground under a pixel. */
  ground(across, down) {
    return [(across + this.left) / this.scale, (down + this.top) / this.scale / DEEP];
  }

  /** @type {(x: number, z: number) => boolean} Whether any of a tower that stood there, or its shadow, would show. */
  shows(x, z) {
    const [across, down] = this.project(x, z);
    const { scale } = this;
    return (
      across > -12 * scale && across < this.width + 5 * scale && down > -4 * scale && down < this.height + 11 * scale
    );
  }

  /** @param {CanvasRenderingContext2D} pen From now on, it draws on the ground in metres. */
  onGround(pen) {
    pen.setTransform(this.scale, 0, 0, this.scale * DEEP, -this.left, -this.top);
  }
}
