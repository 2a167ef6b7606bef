// One player as a state machine: what arrives goes to `handle…`, and `poll…` says what to send.
//
// It does no I/O and reads no clock. It sends when it has a new action, and otherwise answers each tick's snapshot.
// Whatever a gateway sends, `handle…` throws nothing but a `ClientError`.

import { Clock } from "./clock.js";
import { ClientError, malformed } from "./errors.js";
import { heardFrame, helloFrame, loadedFrame, PROTOCOL, readFrame, readyFrame } from "./frames.js";
import { Inbox } from "./inbox.js";
import { encodeAction, Outbox } from "./outbox.js";
import { checkRule, Predictor } from "./prediction/predictor.js";
import { Catalog } from "./schema/catalog.js";
import { bitsOfId } from "./schema/codecs.js";
import { Decoder } from "./snapshot/decoder.js";

/** @import { Frame, Zones } from "./frames.js" */
/** @import { Rule } from "./prediction/prediction.js" */
/** @import { Category } from "./schema/catalog.js" */
/** @import { Schema } from "./schema/types.js" */
/** @import { Observer } from "./snapshot/decoder.js" */

/** A gateway shows a client its avatar and up to 64 more as its own. Twice that allows for leaves that were lost. */
const MAX_CONTROLLED = 130;
/** How long after a resume's welcome the earlier view is held to have left. By then the present one has entered. */
const REFILL_S = 1;

/**
 * @typedef {object} Login
 * @property {string} avatar
 * @property {number} number
 * @property {number} firstNumber The number of this client's first session. Each resume starts another.
 * @property {Catalog} catalog
 * @property {Decoder} view
 */

export class Session {
  /** @type {Catalog | undefined} */
  catalog;
  /** That of an earlier connection, until the present one is welcomed. @type {Login | undefined} */
  login;
  /** How far the present connection has come. @type {"hello" | "loading" | "loaded" | "welcomed"} */
  phase = "hello";
  /** As last told on the present connection, until its welcome. @type {number | null} */
  queuePosition = null;
  /** What is in view in the Autonomous role. @type {Set<string>} */
  controlled = new Set();
  /** @type {Zones | null} */
  zones = null;
  /** Where the last redirect pointed: a host:port, or nothing for any other gateway. */
  redirect = "";
  /** The moment that the player is looking at, which actions carry for the server to rewind to. @type {number?} */
  seen = null;
  /** The world's, as of the last welcome. */
  epoch = 0;
  clock = new Clock();
  inbox = new Inbox();
  outbox = new Outbox();
  #hello;
  #observer;
  /** The names that the page uses, until there is a schema to check them against. @type {[Category, string][]} */
  #names = [];
  /** @type {Uint8Array[]} */
  #frames = [];
  #attempts = 0;
  #hasRolledBack = false;
  #hasSnapshot = false;
  #isDatagramDue = false;
  #hasActedSinceSnapshot = false;

  /**
   * @param {{ account: string, nonce: number, loading: boolean, zones: boolean }} hello
   * @param {Observer} observer
   * @param {(error: unknown) => void} report Gets whatever the page's steps throw.
   */
  constructor(hello, observer, report) {
    this.#hello = { ...hello };
    this.#observer = observer;
    this.predictor = new Predictor(report);
  }

