// Gets the login token for a connection from the page. No error quotes one.

import { ClientError } from "./errors.js";

/** @typedef {string | (() => string | Promise<string>)} TokenSource */

/** With it, any hello fits in a frame. */
const MAX_LENGTH = 3072;
const ANSWER_WITHIN_MS = 10_000;

/**
 * @param {TokenSource} source
 * @param {AbortSignal} cancelled
 * @returns {Promise<string>}
 */
export async function fetchToken(source, cancelled) {
  /** @type {() => void} */
  let giveUp = () => {};
  const timer = setTimeout(() => giveUp(), ANSWER_WITHIN_MS);
  const token = await new Promise((resolve, reject) => {
    giveUp = () => reject(new Error("no answer"));
    cancelled.addEventListener("abort", giveUp);
    Promise.resolve(typeof source === "function" ? source() : source).then(resolve, reject);
  })
    .catch((cause) => {
      throw new ClientError("token", `no token could be had: ${cause?.message ?? cause}`, { cause });
    })
    .finally(() => {
      clearTimeout(timer);
      cancelled.removeEventListener("abort", giveUp);
    });
  const text = typeof token === "string" ? token.trim() : "";
  if (text.length <= MAX_LENGTH && /^[\w.-]+$/.test(text)) return text;
  throw new ClientError("unauthorised", `a token is a JWT of at most ${MAX_LENGTH} bytes`);
}
