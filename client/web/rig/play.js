// A session and a scene, joined to the stand-in gateway by a network of whole ticks, on a clock of its own.

import { Callbacks } from "../src/callbacks.js";
import { Scene } from "../src/scene/scene.js";
import { Session } from "../src/session.js";
import { AVATAR, Gateway, TICK_MS } from "./gateway.js";

export function newSession(hello = {}, observer = { sampled() {}, left() {} }, report = assertNone) {
  const session = new Session({ account: "ada", nonce: 7, loading: false, zones: false, ...hello }, observer, report);
  session.startConnection();
  return session;
}

function assertNone(error) {
  throw error;
}

export class Play {
  nowMs = 0;
  gateway = new Gateway();
  /** The ticks that the client's datagrams take. */
  lag = 0;
  /** What the page's code threw. */
  reported = [];
  callbacks = new Callbacks(assertNone);
  scene = new Scene(this.callbacks);
  session = newSession({}, this.scene, (error) => this.reported.push(error));
  #air = [];

  constructor() {
    this.session.handleFrame(this.gateway.welcome(), 0);
  }

  get avatar() {
    return this.scene.entity(AVATAR);
  }

  predict(step, tolerance = 1e-4) {
    this.session.predict({ kind: "Walker", component: "Motion", input: "Controls", step, tolerance });
  }

  input(pace, entity) {
    return this.session.queueAction("input", "Controls", { heading: 0, pace }, entity);
  }

  resume() {
    this.#air = [];
    this.session.startConnection();
    this.session.handleFrame(this.gateway.welcome(), this.nowMs);
  }

  /** Runs ticks, with two frames in each. `act` comes after a tick's snapshot, and `draw` after each frame. */
  run(ticks, { act, draw, isLost } = {}) {
    for (let tick = 0; tick < ticks; tick++) {
      while (this.#air[0]?.due <= this.gateway.tick) this.gateway.receive(this.#air.shift().datagram);
      const snapshot = this.gateway.run();
      if (!isLost?.(tick)) this.session.handleDatagram(snapshot, this.nowMs);
      for (const isFirst of [true, false]) {
        this.session.update(this.nowMs);
        this.scene.update(this.session);
        if (isFirst) act?.(tick);
        const datagram = this.session.pollDatagram(1000, this.nowMs);
        if (datagram) this.#air.push({ due: this.gateway.tick + this.lag, datagram });
        draw?.();
        this.nowMs += TICK_MS / 2;
      }
    }
  }
}
