// The schema's JSON, as far as a client reads it. docs/reference/protocol.md describes each property.

/**
 * @typedef {object} Settings The constants of a world.
 * @property {string} name
 * @property {number} version
 * @property {number} tick_rate
 * @property {number} cell_size_m
 * @property {number} resolution_m
 * @property {number} interest_radius_m
 * @property {number} interest_margin_m
 * @property {number} interest_linger_ticks
 * @property {number} client_kbit_per_s
 * @property {boolean} full_snapshots
 * @property {number} rewind_s
 * @property {Record<string, any>} game The game's own settings.
 */

/**
 * @typedef {{ type: "bool" | "position" | "angle" | "quat" | "entity" | "space" | "timer" | "teleports" }
 *   | { type: "int", width: number, signed: boolean }
 *   | { type: "float", width: number }
 *   | { type: "vector", len: number, width: number }
 *   | { type: "enum", variants: [string, number][] }
 *   | { type: "text" | "bytes", capacity: number }
 *   | { type: "array", len: number, item: Shape }
 *   | { type: "list", capacity: number, item: Shape }
 *   | { type: "struct", fields: FieldDef[] }} Shape
 */

/** @typedef {{ min?: number, max?: number, step?: number, bits?: number }} Precision */
/** @typedef {{ id: number, name: string, audience: string } & Shape & Precision} FieldDef */
/** @typedef {{ id: number, name: string, fields: FieldDef[] }} RecordDef */
/** @typedef {RecordDef & { predicted: boolean }} ComponentDef */
/** @typedef {RecordDef & { unreliable: boolean, open: boolean }} RpcDef */
/** @typedef {RecordDef & { delivery: string }} EventDef */

/**
 * @typedef {object} KindDef
 * @property {number} id
 * @property {string} name
 * @property {number[]} components
 * @property {number[]} optional
 * @property {boolean} [placeless]
 * @property {(RecordDef & { value: number[] })[]} constants
 */

/**
 * @typedef {object} Schema Everything that a game declares.
 * @property {Settings} settings
 * @property {KindDef[]} kinds
 * @property {ComponentDef[]} components
 * @property {RecordDef[]} inputs
 * @property {RpcDef[]} rpcs
 * @property {EventDef[]} events
 */

/** @typedef {Record<string, any>} Fields A component, an input, an RPC or an event, by the names of its fields. */

export {};
