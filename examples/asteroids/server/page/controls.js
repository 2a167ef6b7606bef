// Turns keys and the mouse into the stick.

import { RIGHT, rotate, UP } from "./vectors.js";

/** The share of the stick's travel that keys and the mouse reach. All of it is too quick to aim with. */
const RATE = 0.55;
/** The mouse does not steer within this share of the way from the middle. */
const DEAD_ZONE = 0.08;
const STEERING = ["KeyA", "KeyS", "KeyD", "ArrowLeft", "ArrowRight", "ArrowUp", "ArrowDown"];

export class Controls {
  /** The last that was read. */
  stick = { turn: [0, 0, 0], thrust: false, fire: false };
  #mouse = [0, 0];
  #keys;

  /**
   * @param {import("./worldmesh/keys.js").Keys} keys
   * @param {HTMLElement} canvas
   */
  constructor(keys, canvas) {
    this.#keys = keys;
    const letGo = () => this.#mouse.fill(0);
    // Someone who steers by keys has let go of the mouse, wherever it lies.
    for (const code of STEERING) keys.onPress(code, letGo);
    addEventListener("blur", letGo);
    canvas.addEventListener("pointerleave", letGo);
    canvas.addEventListener("pointermove", ({ x, y }) => {
      const reach = Math.min(innerWidth, innerHeight) / 2;
      this.#mouse = [innerWidth / 2 - x, innerHeight / 2 - y].map(
        (pixels) => Math.sign(pixels) * Math.max(0, Math.abs(pixels) / reach - DEAD_ZONE),
      );
    });
  }

  /** @param {import("./vectors.js").Vector} rotation The ship's. Call it once for each input. */
  read(rotation) {
    const held = this.#keys.held.bind(this.#keys);
    // Left alone, the ship rolls level, unless it points nearly straight up or down.
    const levelling = rotate(rotation, RIGHT)[1] * Math.abs(rotate(rotation, UP)[1]);
    const wanted = [
      held("KeyE") - held("KeyQ") || levelling,
      held("KeyA", "ArrowLeft") - held("KeyD", "ArrowRight") || this.#mouse[0],
      held("KeyS", "ArrowUp") - held("ArrowDown") || this.#mouse[1],
    ];
    // The stick eases over, so a tap makes a fine adjustment.
    const turn = this.stick.turn.map((now, axis) => now + (Math.min(1, Math.max(-1, wanted[axis])) * RATE - now) * 0.3);
    this.stick = { turn, thrust: held("KeyW") > 0, fire: held("Space", "Mouse") > 0 };
    return this.stick;
  }
}
