// What everything looks like, as solids. Each model stands on its origin and faces along x. People and animals are
// larger than life, so that they can be told apart from above.

import { ball, block, rod, turns } from "./sprites.js";

/** @typedef {import("./sprites.js").Face} Face */

const WOOD = 0xa8743f;
const DARK_WOOD = 0x5e3f2a;
const STONE = 0xb4b0a6;
const PLASTER = 0xf3e3c3;
const EARTH = 0xc0a36e;
const SKIN = 0xf2c29b;
const GOLD = 0xffcb3d;
const LAMP = 0xffe58a;
const BLACK = 0x26222b;
const ROOFS = [0xcf5d40, 0x5880a6, 0xd9a646];
export const CLOAKS = [0xe2483d, 0x3d7fe2, 0xf0a020, 0xa45ce0, 0xf06fa8, 0x20b8c0, 0xf4f0e6];

/** @type {(part: (side: number) => Face[][]) => Face[]} A part, on the left and on the right. */
const pair = (part) => [...part(-1), ...part(1)].flat();

/** @type {(cloak: number, stride: number, action?: string) => Face[]} `stride` goes from -1 to 1. */
export function player(cloak, stride, action) {
  const hand = action === "Wave" || action === "Cast" ? [0.2, 2.7, 0.7] : action ? [0.9, 1.7, 0.3] : [0.4, 1.3, 0.6];
  const tilt = action === "Strike" || action === "Shoot" ? [1.2, 0.4] : [0.15, 1.25];
  const tip = [hand[0] + tilt[0], hand[1] + tilt[1], hand[2]];
  return [
    pair((side) => [rod(DARK_WOOD, [0, 1, side * 0.2], [side * stride * 0.55, 0.05, side * 0.22], 0.19, 0.16)]),
    rod(cloak, [-0.08, 0.65, 0], [0, 1.9, 0], 0.6, 0.34, 8),
    rod(DARK_WOOD, [-0.05, 1.1, 0], [-0.04, 1.24, 0], 0.54, 0.51, 8),
    block(WOOD, [-0.5, 1.15, 0], [0.4, 0.65, 0.6]),
    rod(cloak, [0, 1.75, -0.35], [stride * 0.5, 1.1, -0.62], 0.17),
    rod(cloak, [0, 1.75, 0.35], hand, 0.17),
    rod(DARK_WOOD, [hand[0] - tilt[0], hand[1] - tilt[1], hand[2]], tip, 0.06),
    ball(0xaef4ff, tip, 0.17),
    ball(SKIN, [0.08, 2.2, 0], 0.4),
    rod(cloak, [-0.02, 2.42, 0], [-0.06, 2.55, 0], 0.6, 0.36, 9),
    rod(cloak, [-0.06, 2.55, 0], [-0.3, 3.25, 0], 0.36, 0.03, 7),
  ].flat();
}

/** @type {(colour: number, height: number, radius: number, stride: number) => Face[]} */
function legs(colour, height, radius, stride) {
  return pair((side) =>
    [-1, 1].map((end) => {
      const foot = [end * (0.65 + side * stride * 0.4), 0, side * 0.24];
      return rod(colour, [end * 0.62, height, side * 0.22], foot, radius, 0.07);
    }),
  );
}

/** @param {number} stride */
function deer(stride) {
  const coat = 0xc77f3e;
  const antler = 0xf3e6c8;
  return [
    legs(0x935a2c, 1.2, 0.16, stride),
    rod(coat, [-0.85, 1.35, 0], [0.85, 1.38, 0], 0.38, 0.44, 7),
    rod(coat, [0.65, 1.45, 0], [1.1, 2.2, 0], 0.3, 0.18),
    rod(coat, [0.98, 2.28, 0], [1.62, 2.12, 0], 0.25, 0.1),
    ball(BLACK, [1.62, 2.13, 0], 0.09),
    ball(0xffffff, [-0.92, 1.55, 0], 0.22),
    pair((side) => [
      rod(antler, [1.05, 2.4, side * 0.1], [0.8, 3.15, side * 0.55], 0.06, 0.04),
      rod(antler, [0.95, 2.7, side * 0.28], [1.3, 3.05, side * 0.36], 0.05, 0.04),
    ]),
  ].flat();
}

