// What the operator can do to the cluster. Each order ends in a notice of its outcome.

import * as api from "./api.js";
import { find } from "./dom.js";

const [NOTICE_MS, REFUSAL_MS] = [3000, 10_000];

export class Orders {
  #notice = find("notice", HTMLElement);
  #gather = find("gather", HTMLButtonElement);
  #timer = 0;
  #dev = false;
  #map;

  /** @param {import("./map.js").WorldMap} map */
  constructor(map) {
    this.#map = map;
    find("add-zone", HTMLElement).onclick = () => this.#give(api.dev("add_zone"), "A zone is starting.");
    find("release", HTMLElement).onclick = () => this.#sendBots(null);
    this.#gather.onclick = () => this.#setPicking(this.#gather.ariaPressed !== "true");
    addEventListener("keydown", ({ key }) => key === "Escape" && this.#setPicking(false));
  }

  /** @param {boolean} dev Whether this is a `dev` cluster. */
  setDev(dev) {
    this.#dev = dev;
    for (const id of ["add-zone", "bots"]) find(id, HTMLElement).hidden = !dev;
  }

  /** @param {number} zone */
  drain(zone) {
    const drain = () => this.#give(api.drain(zone), `Zone ${zone} is draining.`);
    if (this.#dev) return void drain();
    const dialog = find("confirm", HTMLDialogElement);
    find("confirm-title", HTMLElement).textContent = `Drain zone ${zone}?`;
    dialog.returnValue = "";
    dialog.onclose = () => dialog.returnValue === "yes" && drain();
    dialog.showModal();
  }

  /** @param {number} zone */
  kill(zone) {
    this.#give(api.dev({ kill_zone: zone }), `Zone ${zone} was killed.`);
  }

  /** @param {boolean} picking */
  #setPicking(picking) {
    this.#gather.ariaPressed = `${picking}`;
    this.#map.pick(picking ? (x, z) => this.#sendBots([x, z]) : null);
    if (picking) this.#tell("Click the spot on the map.", false);
  }

  /** @param {?number[]} spot In cells. */
  async #sendBots(spot) {
    this.#setPicking(false);
    if (spot && this.#map.space !== 0) return this.#tell("Bots can gather only in the open world.", true);
    const order = api.dev({ gather: spot?.map((cells) => cells * this.#map.cellSizeM) ?? null });
    if (await this.#give(order, spot ? "The bots are on their way." : "The bots are released.")) {
      this.#map.mark("bots", spot && { space: 0, x: spot[0], z: spot[1], text: "Bots gather here" });
    }
  }

  /**
   * Returns whether it was obeyed.
   * @param {Promise<void>} order
   * @param {string} done
   */
  async #give(order, done) {
    const refusal = await order.then(
      () => null,
      (/** @type {Error} */ error) => `Not done: ${error.message}.`,
    );
    this.#tell(refusal ?? done, refusal !== null);
    return refusal === null;
  }

  /**
   * @param {string} text
   * @param {boolean} refused
   */
  #tell(text, refused) {
    Object.assign(this.#notice, { textContent: text, hidden: false }).classList.toggle("refused", refused);
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#notice.toggleAttribute("hidden", true), refused ? REFUSAL_MS : NOTICE_MS);
  }
}
