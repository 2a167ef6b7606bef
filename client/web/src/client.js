// The client as a page sees it. docs/reference/web-client.md is its manual.

import { Driver } from "./driver.js";
import { rejectUnknownOptions } from "./errors.js";

/** @import { ClientError } from "./errors.js" */
/** @import { Zones } from "./frames.js" */
/** @import { Skipped } from "./inbox.js" */
/** @import { Entity } from "./scene/entity.js" */
/** @import { Schema, Settings } from "./schema/types.js" */

/** @typedef {"idle" | "connecting" | "loading" | "playing" | "resuming" | "closed"} Status */

/**
 * @typedef {object} Options
 * @property {string | (() => string | Promise<string>)} [token] From the game's login service. A function is asked for
 *   one at each connection.
 * @property {string} [account] Without a token, the guest account to play as: 1 to 127 bytes.
 * @property {string[]} [gateways] Addresses, with any path, which are tried in turn. By default, the page's own.
 * @property {"auto" | "webtransport" | "websocket"} [transport] `"auto"` tries them in that order.
 * @property {(settings: Settings) => unknown} [load] Loads a level. The account is logged in once its promise resolves.
 * @property {boolean} [zones] Asks which zones run the cells around the avatar.
 */

/**
 * @typedef {object} Stats
 * @property {"webtransport" | "websocket" | null} transport `null` between connections.
 * @property {number | null} roundTripMs From sending an input to seeing it applied, smoothed.
 * @property {number} delayMs How far behind other entities are shown.
 * @property {number} bytesInPerS Over the last second, without the transport's headers.
 * @property {number} bytesOutPerS The same for what was sent.
 * @property {number} corrections Predictions that were wrong.
 * @property {number} roundings Predictions that were right but for the last bits of floats.
 * @property {number} disconnects Connections that were lost after their welcome.
 * @property {number} resumes Welcomes after the first.
 */

/** @param {Entity | string | undefined} entity */
function idOf(entity) {
  return typeof entity === "object" && entity !== null ? entity.id : entity;
}

/** A player's session, and what it is shown. Each `on…` method returns a function that removes its callback. */
export class Client {
  #driver;

  /**
   * Makes a client that has yet to connect. It needs a `token` or an `account`.
   * @param {Options} options
   */
  constructor(options = {}) {
    this.#driver = new Driver(options);
  }

  /**
   * Joins the world. It resolves once the avatar is there, or is rejected with a `ClientError`.
   * @returns {Promise<void>}
   */
  connect() {
    return this.#driver.connect();
  }

  /**
   * Waits up to 3 s for the last inputs and RPCs, and logs out. Gives whether they were applied.
   * @returns {Promise<boolean>}
   */
  leave() {
    return this.#driver.leave();
  }

  /** Moves on to the present, and makes the callbacks that are due. Call it at the start of each frame. */
  update() {
    this.#driver.advance(true);
  }

  /**
   * How far it has come. A later version may have more of these.
   * @returns {Status}
   */
  get status() {
    return this.#driver.status;
  }

  /**
   * Its position in the gateway's login queue, where 1 is next, or `null` unless it is waiting there.
   * @returns {number | null}
   */
  get queuePosition() {
    return this.#driver.session.queuePosition;
  }

  /**
   * All that the game declares. It throws until the gateway has sent it.
   * @returns {Schema}
   */
  get schema() {
    const { catalog } = this.#driver.session;
    if (!catalog) throw new Error("the gateway has yet to send the world; wait for connect(), or use the load option");
    return catalog.schema;
  }

  /**
   * The world's settings, with the game's own under `game`. It throws until the gateway has sent them.
   * @returns {Settings}
   */
  get settings() {
    return this.schema.settings;
  }

  /**
   * Which zones run the cells around the avatar, if it asked and the gateway tells. Each change gives a new object.
   * @returns {Zones | null}
   */
  get zones() {
    return this.#driver.session.zones;
  }

  /** The world's epoch, or 0 before the first login. It changes when the world is rolled back. */
  get epoch() {
    return this.#driver.session.epoch;
  }

  /** The tick that is shown, with a fraction. */
  get moment() {
    return this.#driver.scene.moment;
  }

  /**
   * The statistics of the link and of prediction, in a new object.
   * @returns {Stats}
   */
  get stats() {
    const { connection, session } = this.#driver;
    const nowMs = performance.now();
    return {
      transport: connection.link?.transport ?? null,
      roundTripMs: session.outbox.roundTripMs,
      delayMs: session.catalog ? (session.clock.delay / session.catalog.tickRate) * 1000 : 0,
      bytesInPerS: connection.bytesIn.perSecond(nowMs),
      bytesOutPerS: connection.bytesOut.perSecond(nowMs),
      corrections: session.predictor.corrections,
      roundings: session.predictor.roundings,
      disconnects: connection.disconnects,
      resumes: Math.max(connection.welcomes - 1, 0),
    };
  }

