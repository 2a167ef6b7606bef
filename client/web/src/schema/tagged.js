// Reads the tagged form, in which a schema gives its kinds' constants at full precision.

import { ByteReader, toText } from "../bytes.js";

/** @import { FieldDef, Fields, Shape } from "./types.js" */

/**
 * @param {Uint8Array} bytes
 * @param {FieldDef[]} fields
 */
export function readTagged(bytes, fields) {
  const reader = new ByteReader(bytes);
  /** @type {Fields} */
  const value = {};
  while (!reader.isEmpty) {
    const id = Number(reader.varint());
    const field = fields.find((field) => field.id === id);
    if (!field) throw new Error("a constant has a field that the schema lacks");
    value[field.name] = readValue(reader.prefixed(), field);
  }
  return value;
}

/** @param {Uint8Array} bytes */
function readInteger(bytes) {
  const magnitude = bytes.subarray(0, 8).reduceRight((sum, byte) => (sum << 8n) | BigInt(byte), 0n);
  return bytes.length > 8 ? -magnitude : magnitude;
}

/**
 * @param {Uint8Array} bytes
 * @param {Shape} shape
 * @returns {unknown}
 */
function readValue(bytes, shape) {
  switch (shape.type) {
    case "bool":
      return readInteger(bytes) !== 0n;
    case "int":
      return shape.width === 64 ? readInteger(bytes) : Number(readInteger(bytes));
    case "timer":
      return readInteger(bytes);
    case "space":
    case "teleports":
      return Number(readInteger(bytes));
    case "entity":
      return readInteger(bytes) === 0n ? null : String(readInteger(bytes));
    case "enum": {
      const wanted = Number(readInteger(bytes));
      return shape.variants.find(([, number]) => number === wanted)?.[0];
    }
    case "float":
    case "angle": {
      const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
      return bytes.length === 4 ? view.getFloat32(0, true) : view.getFloat64(0, true);
    }
    case "text":
      return toText(bytes);
    case "bytes":
      return bytes.slice();
    case "struct":
      return readTagged(bytes, shape.fields);
    default: {
      const reader = new ByteReader(bytes);
      const items = [];
      // The length of a float's bytes gives its width.
      const item = "item" in shape ? shape.item : /** @type {Shape} */ ({ type: "float", width: 64 });
      while (!reader.isEmpty) items.push(readValue(reader.prefixed(), item));
      return items;
    }
  }
}
