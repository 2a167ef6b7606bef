// Opens links: chooses the gateway, and the transport to it.

import { ClientError } from "../errors.js";
import { firstToOpen, within } from "./attempts.js";
import { openWebSocket } from "./websocket.js";
import { openWebTransport } from "./webtransport.js";

/** @import { Attempt } from "./attempts.js" */
/** @import { Link, Transport } from "./link.js" */

const OPENERS = { webtransport: openWebTransport, websocket: openWebSocket };
/**
 * Where UDP is blocked nothing answers. So WebTransport's handshake has only this long, and a few round trips, before a
 * WebSocket races it.
 */
const HEAD_START_MS = 500;
const HEAD_START_ROUND_TRIPS = 3;
/** The second transport never waits longer than this. */
const LONGEST_HEAD_START_MS = 3000;
const OPEN_WITHIN_MS = 8000;

/**
 * An http or https address as its origin and path, with no slash at the end.
 * @param {string} address
 */
function gatewayAt(address) {
  try {
    const { protocol, origin, pathname } = new URL(address);
    return protocol === "http:" || protocol === "https:" ? origin + pathname.replace(/\/+$/, "") : undefined;
  } catch {
    return undefined;
  }
}

/**
 * The page's own gateway. A reverse proxy may have put it under a path, which shows in where this file came from. The
 * page's address would not do, since a page can be in a folder of its own.
 */
export function ownGateway(ownUrl = import.meta.url) {
  const served = ownUrl.match(/^([^?#]*)\/worldmesh\/transport\/dialler\.js/)?.[1];
  return served?.startsWith(`${location.origin}/`) ? served : location.origin;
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
    this.#given = Array.isArray(gateways) ? gateways.flatMap((address) => gatewayAt(address) ?? []) : [];
    if (this.#given.length === 0 || this.#given.length !== gateways.length) {
      throw new TypeError('gateways must be an array of addresses, such as ["http://127.0.0.1:7777"]');
    }
    if (transport !== "auto" && !Object.hasOwn(OPENERS, transport)) {
      throw new TypeError('transport must be "auto", "webtransport" or "websocket"');
    }
    this.#gateways = [...this.#given];
    this.#transports = transport === "auto" ? ["webtransport", "websocket"] : [transport];
  }

  /** All gateways but the present one, with the next one first. */
  get others() {
    return this.#gateways.filter((gateway) => gateway !== this.#gateways[0]);
  }

  /**
   * Turns to the gateway at this host:port, or else to the next.
   * @param {string} address
   */
  nextGateway(address) {
    const [present, ...others] = this.#gateways;
    const sent = address ? gatewayAt(`${new URL(present).protocol}//${address}`) : undefined;
    this.#gateways = [...others, present];
    // A redirect has no path, so one that the game gave for that host holds.
    if (sent) this.turnTo(this.#gateways.find((gateway) => new URL(gateway).origin === sent) ?? sent);
  }

  /** @param {string} gateway */
  turnTo(gateway) {
    this.#gateways = [gateway, ...this.#gateways.filter((other) => other !== gateway && this.#given.includes(other))];
  }

  /**
   * Tries a transport last from now on, because this network does not seem to carry it.
   * @param {Transport} transport
   */
  demote(transport) {
    this.#transports = [...this.#transports.filter((other) => other !== transport), transport];
  }

  /**
   * Tries the first transport, and the second too once that has failed or had its head start.
   * @param {AbortSignal} cancelled
   * @returns {Promise<Link>}
   */
  async open(cancelled, gateway = this.#gateways[0]) {
    const transports = this.#transports;
    const [first, second] = transports;
    const startedAtMs = performance.now();
    let startSecond = () => {};
    /** @type {Promise<void>} */
    const secondIsDue = new Promise((resolve) => {
      startSecond = resolve;
    });
    const timers = [setTimeout(startSecond, LONGEST_HEAD_START_MS)];
    let awaitsUdp = false;
    const answeredByTcp = () => {
      awaitsUdp = true;
      timers.push(setTimeout(startSecond, HEAD_START_MS + HEAD_START_ROUND_TRIPS * (performance.now() - startedAtMs)));
    };
    /** @type {Attempt} */
    const openFirst = async (race) => {
      try {
        return await within(OPEN_WITHIN_MS, race, (signal) => OPENERS[first](gateway, signal, answeredByTcp));
      } catch (error) {
        if (!race.aborted) awaitsUdp = false;
        startSecond();
        throw error;
      }
    };
    /** @type {Attempt} */
    const openSecond = async (race) => {
      await secondIsDue;
      return within(OPEN_WITHIN_MS, race, (signal) => OPENERS[second](gateway, signal));
    };
    try {
      const link = await firstToOpen(second ? [openFirst, openSecond] : [openFirst], cancelled);
      if (awaitsUdp && link.transport !== first) this.demote(first);
      return link;
    } catch (error) {
      const errors = error instanceof AggregateError ? error.errors : [error];
      const problems = errors.map((error, index) => `${transports[index]}: ${error?.message ?? error}`);
      throw new ClientError("transport", `${gateway} could not be reached (${problems.join("; ")})`);
    } finally {
      for (const timer of timers) clearTimeout(timer);
    }
  }
}