  /**
   * Starts on a new connection, to any gateway. Actions and events carry on where they were. The view holds still until
   * the welcome, when everything in it leaves and the present enters. A scene hides only what is not back in a second.
   * @param {string} [token]
   */
  startConnection(token) {
    const hello = { protocol: PROTOCOL, ...this.#hello, attempt: this.#attempts++, resume: this.login !== undefined };
    this.#frames = [helloFrame({ ...hello, epoch: this.epoch, last_sent: this.outbox.lastSent, token })];
    this.phase = "hello";
  }

  /** A place in the login queue ends with its connection. */
  endConnection() {
    this.queuePosition = null;
  }

  /** Says that a loading client, which has been sent the world, is ready to join. */
  loaded() {
    this.#hello.loading = false;
    if (this.phase !== "loading") return;
    this.phase = "loaded";
    this.#frames.push(loadedFrame());
  }

  /**
   * Refuses a name that the schema lacks: now, or when it arrives.
   * @param {Category} category
   * @param {string} name
   */
  require(category, name) {
    if (this.catalog) this.catalog.require(category, name);
    else this.#names.push([category, name]);
  }

  /** @param {Rule} rule */
  predict(rule) {
    if (this.catalog) checkRule(this.catalog, rule);
    this.predictor.add(rule);
    this.#reconcile();
  }

  /** The newest sample of its account's entity, once that is in the world and obeys this session. */
  get avatar() {
    const sample = this.login?.view.get(this.login.avatar);
    return sample?.label.isOwn && sample.progress().session === this.login?.number ? sample : undefined;
  }

  /**
   * @param {Uint8Array} bytes
   * @param {number} nowMs
   */
  handleFrame(bytes, nowMs) {
    const frame = readFrame(bytes);
    if (frame.type === "redirect") {
      this.redirect = frame.address;
      throw new ClientError("redirected", "the gateway sent this client to another");
    }
    const login = this.phase === "welcomed" ? this.login : undefined;
    if (!login && frame.type === "world") {
      this.#adoptSchema(frame.schema);
      this.phase = "loading";
      // It finished loading on an earlier connection, after this one had said hello.
      if (!this.#hello.loading) this.loaded();
    } else if (!login && frame.type === "queued") {
      this.queuePosition = frame.position;
    } else if (!login && frame.type === "welcome") {
      this.#handleWelcome(frame);
    } else if (login && frame.type === "oversize") {
      this.#handleSnapshot(login, frame.body, false, nowMs);
    } else if (login && frame.type === "events") {
      this.#frames.push(heardFrame(this.inbox.receiveReliable(login.catalog, frame.body)));
    } else if (login && frame.type === "zones") {
      this.zones = frame.zones;
    } else if (login && frame.type === "kicked") {
      throw new ClientError("kicked", frame.reason);
    } else {
      throw malformed("a frame is out of turn");
    }
  }

  /**
   * @param {Uint8Array} bytes
   * @param {number} nowMs
   */
  handleDatagram(bytes, nowMs) {
    if (!this.login || this.phase !== "welcomed") throw malformed("a snapshot is out of turn");
    this.#handleSnapshot(this.login, bytes, true, nowMs);
  }

  /**
   * Takes on a world's settings and constants. Its types must be those that the page began with.
   * @param {Schema} schema
   */
  #adoptSchema(schema) {
    const catalog = Catalog.of(schema);
    if (catalog.json === this.catalog?.json) return this.catalog;
    if (this.catalog && catalog.types !== this.catalog.types) {
      throw new ClientError("mismatch", "the game has changed since this page joined it; load the page again");
    }
    for (const [category, name] of this.#names.splice(0)) catalog.require(category, name);
    for (const rule of this.predictor.rules) checkRule(catalog, rule);
    this.catalog = catalog;
    return catalog;
  }

  /** @param {Frame & { type: "welcome" }} welcome */
  #handleWelcome({ schema, avatar, session: number, tick, epoch }) {
    const catalog = this.#adoptSchema(schema);
    const observer = this.#observer;
    const controlled = this.controlled;
    for (const id of this.login?.view.ids() ?? []) observer.left(id, tick + REFILL_S * catalog.tickRate);
    controlled.clear();
    if (this.login && epoch !== this.epoch) this.#resetAfterRollback(tick);
    this.epoch = epoch;
    this.predictor.markUnsure(this.outbox.sent);
    const view = new Decoder(catalog, tick, {
      sampled(sample) {
        const { id, isOwn } = sample.label;
        if (!isOwn) controlled.delete(id);
        else if (controlled.size < MAX_CONTROLLED) controlled.add(id);
        observer.sampled(sample);
      },
      left(id, tick) {
        controlled.delete(id);
        observer.left(id, tick);
      },
    });
    this.login = { avatar, number, firstNumber: this.login?.firstNumber ?? number, catalog, view };
    this.phase = "welcomed";
    this.queuePosition = null;
    this.#hasSnapshot = false;
    this.#frames.push(readyFrame());
  }

  /**
   * Forgets all that it had under way in an earlier epoch.
   * @param {number} tick The present in the new one.
   */
  #resetAfterRollback(tick) {
    this.login = undefined;
    this.inbox = new Inbox();
    this.outbox = new Outbox();
    this.seen = null;
    this.clock.restart(tick);
    this.predictor.clear();
    this.#hasRolledBack = true;
  }

