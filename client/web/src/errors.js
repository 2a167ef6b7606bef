// The ways in which a client fails, and whether connecting again can help.

/** By close code. */
const CLOSES = /** @type {const} */ ([
  ["dropped", "the connection was dropped"],
  ["shutting-down", "the gateway is shutting down"],
  ["version", "the client and the gateway speak different protocol versions"],
  ["protocol", "the gateway says that this client broke the protocol"],
  ["account", "an account's name must be 1 to 128 bytes, or 127 for a guest, with no control characters"],
  ["unavailable", "the world could not be joined in time; it is overloaded, or part of the cluster is not running"],
  ["replaced", "the account logged in somewhere else"],
  ["avatar-gone", "the avatar is no longer in the world"],
  ["too-slow", "the client is too slow"],
  ["full", "the gateway is full, or overloaded"],
  ["quarantined", "the avatar is quarantined after a fault in the game; an operator must release it"],
  ["left", "the client left"],
  ["kicked", "the game ended the session"],
  ["unauthorised", "a valid token is needed; this one is missing, forged, or meant for another audience"],
  ["expired", "the token has expired"],
  ["rolled-back", "the world went back to an earlier state"],
]);

/** @typedef {(typeof CLOSES)[number][0] | "redirected" | "transport" | "token" | "mismatch" | "load"} ErrorCode */

/** @type {ErrorCode[]} */
const PASSING = [
  "dropped",
  "shutting-down",
  "unavailable",
  "avatar-gone",
  "too-slow",
  "full",
  "rolled-back",
  "redirected",
  "transport",
  "token",
];

/** Why a connection or a session ended, or what the page named that the game lacks. Only a client makes one. */
export class ClientError extends Error {
  /**
   * @param {ErrorCode} code
   * @param {string} message
   * @param {ErrorOptions} [options]
   */
  constructor(code, message, options) {
    super(message, options);
    this.name = "ClientError";
    /** What went wrong, for a program. `message` is for people, and its words may change. @readonly */
    this.code = code;
  }
}

/**
 * A misspelt option would otherwise do nothing, and could take on a meaning in a later version.
 * @param {object} unknown What is left once the known ones are taken out.
 * @param {string} known
 */
export function rejectUnknownOptions(unknown, known) {
  const [name] = Object.keys(unknown);
  if (name !== undefined) throw new TypeError(`there is no option named ${name}, only ${known}`);
}

/** @param {string} problem */
export function malformed(problem) {
  return new ClientError("protocol", `the gateway sent malformed data: ${problem}`);
}

/** @param {number} closeCode */
export function closedWith(closeCode) {
  const known = CLOSES[closeCode];
  return known ? new ClientError(known[0], known[1]) : new ClientError("transport", "the connection was lost");
}

/**
 * The code to close a connection with. All but a leave and a broken protocol let the avatar wait for a resume.
 * @param {ClientError} error
 */
export function closeCodeOf({ code }) {
  return code === "left" || code === "protocol" ? CLOSES.findIndex(([name]) => name === code) : 0;
}

/**
 * Whether resuming on a new connection can work.
 * @param {ClientError} error
 */
export function isPassing(error) {
  return PASSING.includes(error.code);
}
