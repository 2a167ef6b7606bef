// Turns keys, clicks and touches into inputs and RPCs.

/**
 * @typedef {import("./worldmesh/index.js").Client} Client
 * @typedef {import("./worldmesh/index.js").Entity} Entity
 * @typedef {{text: string, take: () => void}} Offer What the E key would do.
 */

/** Within the server's 8 m, since others are shown a little late. */
const REACH_M = 7;
/** A click this near to a creature is aimed at it. */
const AIM_M = 2.2;
const PICK_UP_M = 2.5;
const TICKS_BETWEEN_BLOWS = 9;

export class Controls {
  #pointer = { x: 0, y: 0 };
  /** A click waits for the last blow to cool. */
  #wasClicked = false;
  #heading = Math.PI / 2;
  #cooling = 0;
  /** @type {WeakSet<Entity>} */
  #grabbed = new WeakSet();
  #client;
  #keys;
  #camera;

  /**
   * @param {Client} client
   * @param {import("./worldmesh/keys.js").Keys} keys
   * @param {import("./camera.js").Camera} camera
   */
  constructor(client, keys, camera) {
    this.#client = client;
    this.#keys = keys;
    this.#camera = camera;
    keys.onPress("KeyE", () => this.offer()?.take());
    keys.onPress("KeyQ", () => client.call("Veil"));
    keys.onPress("KeyF", () => (this.#cart ? client.call("Ring", {}, this.#cart) : client.call("Wave")));
    keys.onPress("KeyG", () => client.call(client.avatar?.space ? "Surface" : "Delve"));
    keys.onPress("Mouse", () => (this.#wasClicked = true));
    // A thumb on the stick or on a button does not aim.
    const point = (/** @type {PointerEvent} */ { x, y, target, pointerType }) => {
      if (pointerType === "mouse" || target instanceof HTMLCanvasElement) this.#pointer = { x, y };
    };
    addEventListener("pointerdown", point);
    addEventListener("pointermove", point);
    client.onInput(() => this.#tick());
  }

  /** @returns {Offer | undefined} */
  offer() {
    const client = this.#client;
    if (client.avatar?.get("Attachment")?.parent) return { text: "Get off", take: () => client.call("Alight") };
    const cart = this.#nearest(REACH_M, ({ kind }) => kind === "Cart");
    if (cart) return { text: "Ride the cart", take: () => client.call("Board", {}, cart) };

    // A seller parts with the first item that they wear.
    const wares = (/** @type {Entity} */ entity) =>
      entity.get("Purse")?.asking && entity.get("Slots")?.[0].find(Boolean);
    const seller = this.#nearest(REACH_M, wares);
    if (!seller) return undefined;
    const name = seller.constant("Catalogue")?.[0][wares(seller) - 1].name;
    const gold = seller.get("Purse")?.asking;
    const text = `Buy ${seller.get("Name")?.[0]}'s ${name} for ${gold} gold`;
    return { text, take: () => client.call("Buy", { from: seller.id, gold }) };
  }

  /** The one whose reins the player has. */
  get #cart() {
    return this.#client.controlled()[0];
  }

  #tick() {
    const client = this.#client;
    const keys = this.#keys;
    const cart = this.#cart;
    const east = keys.held("KeyD", "ArrowRight") - keys.held("KeyA", "ArrowLeft");
    const south = keys.held("KeyS", "ArrowDown") - keys.held("KeyW", "ArrowUp");
    const isMoving = east !== 0 || south !== 0;
    if (this.#cooling-- <= 0 && (keys.held("Mouse") || this.#wasClicked)) this.#attack();
    if (isMoving) this.#heading = Math.atan2(south, east);

    // A cart has no input for standing still. A player has, and sends it, or others would draw it too far on.
    if (cart && isMoving) client.sendInput("Reins", [this.#heading], cart);
    else {
      const pace = isMoving && !client.avatar?.latest("Attachment")?.parent ? 1 : 0;
      client.sendInput("Controls", { heading: this.#heading, pace });
    }
    const loot = this.#nearest(PICK_UP_M, (entity) => entity.kind === "Loot" && !this.#grabbed.has(entity));
    if (isMoving && loot && client.call("Grab", [loot.id])) this.#grabbed.add(loot);
  }

  /** Strikes what is under the pointer if that is within reach, and otherwise shoots at it. */
  #attack() {
    const client = this.#client;
    const { density } = this.#camera;
    if (!client.avatar) return;
    this.#cooling = TICKS_BETWEEN_BLOWS - 1;
    this.#wasClicked = false;
    // The player points at a body, which is drawn above its feet.
    const [pointedX, pointedZ] = this.#camera.ground(this.#pointer.x * density, this.#pointer.y * density);
    const pointed = [pointedX, 0, pointedZ + 1.5];
    const target = this.#nearest(AIM_M, (entity) => entity.get("Health"), pointed);
    const [x, , z] = target?.position ?? pointed;
    const [ownX, , ownZ] = client.avatar.position;
    this.#heading = Math.atan2(z - ownZ, x - ownX);
    if (target && Math.hypot(x - ownX, z - ownZ) <= REACH_M) client.call("Attack", [target.id]);
    else client.call("Shoot", [this.#heading]);
  }

  /** @type {(withinM: number, isWanted: (entity: Entity) => unknown, to?: readonly number[]) => Entity | undefined} */
  #nearest(withinM, isWanted, to = this.#client.avatar?.position) {
    if (!to) return undefined;
    const gap = (/** @type {Entity} */ { position }) => Math.hypot(position[0] - to[0], position[2] - to[2]);
    const near = this.#client.entities().filter((entity) => entity !== this.#client.avatar && gap(entity) <= withinM);
    return near.filter(isWanted).sort((a, b) => gap(a) - gap(b))[0];
  }
}
