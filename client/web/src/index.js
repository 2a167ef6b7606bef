// The worldmesh client for browsers. It learns a game from the schema that the gateway sends.
//
// Only this file, keys.js, lobby.js, overlay.js and overlay.css are public. Any other may change or go.

export { Client } from "./client.js";
export { ClientError } from "./errors.js";

/** @typedef {import("./scene/entity.js").Entity} Entity */
/** @typedef {import("./errors.js").ErrorCode} ErrorCode */
/** @typedef {import("./schema/types.js").Fields} Fields */
/** @typedef {import("./client.js").Options} Options */
/** @typedef {import("./schema/types.js").Schema} Schema */
/** @typedef {import("./schema/types.js").Settings} Settings */
/** @typedef {import("./inbox.js").Skipped} Skipped */
/** @typedef {import("./client.js").Stats} Stats */
/** @typedef {import("./client.js").Status} Status */
/** @typedef {import("./frames.js").Zones} Zones */
