// Waiting in a gateway's login queue.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Browser } from "../rig/browser.js";
import { frame } from "../rig/gateway.js";
import { Client } from "../src/index.js";
import { enter } from "../src/lobby.js";

/** A client whose hello has had no answer, with a log of its statuses and positions. */
async function waiting(test) {
  const browser = new Browser(test);
  browser.holdsLogins = true;
  const client = new Client({ account: "ada" });
  const log = [];
  client.onStatus((status) => log.push(status));
  client.onQueue((position) => log.push(position));
  client.connect().catch(() => {});
  await browser.pass(300);
  return { browser, client, log };
}

async function tell(browser, position, thenMs) {
  browser.connection.sendFrame(frame(12, { position }));
  await browser.pass(thenMs);
}

test("a client that is told its position waits for minutes, and the page hears each change", async (t) => {
  const { browser, client, log } = await waiting(t);
  assert.equal(client.queuePosition, null);
  for (const position of [900, ...Array(18).fill(40), 1]) await tell(browser, position, 10_000);
  assert.deepEqual([client.queuePosition, client.status, browser.connections.length], [1, "connecting", 1]);
  browser.connection.sendFrame(browser.gateway.welcome());
  await browser.pass(1000);
  assert.deepEqual([client.queuePosition, log], [null, ["connecting", 900, 40, 1, null, "playing"]]);
});

test("a position ends with its connection, and time in a queue does not count as failing", async (t) => {
  const { browser, client, log } = await waiting(t);
  for (const position of [7, 8, 9]) {
    await tell(browser, position, 20_000);
    browser.connection.close();
    await browser.pass(1000);
  }
  await tell(browser, 3, 100);
  await client.leave();
  assert.deepEqual(log, ["connecting", 7, null, 8, null, 9, null, 3, null, "closed"]);
});

test("a gateway that stops telling the position is given up", async (t) => {
  const { browser, client } = await waiting(t);
  await tell(browser, 5, 37_000);
  assert.deepEqual([client.queuePosition, browser.connections.length], [null, 2]);
});

test("a position after the welcome breaks the protocol", async (t) => {
  const { browser, log } = await waiting(t);
  browser.connection.sendFrame(browser.gateway.welcome());
  await browser.pass(1000);
  await tell(browser, 5, 100);
  assert.deepEqual(log, ["connecting", "playing", "closed"]);
});

test("the lobby shows the position in place of its usual message", async (t) => {
  const browser = new Browser(t);
  browser.holdsLogins = true;
  const elements = {};
  const element = () => ({ dataset: {}, appendChild: (child) => child, append() {}, remove() {} });
  const createElement = (tag) => Object.assign(elements, { [tag]: element() })[tag];
  const page = {
    document: { body: element(), querySelector: element, createElement },
    sessionStorage: { getItem() {}, setItem() {} },
  };
  for (const [name, value] of Object.entries(page)) {
    Object.defineProperty(globalThis, name, { value, configurable: true });
    t.after(() => delete globalThis[name]);
  }
  Object.assign(location, { search: "", hash: "" });
  (await enter({ account: "ada" })).connect();
  await browser.pass(300);
  await tell(browser, 12, 100);
  assert.equal(elements.p.textContent, "Waiting to join. You are number 12 in the queue.");
  browser.connection.close();
  await browser.pass(1000);
  assert.equal(elements.p.textContent, "Connecting…");
});
