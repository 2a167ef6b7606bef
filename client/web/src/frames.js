// The frames of the reliable stream: a tag byte and a body. A transport adds their lengths, if it needs them.

import { fromText, toText } from "./bytes.js";
import { malformed } from "./errors.js";

/** @import { Schema } from "./schema/types.js" */

export const PROTOCOL = 2;
export const MAX_GATEWAY_FRAME = 4 << 20;
const MAX_ADDRESS = 260;
const MAX_REASON = 512;
const MAX_ZONES_SIDE = 33;
const LAST_POSITION = 2 ** 32 - 1;

/**
 * @typedef {object} Zones Which zones run the cells around the avatar.
 * @property {number} owner The zone that runs the avatar.
 * @property {number} x The lowest cell along x.
 * @property {number} z The lowest cell along z.
 * @property {number} side How many cells there are along each.
 * @property {number[]} cells At `i + j * side`, the zone of the cell (`x + i`, `z + j`), or 0 if it is unknown.
 */

/**
 * @typedef {{ type: "welcome", schema: Schema, avatar: string, session: number, tick: number, epoch: number }
 *   | { type: "oversize" | "events", body: Uint8Array }
 *   | { type: "redirect", address: string }
 *   | { type: "world", schema: Schema }
 *   | { type: "kicked", reason: string }
 *   | { type: "queued", position: number }
 *   | { type: "zones", zones: Zones }} Frame
 */

/** @param {object} hello */
export const helloFrame = (hello) => Uint8Array.of(1, ...fromText(JSON.stringify(hello)));
export const readyFrame = () => Uint8Array.of(3);
/** @param {number[]} number Of the last event, encoded. */
export const heardFrame = (number) => Uint8Array.of(6, ...number);
export const loadedFrame = () => Uint8Array.of(9);

/** @param {Uint8Array} body */
function readJson(body) {
  try {
    return { ...JSON.parse(toText(body) ?? "") };
  } catch {
    throw malformed("a frame is not the JSON that was expected");
  }
}

/** @param {unknown} value */
function isCount(value) {
  return typeof value === "number" && Number.isSafeInteger(value) && value >= 0;
}

/**
 * Reads a frame from a gateway. A schema in it is checked when it is compiled.
 * @param {Uint8Array} bytes
 * @returns {Frame}
 */
export function readFrame(bytes) {
  const body = bytes.subarray(1);
  switch (bytes[0]) {
    case 2: {
      const { schema, avatar, session, tick, epoch } = readJson(body);
      const isComplete = typeof avatar === "string" && [session, tick, epoch].every(isCount);
      if (!isComplete) throw malformed("a welcome is incomplete");
      return { type: "welcome", schema, avatar, session, tick, epoch };
    }
    case 4:
      return { type: "oversize", body };
    case 5:
      return { type: "events", body };
    case 7:
      if (body.length > MAX_ADDRESS || body.some((byte) => byte <= 0x20 || byte >= 0x7f)) {
        throw malformed("a redirect names no address");
      }
      return { type: "redirect", address: toText(body) ?? "" };
    case 8:
      return { type: "world", schema: readJson(body) };
    case 10: {
      const reason = body.length <= MAX_REASON ? toText(body) : undefined;
      if (reason === undefined) throw malformed("the reason for a kick is too long, or is not text");
      return { type: "kicked", reason };
    }
    case 11: {
      const { owner, x, z, side, cells } = readJson(body);
      const isSquare = isCount(side) && side <= MAX_ZONES_SIDE && Array.isArray(cells) && cells.length === side * side;
      if (!isSquare || ![owner, x, z, ...cells].every(Number.isInteger)) throw malformed("a map of zones is no square");
      return { type: "zones", zones: { owner, x, z, side, cells } };
    }
    case 12: {
      const { position } = readJson(body);
      const isInRange = isCount(position) && position >= 1 && position <= LAST_POSITION;
      if (!isInRange) throw malformed("a queue position is out of range");
      return { type: "queued", position };
    }
    default:
      throw malformed("a frame has an unknown tag");
  }
}
