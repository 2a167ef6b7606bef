// A link over WebTransport: frames on one stream, and real datagrams.
//
// Every promise that the browser hands out gets a handler, since a closing session rejects them all.

import { ClientError, closedWith } from "../errors.js";
import { FrameSplitter, withLength } from "./framing.js";
import { MAX_DATAGRAM, MAX_UNSENT, rejectOnAbort } from "./link.js";

/** @import { Link } from "./link.js" */

/** A datagram must have room for an acknowledgement and the longest action. */
const MIN_DATAGRAM = 600;
/** The datagrams that the browser should keep while the page is busy. By default it may keep only one. */
const BACKLOG = 256;
/** How long the code of a close may trail the end of the stream. */
const CODE_WITHIN_MS = 250;

function ignore() {}

/**
 * The certificates to pin. They rotate, so they are fetched for each connection. None means a publicly trusted one.
 * @param {string} gateway
 * @param {AbortSignal} signal
 * @returns {Promise<WebTransportOptions>}
 */
async function pins(gateway, signal) {
  const response = await fetch(`${gateway}/certificate`, { cache: "no-store", signal });
  if (!response.ok) throw new Error(`its certificate could not be fetched (${response.status})`);
  /** @type {{ sha256: string[] }} */
  const { sha256 } = await response.json();
  /** @param {string} hex */
  const toBytes = (hex) => Uint8Array.from(hex.match(/../g) ?? [], (pair) => Number.parseInt(pair, 16));
  const serverCertificateHashes = sha256.map((hex) => ({ algorithm: "sha-256", value: toBytes(hex) }));
  return sha256.length > 0 ? { serverCertificateHashes } : {};
}

/**
 * A function that writes without waiting, and returns false if too much has yet to be sent.
 * @param {WritableStream} writable
 */
function writerTo(writable) {
  const writer = writable.getWriter();
  let unsent = 0;
  return (/** @type {Uint8Array} */ bytes) => {
    if (unsent > MAX_UNSENT) return false;
    unsent += bytes.length;
    writer.write(bytes).then(() => {
      unsent -= bytes.length;
    }, ignore);
    return true;
  };
}

/**
 * Reads until the stream ends or fails.
 * @param {ReadableStream} readable
 * @param {(chunk: Uint8Array) => void} take
 */
async function drain(readable, take) {
  const reader = readable.getReader();
  for (let read = await reader.read(); !read.done; read = await reader.read()) take(read.value);
}

/**
 * @param {string} gateway
 * @param {AbortSignal} signal
 * @param {() => void} [answeredByTcp] Called when only the handshake over UDP is left.
 * @returns {Promise<Link>}
 */
export async function openWebTransport(gateway, signal, answeredByTcp) {
  if (typeof WebTransport === "undefined") throw new Error("this browser lacks it, or the page is no secure context");
  const options = await pins(gateway, signal);
  answeredByTcp?.();
  const startedAtMs = performance.now();
  const { hostname, port, protocol, pathname } = new URL(`${gateway}/play`);
  const url = `https://${hostname}:${port || (protocol === "https:" ? 443 : 80)}${pathname}`;
  const session = new WebTransport(url, options);
  const closed = session.closed.then(
    ({ closeCode }) => closedWith(closeCode ?? 0),
    () => new ClientError("transport", "the connection was lost"),
  );
  /** @param {number} closeCode */
  const close = (closeCode) => {
    try {
      session.close({ closeCode });
    } catch {
      // Some browsers throw if it has failed already.
    }
  };
  try {
    const opening = session.ready.then(() => session.createBidirectionalStream());
    const link = linkOver(session, await Promise.race([opening, rejectOnAbort(signal)]), closed, close);
    return Object.assign(link, { gateway, openedInMs: performance.now() - startedAtMs });
  } catch (error) {
    close(0);
    throw error;
  }
}

/**
 * @param {WebTransport} session
 * @param {WebTransportBidirectionalStream} stream
 * @param {Promise<ClientError>} closed
 * @param {Link["close"]} close
 * @returns {Omit<Link, "gateway" | "openedInMs">}
 */
function linkOver(session, stream, closed, close) {
  // The standard has renamed parts of this, and browsers differ in which names they have.
  const datagrams = /** @type {any} */ (session.datagrams);
  datagrams["incomingMaxBufferedDatagrams" in datagrams ? "incomingMaxBufferedDatagrams" : "incomingHighWaterMark"] =
    BACKLOG;
  const write = writerTo(stream.writable);
  const sendDatagram = writerTo(datagrams.createWritable?.() ?? datagrams.writable);
  if (datagrams.maxDatagramSize < MIN_DATAGRAM) throw new Error("its datagrams are too small");
  /** @type {((error: ClientError) => void) | undefined} */
  let end;
  return {
    transport: "webtransport",
    // A browser drops a larger one without a word, and the limit can change with the path.
    get maxDatagram() {
      return Math.min(datagrams.maxDatagramSize ?? MAX_DATAGRAM, MAX_DATAGRAM);
    },
    sendFrame(frame) {
      if (!write(withLength(frame))) end?.(new ClientError("transport", "the gateway has stopped reading"));
    },
    sendDatagram,
    close,
    listen({ frame, datagram, ended }) {
      end = ended;
      closed.then(ended);
      drain(datagrams.readable, datagram).catch(ignore);
      const splitter = new FrameSplitter();
      /** @param {unknown} error */
      const stopped = (error) => {
        if (error instanceof ClientError) ended(error);
        else setTimeout(ended, CODE_WITHIN_MS, new ClientError("transport", "the gateway ended its stream"));
      };
      drain(stream.readable, (chunk) => {
        for (const whole of splitter.split(chunk)) frame(whole);
      }).then(stopped, stopped);
    },
  };
}
