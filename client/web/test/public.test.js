// The public names, which are kept for ever. A list here may only grow, and each name must be in the manual.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { Browser } from "../rig/browser.js";
import * as index from "../src/index.js";
import * as keys from "../src/keys.js";
import * as lobby from "../src/lobby.js";
import * as overlay from "../src/overlay.js";

const read = (path) => readFileSync(new URL(path, import.meta.url), "utf8");
const manual = read("../../../docs/reference/web-client.md");

function assertPublic(found, names) {
  assert.deepEqual(found.toSorted(), names.split(/\s+/).sort());
  const undocumented = found.filter((name) => !new RegExp(`\`["/.\\w]*\\b${name}\\b`).test(manual));
  assert.deepEqual(undocumented, []);
}

function membersOf(object) {
  const inherited = Object.getOwnPropertyNames(Object.getPrototypeOf(object));
  return [...Object.keys(object), ...inherited.filter((name) => name !== "constructor")];
}

test("the entry points and their exports", () => {
  assert.deepEqual(Object.keys(JSON.parse(read("../package.json")).exports), [
    ".",
    "./overlay",
    "./overlay.css",
    "./keys",
    "./lobby",
  ]);
  assertPublic(Object.keys(index), "Client ClientError");
  assertPublic(Object.keys(keys), "Keys");
  assertPublic(membersOf(Object.create(keys.Keys.prototype)), "held onPress");
  assertPublic(Object.keys(lobby), "enter play");
  assertPublic(Object.keys(overlay), "Overlay zoneColour");
});

test("the members of a client, an entity and an error", async (t) => {
  const browser = new Browser(t);
  const client = new index.Client({ account: "ada" });
  client.connect();
  await browser.pass(500);
  assertPublic(
    membersOf(client),
    `connect leave update status queuePosition schema settings zones epoch moment stats avatar entity entities
     controlled sendInput call predict interpolate onStatus onQueue onInput onEvent onSkipped onRollback onSpawn onHide
     onShow onDespawn onChange`,
  );
  assertPublic(membersOf(client.avatar), "id kind space isControlled position get latest constant");
  assertPublic(
    Object.keys(client.stats),
    "transport roundTripMs delayMs bytesInPerS bytesOutPerS corrections roundings disconnects resumes",
  );
  assert.throws(
    () => client.call("Nothing"),
    (error) => error instanceof index.ClientError && membersOf(error).join() === "name,code",
  );
});

test("the members of an overlay", (t) => {
  const element = () => ({ dataset: {}, appendChild: (child) => child, addEventListener() {} });
  globalThis.document = { body: element(), createElement: element };
  t.after(() => delete globalThis.document);
  assertPublic(membersOf(new overlay.Overlay()), "cells borders nearest handoff isOn update");
});

test("the classes that a page may use", () => {
  const styled = new Set(read("../src/overlay.css").match(/(?<=\.)wm-\w+/g));
  assertPublic(
    [...styled].filter((name) => manual.includes(name)),
    "wm-game wm-panel wm-lobby wm-vitals wm-help wm-touch wm-stick wm-unloaded",
  );
});
