// Stands in for a browser's timers and transports. Nothing here opens a socket.

import { toText } from "../src/bytes.js";
import { FrameSplitter, withLength } from "../src/transport/framing.js";
import { frame, Gateway, TICK_MS } from "./gateway.js";
import { vectors } from "./vectors.js";

export const ORIGIN = "http://gateway.test:7777";
const PIN = "0aff";

const settle = () => new Promise(setImmediate);

export class Browser {
  nowMs = 0;
  gateway = new Gateway();
  /** How each transport meets a new connection: "open", "refuse" or "ignore". */
  answers = { webtransport: "open", websocket: "open" };
  /** Whether datagrams are written by `createWritable`, as newer browsers have it, and how large they may be. */
  datagrams = { hasCreateWritable: false, maxDatagramSize: 1024, areLost: false };
  /** As in a hidden tab, no timer fires sooner than this. */
  throttleMs = 0;
  /** While set, the gateway welcomes nobody by itself. */
  holdsLogins = false;
  /** Every connection that was asked for, and what came of it. One with `isSilent` is sent no snapshots. */
  connections = [];
  fetched = [];
  reported = [];
  #timers = new Map();
  #nextTickMs = 0;

  /** Installs itself until the end of the test. */
  constructor(test) {
    const globals = {
      location: { origin: ORIGIN },
      performance: { now: () => this.nowMs },
      reportError: (error) => this.reported.push(error),
      fetch: async (url) => {
        this.fetched.push(url);
        return { ok: true, json: async () => ({ sha256: [PIN] }) };
      },
      setTimeout: (callback, ms, ...values) => this.#schedule(() => callback(...values), ms, false),
      setInterval: (callback, ms) => this.#schedule(callback, ms, true),
      clearTimeout: (timer) => this.#timers.delete(timer),
      clearInterval: (timer) => this.#timers.delete(timer),
      WebSocket: webSocket(this),
      WebTransport: webTransport(this),
    };
    for (const [name, value] of Object.entries(globals)) {
      const real = Object.getOwnPropertyDescriptor(globalThis, name);
      Object.defineProperty(globalThis, name, { value, configurable: true, writable: true });
      test.after(() => (real ? Object.defineProperty(globalThis, name, real) : delete globalThis[name]));
    }
    test.mock.method(Math, "random", () => 0.5);
  }

  get timers() {
    return this.#timers.size;
  }

  get connection() {
    return this.connections.at(-1);
  }

  #schedule(callback, ms, repeats) {
    const timer = { callback, ms, repeats };
    this.#timers.set(timer, this.nowMs + Math.max(ms, this.throttleMs));
    return timer;
  }

  async pass(ms) {
    for (const endMs = this.nowMs + ms; ; ) {
      await settle();
      const dueMs = Math.min(this.#nextTickMs, ...this.#timers.values());
      this.nowMs = Math.min(dueMs, endMs);
      if (dueMs > endMs) return;
      const [timer] = [...this.#timers].find(([, atMs]) => atMs === dueMs) ?? [];
      if (timer) {
        if (timer.repeats) this.#timers.set(timer, dueMs + Math.max(timer.ms, this.throttleMs));
        else this.#timers.delete(timer);
        timer.callback();
      } else {
        this.#nextTickMs += TICK_MS;
        const playing = this.connections.findLast(({ isReady }) => isReady);
        if (playing && !playing.isSilent) playing.sendDatagram(this.gateway.run());
        else this.gateway.tick++;
      }
    }
  }

  /** The gateway's end of a connection. */
  accept(connection) {
    this.connections.push(Object.assign(connection, { atMs: this.nowMs }));
    connection.takeDatagram = (datagram) => this.gateway.receive(datagram);
    connection.takeFrame = (bytes) => {
      if (bytes[0] === 1) connection.hello = JSON.parse(toText(bytes.subarray(1)));
      if (bytes[0] === 1 && connection.hello.loading) connection.sendFrame(frame(8, vectors.schema));
      else if ([1, 9].includes(bytes[0]) && !this.holdsLogins) connection.sendFrame(this.gateway.welcome());
      connection.isReady ||= bytes[0] === 3;
    };
    return connection;
  }
}

function webSocket(browser) {
  return class {
    static OPEN = 1;
    readyState = 0;
    bufferedAmount = 0;

    constructor(url) {
      const deliver = (bytes) => queueMicrotask(() => this.onmessage?.({ data: bytes.slice().buffer }));
      this.peer = browser.accept({
        transport: "websocket",
        url,
        sendFrame: deliver,
        sendDatagram: (datagram) => deliver(Uint8Array.of(0, ...datagram)),
        close: (code) => this.#end(code === undefined ? 1006 : 4000 + code),
      });
      if (browser.answers.websocket === "refuse") this.#end(1006);
      if (browser.answers.websocket !== "open") return;
      this.readyState = 1;
      queueMicrotask(() => this.onopen());
    }

    #end(code) {
      this.readyState = 3;
      this.peer.isReady = false;
      queueMicrotask(() => this.onclose({ code }));
    }

    send(message) {
      if (this.readyState !== 1) browser.reported.push(new Error("the socket is not open"));
      if (message[0] === 0) this.peer.takeDatagram(message.subarray(1));
      else this.peer.takeFrame(message);
    }

    close(code) {
      this.peer.closedWith = code - 4000;
      this.#end(code);
    }
  };
}

function readable() {
  const pipe = {};
  pipe.readable = new ReadableStream({ start: (controller) => Object.assign(pipe, { controller }) });
  return pipe;
}

function webTransport(browser) {
  return class {
    #end;

    constructor(url, options) {
      const stream = readable();
      const datagrams = readable();
      const splitter = new FrameSplitter();
      const { hasCreateWritable, maxDatagramSize, areLost } = browser.datagrams;
      this.peer = browser.accept({
        transport: "webtransport",
        url,
        options,
        sendFrame(frame) {
          const bytes = withLength(frame);
          for (const chunk of [bytes.subarray(0, 3), bytes.subarray(3)]) stream.controller.enqueue(chunk);
        },
        sendDatagram: (datagram) => areLost || datagrams.controller.enqueue(datagram),
        close: (code) => this.#end(code),
      });
      const failure = new Error("the session is closed");
      this.closed = new Promise((resolve, reject) => {
        this.#end = (closeCode) => {
          this.peer.isReady = false;
          for (const { controller } of [stream, datagrams]) controller.error(failure);
          if (closeCode === undefined) reject(failure);
          else resolve({ closeCode });
        };
      });
      this.ready =
        browser.answers.webtransport === "open" ? Promise.resolve() : this.closed.then(() => Promise.reject(failure));
      if (browser.answers.webtransport === "refuse") this.#end();
      const outgoing = new WritableStream({
        write: (datagram) => datagram.length <= maxDatagramSize && this.peer.takeDatagram(datagram),
      });
      const writer = hasCreateWritable ? { createWritable: () => outgoing } : { writable: outgoing };
      this.datagrams = { readable: datagrams.readable, maxDatagramSize, ...writer };
      const writable = new WritableStream({ write: (chunk) => [...splitter.split(chunk)].map(this.peer.takeFrame) });
      this.createBidirectionalStream = async () => ({ readable: stream.readable, writable });
    }

    close({ closeCode }) {
      this.peer.closedWith = closeCode;
      this.#end(closeCode);
    }
  };
}