  /** Whether the world has gone back to an earlier state since the last call. */
  pollRollback() {
    const hasRolledBack = this.#hasRolledBack;
    this.#hasRolledBack = false;
    return hasRolledBack;
  }

  /**
   * @param {Login} login
   * @param {Uint8Array} packet
   * @param {boolean} isDatagram
   * @param {number} nowMs
   */
  #handleSnapshot({ catalog, view }, packet, isDatagram, nowMs) {
    const before = view.tick;
    const unreliableEvents = view.receive(packet, isDatagram);
    if (!unreliableEvents) return;
    this.#hasSnapshot ||= isDatagram;
    for (const event of unreliableEvents) this.inbox.receiveUnreliable(catalog, event);
    if (view.tick > before) {
      this.#isDatagramDue ||= !this.#hasActedSinceSnapshot;
      this.#hasActedSinceSnapshot = false;
    }
    this.outbox.acknowledge(this.avatar?.progress().applied ?? 0, nowMs);
    this.#reconcile();
  }

  #reconcile() {
    if (!this.login || !this.avatar) return;
    const { catalog, view, firstNumber } = this.login;
    const { applied, sent } = this.outbox;
    const samples = [...this.controlled].flatMap((id) => view.get(id) ?? []);
    this.predictor.reconcile(catalog, samples, { firstSession: firstNumber, applied, sent, tick: view.tick });
  }

  /**
   * Tells it the time, by any clock, after giving it what has arrived.
   * @param {number} nowMs
   */
  update(nowMs) {
    if (!this.login) return;
    const { catalog, view } = this.login;
    this.predictor.advance(this.clock.update(nowMs, catalog.tickRate, this.#hasSnapshot ? view.tick : undefined));
    if (!this.avatar) this.clock.startInputs();
  }

  /** Whether it is time for another input, which it then counts as made. It is true once for each tick. */
  inputIsDue() {
    return this.avatar !== undefined && this.clock.takeInput();
  }

  /**
   * Queues an input and predicts its step, or queues an RPC. Returns whether it did.
   * @param {"input" | "RPC"} category
   * @param {string} name
   * @param {unknown} value
   * @param {string} [entity] The avatar, by default.
   */
  queueAction(category, name, value, entity) {
    if (!this.login) return false;
    const { avatar, catalog, view } = this.login;
    const { body, fields } = catalog.writeAction(category, name, value);
    const id = entity === undefined ? avatar : entity;
    const rpc = category === "RPC" ? catalog.rpcs.get(name)?.def : undefined;
    const target = id === avatar ? 0n : bitsOfId(`the entity for ${name}`, id);
    const mayAct = id === avatar || rpc?.open || this.controlled.has(id);
    if (!mayAct) return false;
    if (!rpc && this.outbox.isStalled) return false;
    if (!this.outbox.push(encodeAction(this.seen ?? view.tick, target, body), !rpc?.unreliable)) return false;
    this.#isDatagramDue = true;
    this.#hasActedSinceSnapshot = true;
    if (!rpc) this.predictor.step(id, name, this.outbox.sent, fields);
    return true;
  }

  /** The next frame for the stream. */
  pollFrame() {
    return this.#frames.shift();
  }

  /**
   * The next datagram.
   * @param {number} maxBytes
   * @param {number} nowMs
   */
  pollDatagram(maxBytes, nowMs) {
    if (!this.login || this.phase !== "welcomed" || !this.#isDatagramDue) return undefined;
    this.#isDatagramDue = false;
    return this.outbox.datagram(this.login.view.ack.encode(), maxBytes, nowMs);
  }
}
