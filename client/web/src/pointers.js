// The keys that a finger or the mouse holds down: "Mouse" on a canvas, and those of a button or a stick on the page.

/** A stick holds nothing within this share of the way from its middle to its rim. */
const DEAD_ZONE = 0.25;
/** The sine of a sixteenth of a turn, which gives each of a stick's eight directions the same angle. */
const LEAST_SHARE = Math.sin(Math.PI / 8);

/**
 * Moves a stick's knob to the pointer, and gives the keys for that direction.
 * @param {HTMLElement} stick Its `data-keys` are those for up, left, down and right.
 * @param {PointerEvent} event
 */
function pushStick(stick, { clientX, clientY }) {
  const { left, top, width, height } = stick.getBoundingClientRect();
  const x = ((clientX - left) / width) * 2 - 1;
  const y = ((clientY - top) / height) * 2 - 1;
  const length = Math.hypot(x, y);
  stick.style.setProperty("--wm-x", String(x / Math.max(length, 1)));
  stick.style.setProperty("--wm-y", String(y / Math.max(length, 1)));
  if (length < DEAD_ZONE) return [];
  const towards = [-y, -x, y, x];
  const codes = (stick.dataset.keys ?? "").trim().split(/\s+/);
  return codes.filter((_, index) => towards[index] > LEAST_SHARE * length);
}

/** @type {(control: HTMLElement, event: PointerEvent) => string[]} */
function keysOf(control, event) {
  return control.matches(".wm-stick") ? pushStick(control, event) : [control.dataset.key ?? "Mouse"];
}

export class Pointers {
  /**
   * By pointer id. Each stays with the control on which it went down.
   * @type {Map<number, { control: HTMLElement, codes: string[] }>}
   */
  #down = new Map();

  /** @param {(code: string) => void} pressed */
  constructor(pressed) {
    /** @type {(control: HTMLElement, event: PointerEvent) => void} */
    const hold = (control, event) => {
      const before = this.#down.get(event.pointerId)?.codes ?? [];
      const codes = keysOf(control, event);
      this.#down.set(event.pointerId, { control, codes });
      for (const code of codes) if (!before.includes(code)) pressed(code);
    };
    addEventListener("pointerdown", (event) => {
      const control = event.target instanceof Element && event.target.closest("canvas, .wm-stick, [data-key]");
      if (!(control instanceof HTMLElement) || event.button !== 0) return;
      if (!(control instanceof HTMLCanvasElement)) control.toggleAttribute("data-held", true);
      hold(control, event);
    });
    addEventListener("pointermove", (event) => {
      const control = this.#down.get(event.pointerId)?.control;
      if (control) hold(control, event);
    });
    addEventListener("pointerup", ({ pointerId }) => this.#release(pointerId));
    addEventListener("pointercancel", ({ pointerId }) => this.#release(pointerId));
    addEventListener("blur", () => {
      for (const pointerId of this.#down.keys()) this.#release(pointerId);
    });
  }

  /** @param {string} code */
  holds(code) {
    return [...this.#down.values()].some(({ codes }) => codes.includes(code));
  }

  /** @param {number} pointerId */
  #release(pointerId) {
    this.#down.get(pointerId)?.control.removeAttribute("data-held");
    this.#down.delete(pointerId);
  }
}
