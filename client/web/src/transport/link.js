// What the transports have in common: one open connection, which carries frames and datagrams.

/** @import { ClientError } from "../errors.js" */

/** @typedef {"webtransport" | "websocket"} Transport */

/**
 * @typedef {object} Link
 * @property {Transport} transport
 * @property {string} gateway The address that was dialled.
 * @property {number} openedInMs How long its handshakes took.
 * @property {number} maxDatagram In bytes.
 * @property {(frame: Uint8Array) => void} sendFrame
 * @property {(datagram: Uint8Array) => void} sendDatagram One that cannot be sent is lost like any other.
 * @property {(code: number) => void} close
 * @property {(listener: Listener) => void} listen Starts to deliver what arrives. Call it before sending.
 */

/**
 * @typedef {object} Listener It may be called after the link has ended, and never throws.
 * @property {(frame: Uint8Array) => void} frame
 * @property {(datagram: Uint8Array) => void} datagram
 * @property {(error: ClientError) => void} ended
 */

/** A datagram of this size fits on any path. */
export const MAX_DATAGRAM = 1000;
/** The most bytes that may wait to be sent. Past it, a link takes no more datagrams, and a frame ends it. */
export const MAX_UNSENT = 64 << 10;

/**
 * A promise that is only ever rejected, once `signal` is aborted.
 * @param {AbortSignal} signal
 * @returns {Promise<never>}
 */
export function rejectOnAbort(signal) {
  return new Promise((_, reject) => {
    signal.throwIfAborted();
    signal.addEventListener("abort", () => reject(signal.reason), { once: true });
  });
}