/** @param {number} stride */
function wolf(stride) {
  const coat = 0x5c6272;
  const mane = 0x8a90a0;
  return [
    legs(0x474b59, 0.85, 0.19, stride),
    rod(coat, [-0.85, 0.95, 0], [0.5, 1, 0], 0.32, 0.44, 7),
    ball(mane, [0.6, 1.08, 0], 0.54),
    ball(coat, [1.15, 1.25, 0], 0.36),
    rod(0xd5d8e0, [1.3, 1.2, 0], [1.8, 1.1, 0], 0.19, 0.1),
    rod(mane, [-0.8, 1.05, 0], [-1.65, 0.75, stride * 0.25], 0.2, 0.08),
    pair((side) => [
      rod(BLACK, [1.05, 1.45, side * 0.2], [1.05, 1.88, side * 0.26], 0.14, 0.01),
      ball(0xff5030, [1.42, 1.4, side * 0.17], 0.07),
    ]),
  ].flat();
}

/** @param {number} stride */
function cart(stride) {
  return [
    block(WOOD, [0, 0.6, 0], [3.4, 0.2, 2]),
    block(DARK_WOOD, [-1.65, 0.8, 0], [0.14, 0.6, 2]),
    ball(GOLD, [1.75, 2.1, -0.9], 0.2),
    rod(DARK_WOOD, [1.6, 0.8, -0.9], [1.6, 2.4, -0.9], 0.06),
    pair((side) => [
      block(0xb5482f, [0, 0.8, side], [3.4, 0.55, 0.14]),
      rod(WOOD, [1.6, 0.7, side * 0.6], [3, 0.5, side * 0.45], 0.08),
      ...[-1.05, 1.05].flatMap((x) => [
        rod(DARK_WOOD, [x, 0.65, side * 1.1], [x, 0.65, side * 1.26], 0.68, 0.68, 10),
        rod(EARTH, [x, 0.65, side * 1.2], [x, 0.65, side * 1.3], 0.5, 0.5, 10),
        rod(DARK_WOOD, [x - stride / 3, 0.2, side * 1.3], [x + stride / 3, 1.1, side * 1.3], 0.07),
      ]),
    ]),
  ].flat();
}

/** @type {Record<string, (stride: number) => Face[]>} */
export const MOVERS = { Deer: deer, Wolf: wolf, Cart: cart };

export function loot() {
  const coins = turns(5).map((angle, i) => {
    const x = Math.cos(angle) * 0.5;
    const z = Math.sin(angle) * 0.5;
    return rod(GOLD, [x, 0, z], [x, 0.15 + (i % 3) * 0.2, z], 0.26, 0.26, 8);
  });
  return [...coins, ball(LAMP, [0, 0.45, 0], 0.4)].flat();
}

