// Opens links: chooses the gateway, and the transport to it.

import { ClientError } from "../errors.js";
import { openWebSocket } from "./websocket.js";
import { openWebTransport } from "./webtransport.js";

/** @import { Link, Transport } from "./link.js" */

const OPENERS = { webtransport: openWebTransport, websocket: openWebSocket };
/** Where UDP is blocked nothing answers, so this is how long a player waits for the fallback. */
const FALL_BACK_AFTER_MS = 3000;
const OPEN_WITHIN_MS = 8000;

/**
 * The origin of an http or https address.
 * @param {string} address
 */
function originOf(address) {
  try {
    const { protocol, origin } = new URL(address);
    return protocol === "http:" || protocol === "https:" ? origin : undefined;
  } catch {
    return undefined;
  }
}

export class Dialler {
  #given;
  /** The present one comes first. They are those that were given, and the last that the client was sent to. */
  #gateways;
  /** In the order in which to try them. @type {Transport[]} */
  #transports;

  /**
   * @param {string[]} gateways
   * @param {Transport | "auto"} transport
   */
  constructor(gateways, transport) {
    this.#given = Array.isArray(gateways) ? gateways.flatMap((address) => originOf(address) ?? []) : [];
    if (this.#given.length === 0 || this.#given.length !== gateways.length) {
      throw new TypeError('gateways must be an array of origins, such as ["http://127.0.0.1:7777"]');
    }
    if (transport !== "auto" && !Object.hasOwn(OPENERS, transport)) {
      throw new TypeError('transport must be "auto", "webtransport" or "websocket"');
    }
    this.#gateways = [...this.#given];
    this.#transports = transport === "auto" ? ["webtransport", "websocket"] : [transport];
  }

  /**
   * Turns to the gateway at this host:port, or else to the next.
   * @param {string} address
   */
  nextGateway(address) {
    const [present, ...others] = this.#gateways;
    const sent = address ? originOf(`${new URL(present).protocol}//${address}`) : undefined;
    this.#gateways = [...others, present];
    if (sent) this.#gateways = [sent, ...this.#gateways.filter((it) => it !== sent && this.#given.includes(it))];
  }

  /**
   * Tries a transport last from now on, because this network does not seem to carry it.
   * @param {Transport} transport
   */
  demote(transport) {
    this.#transports = [...this.#transports.filter((other) => other !== transport), transport];
  }

  /**
   * @param {AbortSignal} cancelled
   * @returns {Promise<Link>}
   */
  async open(cancelled) {
    const [origin] = this.#gateways;
    const transports = this.#transports;
    const problems = [];
    /** @type {Transport | undefined} */
    let unanswered;
    for (const transport of transports) {
      if (cancelled.aborted) break;
      const attempt = new AbortController();
      const giveUp = () => attempt.abort(new Error("no answer"));
      const timer = setTimeout(giveUp, transport === transports.at(-1) ? OPEN_WITHIN_MS : FALL_BACK_AFTER_MS);
      cancelled.addEventListener("abort", giveUp);
      try {
        const link = await OPENERS[transport](origin, attempt.signal);
        if (unanswered) this.demote(unanswered);
        return link;
      } catch (error) {
        if (attempt.signal.aborted) unanswered = transport;
        problems.push(`${transport}: ${error instanceof Error ? error.message : error}`);
      } finally {
        clearTimeout(timer);
        cancelled.removeEventListener("abort", giveUp);
      }
    }
    throw new ClientError("transport", `${origin} could not be reached (${problems.join("; ")})`);
  }
}
