// The orchestrator's side of the console. Every call is a POST of JSON, which no other site can send.

/**
 * @typedef {{ space: number, x: number, z: number }} Cell
 * @typedef {{ name: string, depth: number, bound: number }} Queue
 * @typedef {{ zone: number } | { gateway: number }} ServerId
 *
 * @typedef {object} Server
 * @property {ServerId} id
 * @property {string} address
 * @property {"open" | "silent" | "draining"} standing
 * @property {boolean} shedding
 * @property {number} cells A zone's occupied cells, or those that a gateway is subscribed to.
 * @property {number} entities
 * @property {number} clients
 * @property {number} mirrors
 * @property {number} load
 * @property {number} tick_ms_p99
 * @property {number} bytes_per_s
 * @property {Queue[]} queues
 *
 * @typedef {[id: ServerId, tickMs: number, bytesPerS: number, queued: number]} Sample
 * @typedef {{ unix_ms: number, samples: Sample[] }} Frame
 * @typedef {{ number: number, unix_ms: number, topic: string, zone: ?number, text: string, reason: string }} Entry
 * @typedef {{ trouble: string, text: string, advice: string, cell: ?Cell, entities: string[] }} Warning
 *
 * @typedef {object} Overview
 * @property {number} run Differs after a restart of the orchestrator, whose timeline and history then start afresh.
 * @property {"leading" | "standby" | "starting"} role
 * @property {boolean} dev
 * @property {?{ name: string, cell_size_m: number }} world
 * @property {number} tick
 * @property {number} handoffs
 * @property {number} cell_moves
 * @property {boolean} paused
 * @property {number[]} spaces
 * @property {Server[]} servers
 * @property {Warning[]} warnings
 * @property {Entry[]} timeline
 * @property {Frame[]} history
 *
 * @typedef {object} Entity
 * @property {string} id
 * @property {?string} account
 * @property {?string} key
 * @property {?string} kind
 * @property {?number} owner
 * @property {?Cell} cell
 * @property {?number[]} position
 * @property {number} generation
 * @property {boolean} parked
 * @property {?number} wakes
 * @property {?string} quarantine
 * @property {?number} game_version
 * @property {?string} unreadable
 * @property {{ name: string, persistence: string, fields: Record<string, unknown> }[]} components
 */

const TOKEN_KEY = "worldmesh-admin-token";
const ANSWER_WITHIN_MS = 20_000;

/** The orchestrator wants a token, or another one. */
export class Unauthorised extends Error {}

/** @param {string} token */
export function storeToken(token) {
  sessionStorage.setItem(TOKEN_KEY, token);
}

/**
 * @param {string} name
 * @param {unknown} body
 */
async function post(name, body) {
  const token = sessionStorage.getItem(TOKEN_KEY);
  const response = await fetch(`api/${name}`, {
    method: "POST",
    headers: { "content-type": "application/json", ...(token && { authorization: `Bearer ${token}` }) },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(ANSWER_WITHIN_MS),
  });
  if (!response.ok) {
    throw new (response.status === 401 ? Unauthorised : Error)(await response.text());
  }
  return response;
}

/**
 * Rejects with the cause, if the orchestrator refuses.
 * @param {string} name
 * @param {unknown} body
 */
async function call(name, body) {
  const answer = await (await post(name, body)).json();
  if (answer?.refusal) throw new Error(answer.refusal);
  return answer;
}

/** @type {() => Promise<boolean>} */
export const hasAccess = () => call("access", {});

/** @type {(seen: { run: number, entry: number, unix_ms: number }) => Promise<Overview>} */
export const overview = (seen) => call("overview", seen);

/** @type {(space: number) => Promise<ArrayBuffer>} */
export const cells = async (space) => (await post("cells", { space })).arrayBuffer();

/** @type {(query: string) => Promise<?Entity>} */
export const lookUp = (query) => call("entity", { query });

/** @type {(zone: number) => Promise<void>} */
export const drain = (zone) => call("drain", { zone });

/** @type {(operation: "add_zone" | { kill_zone: number } | { gather: ?number[] }) => Promise<void>} */
export const dev = (operation) => call("dev", operation);
