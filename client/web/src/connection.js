// Carries a session over one link after another, until it ends for good.

import { ClientError, closeCodeOf, isPassing } from "./errors.js";
import { Meter } from "./meter.js";
import { SilenceWatch } from "./silence.js";
import { fetchToken } from "./token.js";
import { backOffMs, pause } from "./transport/attempts.js";
import { openSpare } from "./transport/spare.js";

/** @import { Session } from "./session.js" */
/** @import { TokenSource } from "./token.js" */
/** @import { Dialler } from "./transport/dialler.js" */
/** @import { Link } from "./transport/link.js" */

/** How long a spare link that has opened waits for the silent one. What ends an outage often reaches both at once. */
const LAST_LOOK_MS = 20;
/** How long attempts may go on failing. */
const JOIN_WITHIN_MS = 15_000;
const RESUME_WITHIN_MS = 60_000;

/**
 * @typedef {object} Owner
 * @property {() => void} received The session has taken in a frame or a datagram.
 * @property {(error: ClientError) => void} dropped A link was lost or could not be opened, and another will be tried.
 */

function fellSilent() {
  return new ClientError("transport", "the gateway fell silent");
}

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
  /** Ends the present link. @type {((error: ClientError) => void) | undefined} */
  #interrupt;
  /** What has replaced a silent link, until it is served. @type {{ link: Link, token?: string } | undefined} */
  #spare;
  /** The attempts that have failed since the client last played or waited in a queue, and when the first did. */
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
    const error = await this.#serveLinks();
    this.#spare?.link.close(closeCodeOf(error));
    return error;
  }

  /** @returns {Promise<ClientError>} */
  async #serveLinks() {
    const { signal } = this.#closing;
    while (!signal.aborted) {
      /** @type {ClientError} */
      const error = await this.#attempt(signal).catch((error) => error);
      if (signal.aborted) break;
      if (this.#failures === 0) this.#failingSinceMs = performance.now();
      const timeoutMs = this.#session.login ? RESUME_WITHIN_MS : JOIN_WITHIN_MS;
      if (!isPassing(error) || performance.now() - this.#failingSinceMs >= timeoutMs) return error;
      const pauseMs = backOffMs(this.#failures++);
      this.#owner.dropped(error);
      if (this.#spare) continue;
      this.#dialler.nextGateway(error.code === "redirected" ? this.#session.redirect : "");
      await pause(pauseMs, signal);
    }
    return signal.reason;
  }

  /** @param {AbortSignal} cancelled */
  async #attempt(cancelled) {
    const spare = this.#spare;
    this.#spare = undefined;
    if (spare) return this.#serve(spare.link, spare.token);
    const token = await this.#fetchToken(cancelled);
    return this.#serve(await this.#dialler.open(cancelled), token);
  }

  /**
   * Every resume is a login, and the last token may have expired.
   * @param {AbortSignal} cancelled
   */
  #fetchToken(cancelled) {
    return this.#tokens === undefined ? undefined : fetchToken(this.#tokens, cancelled);
  }

  /**
   * Opens a spare link, and ends the silent one in its favour. Until then it says nothing on the spare, because a hello
   * would take the avatar from the first.
   * @param {Link} silent
   * @param {number} roundTripMs
   * @param {AbortSignal} cancelled Aborted when the silent link speaks or ends.
   */
  async #replace(silent, roundTripMs, cancelled) {
    for (let failures = 0; !cancelled.aborted; failures++) {
      try {
        const token = await this.#fetchToken(cancelled);
        const link = await openSpare(this.#dialler, silent, roundTripMs, cancelled);
        await pause(LAST_LOOK_MS, cancelled);
        if (cancelled.aborted) return link.close(0);
        this.#spare = { link, token };
        this.#dialler.turnTo(link.gateway);
        this.#interrupt?.(fellSilent());
      } catch {
        // An outage cuts off the login service too.
        await pause(backOffMs(failures), cancelled);
      }
    }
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
    let hasDatagram = false;
    let isWelcomed = false;
    return new Promise((resolve) => {
      /** @param {ClientError} error */
      const end = (error) => {
        if (this.link !== link) return;
        this.link = undefined;
        session.endConnection();
        silence.stop();
        link.close(closeCodeOf(error));
        if (isWelcomed && isPassing(error)) this.disconnects++;
        resolve(error);
      };
      const silence = new SilenceWatch(session, {
        dial: (roundTripMs, cancelled) => {
          if (!hasDatagram) this.#dialler.demote(link.transport);
          this.#replace(link, roundTripMs, cancelled);
        },
        giveUp: () => end(fellSilent()),
      });
      /** @type {(bytes: Uint8Array, isDatagram: boolean) => void} */
      const receive = (bytes, isDatagram) => {
        if (this.link !== link) return;
        const nowMs = performance.now();
        this.bytesIn.add(bytes.length, nowMs);
        // Frames alone are no sign of life once snapshots are due, since a path can lose only its datagrams.
        if (isDatagram || !isWelcomed) silence.heard(nowMs);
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
        if ((isWelcomed && session.avatar) || session.queuePosition !== null) this.#failures = 0;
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
