// The protocol's test vectors, which the Rust tests write, and the JSON form that they give to values.

import { readFileSync } from "node:fs";

export function readVectors(name) {
  return JSON.parse(
    readFileSync(new URL(`../../../crates/replication/tests/vectors/${name}`, import.meta.url), "utf8"),
  );
}

export const vectors = readVectors("protocol.json");
export const fromHex = (hex) => new Uint8Array(Buffer.from(hex, "hex"));
export const toHex = (bytes) => Buffer.from(bytes).toString("hex");

/** The value that some JSON stands for: 64-bit integers are decimal strings there, and blobs are hex. */
export function revive(shape, json) {
  if (shape.fields) {
    const field = (name) => shape.fields.find((field) => field.name === name);
    return Object.fromEntries(Object.entries(json).map(([name, value]) => [name, revive(field(name), value)]));
  }
  if (shape.item) return json.map((item) => revive(shape.item, item));
  if (shape.type === "timer" || (shape.type === "int" && shape.width === 64)) return BigInt(json);
  return shape.type === "bytes" ? fromHex(json) : json;
}

/** The same, for whatever the vectors' schema declares with this name. */
export function reviveNamed(name, json) {
  const { components, inputs, rpcs, events } = vectors.schema;
  return revive(
    [...components, ...inputs, ...rpcs, ...events].find((def) => def.name === name),
    json,
  );
}