  /**
   * The player's own entity, while it is visible.
   * @returns {Entity | undefined}
   */
  get avatar() {
    return this.entity(this.#driver.session.login?.avatar);
  }

  /**
   * The entity with this id, if it is visible. A field's `null` gives `undefined`.
   * @param {string | null | undefined} id
   * @returns {Entity | undefined}
   */
  entity(id) {
    return this.#driver.scene.entity(id);
  }

  /**
   * All that is visible.
   * @returns {Entity[]}
   */
  entities() {
    return this.#driver.scene.entities();
  }

  /**
   * What this client controls besides its avatar.
   * @returns {Entity[]}
   */
  controlled() {
    const { controlled, login } = this.#driver.session;
    return [...controlled].flatMap((id) => (id === login?.avatar ? [] : (this.entity(id) ?? [])));
  }

  /**
   * Queues an input and predicts its step. Returns whether it did.
   * @param {string} name
   * @param {object} fields
   * @param {Entity | string} [entity] One that this client controls. By default, its avatar.
   */
  sendInput(name, fields, entity) {
    return this.#driver.queueAction("input", name, fields, idOf(entity));
  }

  /**
   * Queues an RPC. Returns whether it did.
   * @param {string} name
   * @param {object} [fields]
   * @param {Entity | string} [entity] One that this client controls, or any for an open RPC. By default, its avatar.
   */
  call(name, fields = {}, entity = undefined) {
    return this.#driver.queueAction("RPC", name, fields, idOf(entity));
  }

  /**
   * Predicts a component of each entity of a kind that this client controls, with the step that the server was given.
   * @param {string} kind
   * @param {string} component
   * @param {string} input
   * @param {(state: any, input: any) => void} step Changes `state` in place.
   * @param {{ tolerance?: number }} [options] How far a float may be out before that counts as a correction.
   */
  predict(kind, component, input, step, { tolerance = 1e-4, ...unknown } = {}) {
    rejectUnknownOptions(unknown, "tolerance");
    if (!(tolerance >= 0)) throw new RangeError("tolerance must be a number, and at least 0");
    if (typeof step !== "function") throw new TypeError("a step must be a function");
    this.#driver.session.predict({ kind, component, input, step, tolerance });
  }

  /**
   * Replaces the way in which a component is shown between two samples.
   * @param {string} component
   * @param {(from: any, to: any, share: number) => any} blend
   */
  interpolate(component, blend) {
    if (typeof blend !== "function") throw new TypeError("a blend must be a function");
    this.#driver.session.require("component", component);
    this.#driver.scene.blends.set(component, blend);
  }

  /**
   * The status changes. `"resuming"` and `"closed"` come with the cause.
   * @param {(status: Status, error?: ClientError) => void} callback
   */
  onStatus(callback) {
    return this.#driver.callbacks.add("status", "", callback);
  }

  /**
   * Its position in the login queue changes. It is `null` when the wait is over. A quick login never has one.
   * @param {(position: number | null) => void} callback
   */
  onQueue(callback) {
    return this.#driver.callbacks.add("queue", "", callback);
  }

  /**
   * An input is due, which is once for each of the server's ticks.
   * @param {() => void} callback
   */
  onInput(callback) {
    return this.#driver.callbacks.add("input", "", callback);
  }

  /**
   * An event arrives. A reliable one is heard once.
   * @param {string} name
   * @param {(event: any) => void} callback
   */
  onEvent(name, callback) {
    return this.#on("event", "event", name, callback);
  }

  /**
   * A zone did not run one of this client's RPCs.
   * @param {(skipped: Skipped) => void} callback
   */
  onSkipped(callback) {
    return this.#driver.callbacks.add("skipped", "", callback);
  }

  /**
   * The world has gone back to an earlier state, so whatever the page was told before may have been undone. The client
   * has logged in afresh, and has dropped the inputs and RPCs that were unapplied.
   * @param {(epoch: number) => void} callback
   */
  onRollback(callback) {
    return this.#driver.callbacks.add("rollback", "", callback);
  }

  /**
   * An entity first appears.
   * @param {string} kind
   * @param {(entity: Entity) => void} callback
   */
  onSpawn(kind, callback) {
    return this.#on("spawn", "kind", kind, callback);
  }

  /**
   * An entity was despawned or has left the view. Stop drawing it, and keep what it took to build: it may be back.
   * @param {string} kind
   * @param {(entity: Entity) => void} callback
   */
  onHide(kind, callback) {
    return this.#on("hide", "kind", kind, callback);
  }

  /**
   * A hidden entity is back.
   * @param {string} kind
   * @param {(entity: Entity) => void} callback
   */
  onShow(kind, callback) {
    return this.#on("show", "kind", kind, callback);
  }

  /**
   * An entity has been hidden for a second, and is forgotten.
   * @param {string} kind
   * @param {(entity: Entity) => void} callback
   */
  onDespawn(kind, callback) {
    return this.#on("despawn", "kind", kind, callback);
  }

  /**
   * A spawned entity's component changes, comes or goes. It is `undefined` while it is absent.
   * @param {string} component
   * @param {(entity: Entity, old: any, now: any) => void} callback
   */
  onChange(component, callback) {
    return this.#on("change", "component", component, callback);
  }

  /**
   * @param {import("./callbacks.js").CallbackType} type
   * @param {import("./schema/catalog.js").Category} category
   * @param {string} name
   * @param {Function} callback
   */
  #on(type, category, name, callback) {
    this.#driver.session.require(category, name);
    return this.#driver.callbacks.add(type, name, callback);
  }
}