/** @type {Record<string, (variant: number) => Face[]>} */
export const BUILDINGS = {
  Hut: (variant) =>
    [
      block(STONE, [0, 0, 0], [6.3, 0.5, 4.7]),
      block(PLASTER, [0, 0.5, 0], [6, 2.8, 4.4]),
      // The roof is laid in courses, light and dark by turns.
      [0, 1, 2, 3, 4, 5].flatMap((course) => {
        const width = 5.6 - course * 0.92;
        const tiles = ROOFS[variant] - (course % 2) * 0x100c0a;
        return block(tiles, [0, 3.1 + course * 0.4, 0], [6.8, 0.42, width], [6.8, width - 0.8]);
      }),
      block(PLASTER, [0, 3.1, 0], [6.84, 1.95, 4.4], [6.84, 0.05]),
      block(DARK_WOOD, [0, 3.1, 0], [6.9, 1.9, 0.24]),
      block(DARK_WOOD, [0, 5.45, 0], [6.9, 0.1, 0.26]),
      block(STONE, [-1.6, 4, 0.9], [0.8, 2.3, 0.8]),
      block(BLACK, [-1.6, 6.3, 0.9], [0.5, 0.02, 0.5]),
      rod(WOOD, [3.8, 0, 1.7], [3.8, 1, 1.7], 0.45, 0.45, 8),
      pair((side) => [
        block(DARK_WOOD, [side * 3, 0.5, 0], [0.14, 2, 1.2]),
        ...[-2.95, 0, 2.95].map((x) => block(DARK_WOOD, [x, 0.5, side * 2.15], [0.26, 2.8, 0.26])),
        ...[-1.5, 1.5].flatMap((x) => [
          block(DARK_WOOD, [x, 1.2, side * 2.2], [1.2, 1.2, 0.1]),
          block(LAMP, [x, 1.35, side * 2.2], [0.9, 0.9, 0.16]),
        ]),
      ]),
    ].flat(),
  Tower: (variant) =>
    [
      rod(0x94918c, [0, 0, 0], [0, 1, 0], 2.4, 2.2, 10),
      rod(STONE, [0, 1, 0], [0, 6.4, 0], 2, 1.7, 10),
      rod(0x94918c, [0, 3.4, 0], [0, 3.65, 0], 1.98, 1.98, 10),
      rod(WOOD, [0, 6.2, 0], [0, 6.8, 0], 1.8, 2.4, 10),
      rod(PLASTER, [0, 6.8, 0], [0, 8.4, 0], 1.7, 1.7, 10),
      rod(ROOFS[variant], [0, 8.4, 0], [0, 11.2, 0], 2.2, 0.05, 10),
      rod(DARK_WOOD, [0, 11, 0], [0, 12.6, 0], 0.06),
      block(GOLD, [0.65, 11.9, 0], [1.3, 0.65, 0.06]),
      turns(5).flatMap((angle) => {
        const x = Math.cos(angle);
        const z = Math.sin(angle);
        return [
          block(BLACK, [x * 1.62, 4.3, z * 1.62], [0.4, 0.9, 0.4]),
          block(DARK_WOOD, [x * 1.66, 6.8, z * 1.66], [0.24, 1.6, 0.24]),
        ].flat();
      }),
    ].flat(),
  Well: () =>
    [
      turns(11).flatMap((angle) => ball(0xc9c2b0, [Math.cos(angle) * 2, 0.05, Math.sin(angle) * 2], 0.55, 0.1)),
      rod(STONE, [0, 0, 0], [0, 1, 0], 1.4, 1.35, 10),
      rod(0x46d4e8, [0, 1, 0], [0, 1.03, 0], 1, 1, 10),
      pair((side) => [rod(DARK_WOOD, [side * 1.2, 1, 0], [side * 1.2, 3.3, 0], 0.12)]),
      rod(WOOD, [-1.2, 2.4, 0], [1.2, 2.4, 0], 0.14),
      block(0xc9553a, [0, 3.2, 0], [3, 0.8, 1.7], [2.8, 0.05]),
    ].flat(),
};

/** @type {(leaves: number, trunk: number) => (size: number) => Face[]} */
const broadleaf = (leaves, trunk) => (size) =>
  [
    rod(trunk, [0, 0, 0], [0.1, 2.4 * size, 0], 0.3 * size, 0.2 * size),
    ball(leaves, [0, 3.7 * size, 0], 1.6 * size, 1.45 * size),
    turns(4).flatMap((angle, i) =>
      ball(leaves, [Math.cos(angle) * 1.1 * size, (2.5 + i * 0.2) * size, Math.sin(angle) * 1.1 * size], 1.05 * size),
    ),
  ].flat();

