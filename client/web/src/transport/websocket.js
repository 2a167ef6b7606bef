// A link over a WebSocket. A message that starts with 0 holds a datagram, and any other is one frame.

import { ClientError, closedWith, malformed } from "../errors.js";
import { MAX_GATEWAY_FRAME } from "../frames.js";
import { MAX_DATAGRAM, MAX_UNSENT, rejectOnAbort } from "./link.js";

/** @import { Link } from "./link.js" */

/** The close codes that are an application's own start here. */
const FIRST_CODE = 4000;

/**
 * @param {string} gateway
 * @param {AbortSignal} signal
 * @returns {Promise<Link>}
 */
export async function openWebSocket(gateway, signal) {
  const startedAtMs = performance.now();
  const socket = new WebSocket(`${gateway.replace(/^http/, "ws")}/play`);
  socket.binaryType = "arraybuffer";
  /** @type {Promise<ClientError>} */
  const closed = new Promise((resolve) => {
    socket.onclose = ({ code }) => resolve(closedWith(code - FIRST_CODE));
  });
  try {
    const opened = new Promise((resolve) => {
      socket.onopen = () => resolve(true);
    });
    const isOpen = await Promise.race([opened, closed.then(() => false), rejectOnAbort(signal)]);
    if (!isOpen) throw new Error("the connection was refused");
  } catch (error) {
    socket.close();
    throw error;
  }
  /** @type {((error: ClientError) => void) | undefined} */
  let end;
  // Sending on a socket that is closing puts an error in the browser's log.
  const isOpen = () => socket.readyState === WebSocket.OPEN;
  return {
    transport: "websocket",
    gateway,
    openedInMs: performance.now() - startedAtMs,
    maxDatagram: MAX_DATAGRAM,
    sendFrame(frame) {
      if (socket.bufferedAmount > 2 * MAX_UNSENT)
        end?.(new ClientError("transport", "the gateway has stopped reading"));
      else if (isOpen()) socket.send(frame.slice());
    },
    sendDatagram(datagram) {
      if (isOpen() && socket.bufferedAmount <= MAX_UNSENT) socket.send(Uint8Array.of(0, ...datagram));
    },
    close: (code) => socket.close(FIRST_CODE + code),
    listen({ frame, datagram, ended }) {
      end = ended;
      closed.then(ended);
      socket.onmessage = ({ data }) => {
        if (!(data instanceof ArrayBuffer) || data.byteLength > MAX_GATEWAY_FRAME) {
          ended(malformed("a message is text, or is too long"));
          return;
        }
        const message = new Uint8Array(data);
        if (message[0] === 0) datagram(message.subarray(1));
        else frame(message);
      };
    },
  };
}
