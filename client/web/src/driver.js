// Moves a session and its scene on in real time, and tells the page what happens.
//
// Three things drive it: the page's frames, a timer for the next input, and each arrival. Any one is enough, which is
// why a hidden tab, with no frames and few timers, plays on.

import { Callbacks } from "./callbacks.js";
import { Connection } from "./connection.js";
import { ClientError, rejectUnknownOptions } from "./errors.js";
import { Scene } from "./scene/scene.js";
import { Session } from "./session.js";
import { Dialler, ownGateway } from "./transport/dialler.js";

/** @import { Options, Status } from "./client.js" */

/** How long a leave waits for the last actions. */
const LEAVE_WITHIN_MS = 3000;
/** A frame that was drawn longer ago than this is no longer what the player is looking at. */
const STALE_MS = 250;

/** @param {unknown} error */
function report(error) {
  reportError(error);
}

/** 53 random bits, which JSON carries exactly. */
function randomNonce() {
  return Number(crypto.getRandomValues(new BigUint64Array(1))[0] >> 11n);
}

export class Driver {
  /** @type {Status} */
  status = "idle";
  callbacks = new Callbacks(report);
  scene = new Scene(this.callbacks);
  /** @type {Options["load"]} */
  #load;
  #drawnAtMs = Number.NEGATIVE_INFINITY;
  /** The last that the page was told. @type {number | null} */
  #queuePosition = null;
  #isAdvancing = false;
  /** No input is asked for until the avatar has been shown. */
  #hasPlayed = false;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #inputTimer;
  /** @type {Promise<void> | undefined} */
  #joining;
  /** @type {Promise<boolean> | undefined} */
  #leaving;
  /** Lets a leave that is waiting go on. @type {(() => void) | undefined} */
  #finishLeaving;

  /** @param {Options} options */
  constructor({
    token,
    account = token === undefined ? undefined : "",
    gateways = [ownGateway()],
    transport = "auto",
    load,
    zones = false,
    ...unknown
  }) {
    rejectUnknownOptions(unknown, "token, account, gateways, transport, load and zones");
    // The gateway judges a name. This only keeps the hello within a frame.
    if (typeof account !== "string" || account.length > 512) {
      throw new TypeError("without a token, account must be a short string");
    }
    if (load !== undefined && typeof load !== "function") throw new TypeError("load must be a function");
    const hello = { account, nonce: randomNonce(), loading: load !== undefined, zones: Boolean(zones) };
    this.#load = load;
    this.session = new Session(hello, this.scene, report);
    const owner = {
      received: () => this.advance(false),
      dropped: (/** @type {ClientError} */ error) => {
        this.#announceQueuePosition();
        if (this.#hasPlayed) this.#setStatus("resuming", error);
      },
    };
    this.connection = new Connection(this.session, new Dialler(gateways, transport), owner, token);
  }

  connect() {
    this.#joining ??= new Promise((resolve, reject) => {
      if (this.status === "closed") throw new ClientError("left", "the client left");
      this.callbacks.add("status", "", (/** @type {Status} */ status, /** @type {unknown} */ error) => {
        if (status === "playing") resolve();
        if (status === "closed") reject(error);
      });
      this.connection.run().then((error) => this.#close(error));
    });
    if (this.status === "idle") this.#setStatus("connecting");
    return this.#joining;
  }

  leave() {
    // A rollback replaces it, so what was unapplied then stays unapplied here.
    const { outbox } = this.session;
    this.#leaving ??= new Promise((resolve) => {
      this.#finishLeaving = () => {
        this.#finishLeaving = undefined;
        clearTimeout(timer);
        this.#close(new ClientError("left", "the client left"));
        resolve(outbox.applied === outbox.sent);
      };
      const timer = setTimeout(this.#finishLeaving, LEAVE_WITHIN_MS);
    });
    if (this.status === "closed" || outbox.applied === outbox.sent) this.#finishLeaving?.();
    return this.#leaving;
  }

  /** @param {Parameters<Session["queueAction"]>} action */
  queueAction(...action) {
    if (this.status === "closed" || this.#leaving || !this.session.queueAction(...action)) return false;
    // Actions that are made together go in one datagram.
    queueMicrotask(() => this.connection.flush());
    return true;
  }

  /** @param {boolean} isFrame Whether the page is about to draw. */
  advance(isFrame) {
    if (this.#isAdvancing || this.status === "closed") return;
    const { session, scene, callbacks, connection } = this;
    const nowMs = performance.now();
    this.#isAdvancing = true;
    try {
      if (session.pollRollback()) callbacks.call("rollback", "", session.epoch);
      session.update(nowMs);
      scene.update(session);
      if (isFrame) this.#drawnAtMs = nowMs;
      if (isFrame || nowMs - this.#drawnAtMs > STALE_MS) session.seen = scene.moment;
      if (session.phase === "loading") this.#startLoading();
      this.#announceQueuePosition();
      const isLive = connection.link && session.phase === "welcomed" && session.avatar;
      if (isLive && scene.entity(session.login?.avatar)) this.#setStatus("playing");
      for (const { name, fields } of session.inbox.waiting.splice(0)) callbacks.call("event", name, fields);
      for (const skipped of session.inbox.skipped.splice(0)) callbacks.call("skipped", "", skipped);
      while (session.inputIsDue()) if (this.#hasPlayed && !this.#leaving) callbacks.call("input", "");
    } finally {
      this.#isAdvancing = false;
    }
    connection.flush();
    if (session.outbox.applied === session.outbox.sent) this.#finishLeaving?.();
    this.#wakeForInput();
  }

  #announceQueuePosition() {
    if (this.#queuePosition === this.session.queuePosition) return;
    this.#queuePosition = this.session.queuePosition;
    this.callbacks.call("queue", "", this.#queuePosition);
  }

  #wakeForInput() {
    clearTimeout(this.#inputTimer);
    if (this.status === "closed" || !this.session.avatar) return;
    this.#inputTimer = setTimeout(() => this.advance(false), Math.max(this.session.clock.nextInputInMs, 1));
  }

  async #startLoading() {
    const load = this.#load;
    const catalog = this.session.catalog;
    if (!load || !catalog) return;
    this.#load = undefined;
    this.#setStatus("loading");
    try {
      await load(catalog.schema.settings);
    } catch (cause) {
      const problem = cause instanceof Error ? cause.message : cause;
      this.#close(new ClientError("load", `the level could not be loaded: ${problem}`, { cause }));
      return;
    }
    this.session.loaded();
    this.connection.flush();
  }

  /** @param {ClientError} error */
  #close(error) {
    this.connection.close(error);
    clearTimeout(this.#inputTimer);
    this.#announceQueuePosition();
    this.#setStatus("closed", error);
    this.#finishLeaving?.();
  }

  /**
   * @param {Status} status
   * @param {ClientError} [error]
   */
  #setStatus(status, error) {
    if (this.status === status || this.status === "closed") return;
    this.status = status;
    this.#hasPlayed ||= status === "playing";
    this.callbacks.call("status", "", status, error);
  }
}
