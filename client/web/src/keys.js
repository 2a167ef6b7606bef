// The keyboard, as a game reads it once for each input. Keys go by `KeyboardEvent.code`, such as "KeyW" or "Space",
// and "Mouse" is the main button, pressed on a canvas. What is typed into a field, or is a shortcut, does not count.
// On a touch screen, the page's `wm-stick` and `data-key` elements hold keys too.

import { Callbacks } from "./callbacks.js";
import { Pointers } from "./pointers.js";

/** @param {KeyboardEvent} event */
function isForGame({ target, ctrlKey, metaKey, altKey }) {
  const isTyped = target instanceof HTMLElement && target.matches(":read-write, select");
  return !(isTyped || ctrlKey || metaKey || altKey);
}

export class Keys {
  /** @type {Set<string>} */
  #down = new Set();
  /** @type {Set<string>} Pressed since the last input was due. */
  #pressed = new Set();
  /** @type {Set<string>} Pressed before the present input. They count for it, so that a short tap is not lost. */
  #tapped = new Set();
  #callbacks = new Callbacks((error) => reportError(error));
  #pointers = new Pointers((code) => this.#press(code));

  /**
   * Starts to listen. Make it before adding the `onInput` callback that reads it.
   * @param {import("./index.js").Client} client
   */
  constructor(client) {
    client.onInput(() => {
      this.#tapped = this.#pressed;
      this.#pressed = new Set();
    });
    addEventListener("keydown", (event) => {
      if (!isForGame(event)) return;
      this.#down.add(event.code);
      if (!event.repeat) this.#press(event.code);
    });
    addEventListener("keyup", ({ code }) => this.#down.delete(code));
    // A page that has lost the focus is not told when a key goes up.
    addEventListener("blur", () => this.#down.clear());
  }

  /**
   * 1 if any of these is down, or was tapped since the last input, and otherwise 0. So two of them make an axis.
   * @param {string[]} codes
   */
  held(...codes) {
    return Number(codes.some((code) => this.#down.has(code) || this.#pointers.holds(code) || this.#tapped.has(code)));
  }

  /**
   * A key goes down. It returns a function that removes the callback.
   * @param {string} code
   * @param {() => void} callback
   */
  onPress(code, callback) {
    return this.#callbacks.add("press", code, callback);
  }

  /** @param {string} code */
  #press(code) {
    this.#pressed.add(code);
    this.#callbacks.call("press", code);
  }
}
