// Attempts to open a link: their time limits, their pauses, and races between them.

/** @import { Link } from "./link.js" */

/** @typedef {(signal: AbortSignal) => Promise<Link>} Attempt It fails once its signal is aborted. */

/**
 * Makes an attempt, and ends it after `limitMs`.
 * @param {number} limitMs
 * @param {AbortSignal} cancelled
 * @param {Attempt} attempt
 */
export async function within(limitMs, cancelled, attempt) {
  cancelled.throwIfAborted();
  const ending = new AbortController();
  const giveUp = () => ending.abort(new Error("no answer"));
  const timer = setTimeout(giveUp, limitMs);
  cancelled.addEventListener("abort", giveUp);
  try {
    return await attempt(ending.signal);
  } finally {
    clearTimeout(timer);
    cancelled.removeEventListener("abort", giveUp);
  }
}

/**
 * Gives the first link to open, and ends the other attempts. If all fail, it throws an `AggregateError`.
 * @param {Attempt[]} attempts
 * @param {AbortSignal} cancelled
 */
export async function firstToOpen(attempts, cancelled) {
  cancelled.throwIfAborted();
  const race = new AbortController();
  const end = () => race.abort(new Error("no answer"));
  /** @param {Link} link */
  const finish = (link) => {
    if (race.signal.aborted) link.close(0);
    race.signal.throwIfAborted();
    end();
    return link;
  };
  cancelled.addEventListener("abort", end);
  try {
    return await Promise.any(attempts.map((attempt) => attempt(race.signal).then(finish)));
  } finally {
    cancelled.removeEventListener("abort", end);
  }
}

/**
 * Resolves after `ms`, or as soon as `cancelled` is aborted.
 * @param {number} ms
 * @param {AbortSignal} cancelled
 * @returns {Promise<void>}
 */
export function pause(ms, cancelled) {
  return new Promise((resolve) => {
    const end = () => {
      clearTimeout(timer);
      cancelled.removeEventListener("abort", end);
      resolve();
    };
    const timer = setTimeout(end, ms);
    cancelled.addEventListener("abort", end);
    if (cancelled.aborted) end();
  });
}

const FIRST_PAUSE_MS = 100;
const LONGEST_PAUSE_MS = 4000;

/**
 * The pause after a failure. It doubles with each, and is spread out so that the players of a gateway that has died do
 * not all come back at once.
 * @param {number} earlierFailures
 */
export function backOffMs(earlierFailures) {
  return Math.min(FIRST_PAUSE_MS * 2 ** earlierFailures, LONGEST_PAUSE_MS) * (0.5 + Math.random() / 2);
}
