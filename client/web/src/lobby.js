// The way into a game, for a page with no login screen of its own: it asks for a guest name, starts the frames, and
// says what is wrong whenever the client is not playing. The page links overlay.css. The body's `data-status` follows
// the client's status.
//
// `?name=NAME` skips the question, and `?transport=webtransport` or `websocket` forces one. `#token=TOKEN` logs in
// with a token, which a browser sends to no web server from there.

import { Client } from "./index.js";

const ADJECTIVES = [
  "Amber",
  "Bold",
  "Brisk",
  "Calm",
  "Keen",
  "Lucky",
  "Merry",
  "Nimble",
  "Quiet",
  "Rusty",
  "Sly",
  "Swift",
];
const ANIMALS = ["Badger", "Crane", "Finch", "Fox", "Hare", "Heron", "Lynx", "Marten", "Otter", "Owl", "Raven", "Wren"];
const NAME_KEY = "worldmesh-name";
const LONGEST_FRAME_MS = 100;
/** @type {Record<string, string>} */
const STATUS_MESSAGES = { connecting: "Connecting…", loading: "Loading…", resuming: "Connection lost. Resuming…" };

/**
 * Gives a client that has yet to connect, so that the game can add its steps and callbacks first. It speaks in the
 * page's `<dialog class="wm-lobby">`, or else in one of its own, under the page's title.
 * @param {import("./index.js").Options} [given] The client's options. With a `token` or an `account`, it asks nothing.
 * @returns {Promise<Client>}
 */
export async function enter(given = {}) {
  document.querySelector(".wm-unloaded")?.remove();
  /** @type {HTMLDialogElement} */
  const dialog = document.querySelector("dialog.wm-lobby") ?? addDialog();
  const form = dialog.appendChild(document.createElement("form"));
  const message = Object.assign(document.createElement("p"), { role: "status" });
  const name = Object.assign(document.createElement("input"), {
    ariaLabel: "Your name",
    maxLength: 24,
    required: true,
  });
  const button = document.createElement("button");
  form.append(message, name, button);

  /** @type {(text: string, choice?: "Play" | "Try again") => Promise<unknown>} Resolves when the player chooses. */
  const showMessage = (text, choice) => {
    message.textContent = text;
    button.textContent = choice ?? "";
    name.hidden = choice !== "Play";
    button.hidden = !choice;
    dialog.open = true;
    return new Promise((resolve) => {
      form.onsubmit = (event) => resolve(event.preventDefault());
    });
  };

  const options = new URLSearchParams(location.search);
  /** @type {(text: string, badOption?: string) => Promise<never>} Trying again loads the page afresh. */
  const fail = async (text, badOption = "") => {
    await showMessage(text, "Try again");
    options.delete(badOption);
    history.replaceState(null, "", `?${options}${location.hash}`);
    location.reload();
    return new Promise(() => {});
  };

  const transport = options.get("transport") ?? given.transport ?? "auto";
  if (transport !== "auto" && transport !== "webtransport" && transport !== "websocket") {
    return fail(`There is no transport "${transport}". Use webtransport or websocket.`, "transport");
  }

  const token = new URLSearchParams(location.hash.slice(1)).get("token") || given.token;
  let account = token ? "" : (given.account ?? options.get("name")?.trim() ?? "");
  // A tab remembers its name, so that a reload gives the same avatar and a second tab gives another.
  name.value = sessionStorage.getItem(NAME_KEY) ?? inventName();
  while (!token && (!account || new TextEncoder().encode(account).length > 127)) {
    const chosen = showMessage(account ? "That name is too long. Choose another." : "What are you called?", "Play");
    name.focus();
    name.select();
    await chosen;
    account = name.value.trim();
  }
  if (account) sessionStorage.setItem(NAME_KEY, account);

  const client = new Client({ zones: true, ...given, token, account, transport });
  client.onStatus((status, error) => {
    document.body.dataset.status = status;
    if (status === "playing") dialog.open = false;
    else if (status !== "closed") showMessage(STATUS_MESSAGES[status]);
    else if (error?.code === "kicked") fail(`You were kicked.\n${error.message}`);
    else fail(`Not connected: ${error?.message}.`, error?.code === "account" ? "name" : "");
  });
  client.onQueue((position) => {
    if (position !== null) showMessage(`Waiting to join. You are number ${position} in the queue.`);
    else if (client.status in STATUS_MESSAGES) showMessage(STATUS_MESSAGES[client.status]);
  });
  return client;
}

/**
 * Connects, and from then on updates the client and, while it has an avatar, calls `frame` to draw. Where frames are
 * slow, as with no GPU, it leaves some out, so that the page takes at most about half a core from a local cluster.
 * @param {Client} client
 * @param {(avatar: import("./index.js").Entity) => void} frame
 */
export function play(client, frame) {
  // If this fails, the dialog says why.
  client.connect().catch(() => {});
  let costMs = 0;
  let dueAt = 0;
  requestAnimationFrame(function next(now) {
    requestAnimationFrame(next);
    if (now < dueAt) return;
    const start = performance.now();
    client.update();
    if (client.avatar) frame(client.avatar);
    // A canvas is painted after this callback returns, and before the next task.
    setTimeout(() => {
      costMs += (performance.now() - start - costMs) / 8;
      dueAt = now + Math.min(2 * costMs, LONGEST_FRAME_MS);
    });
  });
}

function addDialog() {
  const dialog = Object.assign(document.createElement("dialog"), { className: "wm-lobby" });
  dialog.append(Object.assign(document.createElement("h1"), { textContent: document.title }));
  return document.body.appendChild(dialog);
}

function inventName() {
  /** @param {number} count */
  const below = (count) => Math.floor(Math.random() * count);
  return `${ADJECTIVES[below(ADJECTIVES.length)]} ${ANIMALS[below(ANIMALS.length)]} ${10 + below(90)}`;
}
