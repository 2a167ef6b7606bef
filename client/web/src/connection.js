// Carries a session over one link after another, until it ends for good.

import { ClientError, closeCodeOf, isPassing } from "./errors.js";
import { Meter } from "./meter.js";
import { fetchToken } from "./token.js";

/** @import { Session } from "./session.js" */
/** @import { TokenSource } from "./token.js" */
/** @import { Dialler } from "./transport/dialler.js" */
/** @import { Link } from "./transport/link.js" */

/**
 * How long a gateway may be silent. It sends something every tick once it has welcomed a client. Before that it has
 * deadlines of its own, which these outlast.
 */
const SILENCE_MS = { hello: 35_000, loading: 125_000, loaded: 155_000, welcomed: 2000 };
const CHECK_EVERY_MS = 125;
/** Several checks must find a silence too long, so that a page that was itself held up first reads what has come. */
const CHECKS = 3;
/** The pause before an attempt starts at this, and doubles up to the longest. */
const FIRST_PAUSE_MS = 100;
const LONGEST_PAUSE_MS = 4000;
/** How long attempts may go on failing. */
const JOIN_WITHIN_MS = 15_000;
const RESUME_WITHIN_MS = 60_000;

/**
 * @typedef {object} Owner
 * @property {() => void} received The session has taken in a frame or a datagram.
 * @property {(error: ClientError) => void} dropped A link was lost or could not be opened, and another will be tried.
 */

export class Connection {
  /** @type {Link | undefined} */
  link;
  disconnects = 0;
  welcomes = 0;
  bytesIn = new Meter();
  bytesOut = new Meter();
  #session;
  #dialler;
  #owner;
  #tokens;
  #closing = new AbortController();
  /** Ends the present link, or the present pause. @type {((error: ClientError) => void) | undefined} */
  #interrupt;
  /** The attempts that have failed since the avatar was last in view, and when the first did. */
  #failures = 0;
  #failingSinceMs = 0;

  /**
   * @param {Session} session
   * @param {Dialler} dialler
   * @param {Owner} owner
   * @param {TokenSource} [tokens]
   */
  constructor(session, dialler, owner, tokens) {
    this.#tokens = tokens;
    this.#session = session;
    this.#dialler = dialler;
    this.#owner = owner;
  }

  /**
   * Connects, and resumes after each drop. Gives the reason why it stopped.
   * @returns {Promise<ClientError>}
   */
  async run() {
    const { signal } = this.#closing;
    while (!signal.aborted) {
      /** @type {ClientError} */
      const error = await this.#attempt(signal).catch((error) => error);
      if (signal.aborted) break;
      if (this.#failures === 0) this.#failingSinceMs = performance.now();
      const timeoutMs = this.#session.login ? RESUME_WITHIN_MS : JOIN_WITHIN_MS;
      if (!isPassing(error) || performance.now() - this.#failingSinceMs >= timeoutMs) return error;
      this.#dialler.nextGateway(error.code === "redirected" ? this.#session.redirect : "");
      // Spread out, so that the players of a gateway that has died do not all come back at once.
      const pauseMs = Math.min(FIRST_PAUSE_MS * 2 ** this.#failures++, LONGEST_PAUSE_MS) * (0.5 + Math.random() / 2);
      await new Promise((resolve) => {
        const timer = setTimeout(resolve, pauseMs);
        this.#interrupt = () => resolve(clearTimeout(timer));
        this.#owner.dropped(error);
      });
    }
    return signal.reason;
  }

  /** @param {AbortSignal} cancelled */
  async #attempt(cancelled) {
    // Every resume is a login, and the last token may have expired.
    const token = this.#tokens === undefined ? undefined : await fetchToken(this.#tokens, cancelled);
    return this.#serve(await this.#dialler.open(cancelled), token);
  }

  /**
   * Stops for good.
   * @param {ClientError} error
   */
  close(error) {
    this.#closing.abort(error);
    this.#interrupt?.(error);
  }

  /**
   * Gives the reason why the link ended.
   * @param {Link} link
   * @param {string} [token]
   * @returns {Promise<ClientError>}
   */
  #serve(link, token) {
    const session = this.#session;
    let heardAtMs = performance.now();
    let failedChecks = 0;
    let hasDatagram = false;
    let isWelcomed = false;
    return new Promise((resolve) => {
      /** @param {ClientError} error */
      const end = (error) => {
        if (this.link !== link) return;
        this.link = undefined;
        clearInterval(watchdog);
        link.close(closeCodeOf(error));
        if (isWelcomed && isPassing(error)) this.disconnects++;
        resolve(error);
      };
      const watchdog = setInterval(() => {
        const allowedMs = SILENCE_MS[session.phase] + 2 * Math.min(session.outbox.roundTripMs ?? 500, 500);
        if (performance.now() - heardAtMs <= allowedMs || ++failedChecks < CHECKS) return;
        if (isWelcomed && !hasDatagram) this.#dialler.demote(link.transport);
        end(new ClientError("transport", "the gateway fell silent"));
      }, CHECK_EVERY_MS);
      /** @type {(bytes: Uint8Array, isDatagram: boolean) => void} */
      const receive = (bytes, isDatagram) => {
        if (this.link !== link) return;
        const nowMs = performance.now();
        this.bytesIn.add(bytes.length, nowMs);
        // Frames alone are no sign of life once snapshots are due, since a path can lose only its datagrams.
        if (isDatagram || !isWelcomed) {
          heardAtMs = nowMs;
          failedChecks = 0;
        }
        hasDatagram ||= isDatagram;
        try {
          if (isDatagram) session.handleDatagram(bytes, nowMs);
          else session.handleFrame(bytes, nowMs);
        } catch (cause) {
          end(cause instanceof ClientError ? cause : new ClientError("protocol", `${cause}`, { cause }));
          return;
        }
        if (!isWelcomed && session.phase === "welcomed") {
          isWelcomed = true;
          this.welcomes++;
        }
        if (isWelcomed && session.avatar) this.#failures = 0;
        this.#owner.received();
      };
      this.link = link;
      this.#interrupt = end;
      link.listen({ frame: (bytes) => receive(bytes, false), datagram: (bytes) => receive(bytes, true), ended: end });
      if (this.#closing.signal.aborted) end(this.#closing.signal.reason);
      session.startConnection(token);
      this.flush();
    });
  }

  /** Sends what the session has to send. */
  flush() {
    const link = this.link;
    const session = this.#session;
    const nowMs = performance.now();
    if (!link) return;
    for (let frame = session.pollFrame(); frame; frame = session.pollFrame()) {
      this.bytesOut.add(frame.length, nowMs);
      link.sendFrame(frame);
    }
    const datagram = session.pollDatagram(link.maxDatagram, nowMs);
    if (!datagram) return;
    this.bytesOut.add(datagram.length, nowMs);
    link.sendDatagram(datagram);
  }
}