/** @type {Record<string, (size: number) => Face[]>} What only this page knows of: the server has no trees. */
export const SCENERY = {
  pine: (size) =>
    [
      rod(DARK_WOOD, [0, 0, 0], [0, 1.4 * size, 0], 0.26 * size),
      [0x24684e, 0x2b7654, 0x36855a, 0x459460].flatMap((needles, tier) =>
        rod(
          needles,
          [0, (1 + tier * 1.1) * size, 0],
          [0, (3.2 + tier) * size, 0],
          (1.75 - tier * 0.34) * size,
          0.02,
          7,
        ),
      ),
    ].flat(),
  oak: broadleaf(0x62a03e, DARK_WOOD),
  birch: broadleaf(0xe9b93c, PLASTER),
  maple: broadleaf(0xe0702f, DARK_WOOD),
  bush: (size) => [ball(0x4c9444, [0, 0.4, 0], 0.8 * size), ball(0x68a846, [0.7, 0.3, 0.3], 0.55 * size)].flat(),
  rock: (size) => [ball(0xa3a5a8, [0, 0.3, 0], size, 0.7 * size), ball(STONE, [1, 0.15, 0.5], 0.45 * size)].flat(),
};

/** @type {Record<string, number>} */
const METALS = { tin: 0xa9bcc0, copper: 0xe0834c, iron: 0x7b8494, silver: 0xf0f4ff, gold: GOLD };

/** @type {(colour: number, radius: number, at: (x: number, y: number) => number[], sides?: number) => Face[]} */
const hoop = (colour, radius, at, sides = 12) =>
  turns(12)
    .slice(0, sides)
    .flatMap((a) => rod(colour, at(Math.cos(a), Math.sin(a)), at(Math.cos(a + 0.55), Math.sin(a + 0.55)), radius));

/** @type {Record<string, (metal: number) => Face[][]>} Each is about 2 m tall. */
const THINGS = {
  ring: (metal) => [hoop(metal, 0.14, (x, y) => [x * 0.6, 0.8 + y * 0.7, 0]), ball(0xff4f7a, [0, 1.65, 0], 0.3)],
  helm: (metal) => [
    rod(metal, [0, 0.3, 0], [0, 1.1, 0], 0.72, 0.7, 8),
    rod(metal, [0, 1.1, 0], [0, 2, 0], 0.7, 0.05, 8),
    block(BLACK, [0, 0.75, 0.55], [0.8, 0.2, 0.4]),
  ],
  belt: (metal) => [hoop(WOOD, 0.17, (x, z) => [x * 0.8, 1, z * 0.6]), block(metal, [0, 0.7, 0.7], [0.6, 0.6, 0.25])],
  boots: (metal) => [
    pair((side) => [
      rod(metal, [side * 0.35 - 0.2, 0.3, -side * 0.3], [side * 0.35 - 0.2, 1.5, -side * 0.3], 0.24, 0.32),
      block(metal, [side * 0.35, 0.1, -side * 0.3], [0.9, 0.4, 0.5], [0.6, 0.4]),
    ]),
  ],
  cloak: (metal) => [rod(metal, [0, 0.3, 0], [0, 1.6, 0], 0.8, 0.25, 7), ball(metal, [0, 1.8, 0], 0.36)],
  charm: (metal) => [hoop(WOOD, 0.05, (x, y) => [x * 0.5, 1.5 + y * 0.6, 0]), ball(metal, [0, 0.55, 0], 0.45, 0.55)],
  bow: (metal) => [
    hoop(metal, 0.11, (y, x) => [x * 0.8 - 0.4, 1 + y * 1.1, 0], 6),
    rod(PLASTER, [-0.4, -0.1, 0], [-0.4, 2.1, 0], 0.03),
  ],
  sword: (metal) => [
    rod(WOOD, [-0.75, 0, 0], [-0.45, 0.42, 0], 0.1),
    rod(WOOD, [-0.8, 0.68, 0], [-0.1, 0.18, 0], 0.09),
    rod(metal, [-0.45, 0.42, 0], [0.7, 2.05, 0], 0.17, 0.04),
  ],
  staff: (metal) => [rod(WOOD, [-0.7, 0, 0], [0.5, 1.7, 0], 0.1), ball(metal, [0.55, 1.8, 0], 0.36)],
};

/** @param {string} name Such as "iron helm", or "sword". */
export function item(name) {
  const [thing, metal = "silver"] = name.split(" ").reverse();
  return THINGS[thing](METALS[metal]).flat();
}
