// What the operator can do to the cluster. Each request ends in a notice of its outcome.

import * as api from "./api.js";
import { find } from "./dom.js";

const NOTICE_MS = 3000;
const REFUSAL_MS = 10_000;

export class Controls {
  #notice = find("notice", HTMLElement);
  #gather = find("gather", HTMLButtonElement);
  #timer = 0;
  #dev = false;
  #map;

  /** @param {import("./map.js").WorldMap} map */
  constructor(map) {
    this.#map = map;
    find("add-zone", HTMLElement).onclick = () => this.#report(api.dev("add_zone"), "A zone is starting.");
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
    const drain = () => this.#report(api.drain(zone), `Zone ${zone} is draining.`);
    if (this.#dev) return void drain();
    const dialog = find("confirm", HTMLDialogElement);
    find("confirm-title", HTMLElement).textContent = `Drain zone ${zone}?`;
    dialog.returnValue = "";
    dialog.onclose = () => dialog.returnValue === "yes" && drain();
    dialog.showModal();
  }

  /** @param {number} zone */
  kill(zone) {
    this.#report(api.dev({ kill_zone: zone }), `Zone ${zone} was killed.`);
  }

  /** @param {boolean} picking */
  #setPicking(picking) {
    this.#gather.ariaPressed = `${picking}`;
    this.#map.pick(picking ? (x, z) => this.#sendBots([x, z]) : null);
    if (picking) this.#showNotice("Click the spot on the map.", false);
  }

  /** @param {?number[]} spot In cells. */
  async #sendBots(spot) {
    this.#setPicking(false);
    if (spot && this.#map.space !== 0) return this.#showNotice("Bots can gather only in the open world.", true);
    const request = api.dev({ gather: spot?.map((cells) => cells * this.#map.cellSizeM) ?? null });
    if (await this.#report(request, spot ? "The bots are on their way." : "The bots are released.")) {
      this.#map.mark("bots", spot && { space: 0, x: spot[0], z: spot[1], text: "Bots gather here" });
    }
  }

  /**
   * Shows the outcome, and returns whether it succeeded.
   * @param {Promise<void>} request
   * @param {string} done
   */
  async #report(request, done) {
    const refusal = await request.then(
      () => null,
      (/** @type {Error} */ error) => `Not done: ${error.message}.`,
    );
    this.#showNotice(refusal ?? done, refusal !== null);
    return refusal === null;
  }

  /**
   * @param {string} text
   * @param {boolean} refused
   */
  #showNotice(text, refused) {
    Object.assign(this.#notice, { textContent: text, hidden: false }).classList.toggle("refused", refused);
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#notice.toggleAttribute("hidden", true), refused ? REFUSAL_MS : NOTICE_MS);
  }
}
