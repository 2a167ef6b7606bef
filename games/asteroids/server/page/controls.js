// Turns keys and the mouse into the stick.

import { RIGHT, rotate, UP } from "./vectors.js";

/** The share of the stick's travel that keys and the mouse reach. All of it is too quick to aim with. */
const RATE = 0.55;
/** The mouse does not steer within this share of the way from the middle. */
const DEAD_ZONE = 0.08;

export class Controls {
  /** The last that was read. */
  stick = { turn: [0, 0, 0], thrust: false, fire: false };
  /** @type {Set<string>} */
  #held = new Set();
  /** @type {Set<string>} Since the last reading, so that a tap between two is not lost. */
  #tapped = new Set();
  #mouse = [0, 0];

  /** @type {(canvas: HTMLElement, overlay: import("/worldmesh/overlay.js").Overlay) => void} */
  listen(canvas, overlay) {
    /** @param {string} code */
    const press = (code) => this.#held.add(code) && this.#tapped.add(code);
    addEventListener("keydown", (event) => {
      if (event.target !== document.body || event.ctrlKey || event.metaKey || event.altKey) return;
      press(event.code);
      if (event.code === "KeyO" && !event.repeat) overlay.isOn = !overlay.isOn;
      // Someone who steers by keys has let go of the mouse, wherever it lies.
      if (/^(Arrow|Key[ADS])/.test(event.code)) this.#mouse = [0, 0];
    });
    addEventListener("keyup", ({ code }) => this.#held.delete(code));
    addEventListener("blur", () => {
      this.#held.clear();
      this.#mouse = [0, 0];
    });
    canvas.addEventListener("pointerdown", ({ button }) => button === 0 && press("Mouse"));
    addEventListener("pointerup", () => this.#held.delete("Mouse"));
    canvas.addEventListener("pointermove", ({ x, y }) => {
      const reach = Math.min(innerWidth, innerHeight) / 2;
      this.#mouse = [innerWidth / 2 - x, innerHeight / 2 - y].map(
        (pixels) => Math.sign(pixels) * Math.max(0, Math.abs(pixels) / reach - DEAD_ZONE),
      );
    });
    canvas.addEventListener("pointerleave", () => this.#mouse.fill(0));
  }

  /** @param {import("./vectors.js").Vector} rotation The ship's. Call it once for each input. */
  read(rotation) {
    const held = (/** @type {string[]} */ ...codes) =>
      Number(codes.some((it) => this.#held.has(it) || this.#tapped.has(it)));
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
    this.#tapped.clear();
    return this.stick;
  }
}
