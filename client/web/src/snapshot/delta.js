// One entity's state against a baseline, or against nothing.
//
//   delta = 1 x z                                      only the ground position differs, and little
//         | 0 wide x z [y] lanes [still lag]           each [part] follows a bit that says it is there
//   entry = issuer serial kind own space lag x y z lanes
//
// This is the hot path: it allocates one sample and its lanes for each record, and nothing else.

import { malformed } from "../errors.js";
import { CLAIM_LANE } from "../schema/layout.js";
import { SPACE_BITS } from "../schema/numbers.js";

/** @import { Catalog } from "../schema/catalog.js" */
/** @import { Layout, View } from "../schema/layout.js" */
/** @import { BitReader } from "./bits.js" */

/** A velocity is neither measured nor applied over more ticks than this. */
const MAX_SPAN = 32;
const NARROW_LANE = 6;
export const U16 = 0xffff;
export const U32 = 0xffffffff;
export const ANY = Number.MAX_SAFE_INTEGER;
// The orders of the codes.
const WIDE = 4;
const HEIGHT = 3;
const FAR = 12;
const SERIAL = 8;
const DIFFERENCE = 2;

/** @typedef {{ id: string, layout: Layout, isOwn: boolean, view: View, space: number }} Label */

/** What one packet told a client about one entity. It never changes once it is decoded, so it can be shared. */
export class Sample {
  /**
   * @param {Label} label
   * @param {number} sent The packet's tick.
   * @param {number} asOf The tick whose state it is.
   * @param {number[]} lanes The first three are signed, and the rest are not.
   */
  constructor(label, sent, asOf, lanes) {
    this.label = label;
    this.sent = sent;
    this.asOf = asOf;
    this.lanes = lanes;
    // How far it went from its baseline, and in how many ticks.
    this.stepX = 0;
    this.stepY = 0;
    this.stepZ = 0;
    this.span = 0;
  }

  /**
   * The component with this name, if the entity has it and this client sees some of it.
   * @param {string} component
   */
  get(component) {
    return this.label.view.parts.get(component)?.read(this.lanes);
  }

  /**
   * Whether nothing lies between an earlier sample and this: there was a teleport, a recovery or a change of role.
   * @param {Sample} earlier
   */
  hasJumpedFrom({ label, lanes }) {
    const { view } = this.label;
    return label.view !== view || lanes[CLAIM_LANE] !== this.lanes[CLAIM_LANE] || view.teleported(lanes, this.lanes);
  }

  /**
   * Where it is drawn along one axis, in steps. That is ahead of its position while its player's inputs are late.
   * @param {number} axis
   */
  drawnAt(axis) {
    const first = this.label.view.extrapolation;
    return this.lanes[axis] + (first === undefined ? 0 : this.lanes[first + axis] | 0);
  }

  /** The same along all three. */
  drawnPoint() {
    return [this.drawnAt(0), this.drawnAt(1), this.drawnAt(2)];
  }

  /** Whether that is anywhere but at its position. */
  get isExtrapolated() {
    const { lanes } = this;
    return this.drawnAt(0) !== lanes[0] || this.drawnAt(1) !== lanes[1] || this.drawnAt(2) !== lanes[2];
  }

  /** How far an entity in the Autonomous view has come with its controller's inputs. */
  progress() {
    const [session, applied] = this.lanes.slice(-2);
    return { session, applied };
  }
}

/** @param {number} value */
function unzigzag(value) {
  return (value >>> 1) ^ -(value & 1);
}

/**
 * How far something goes in `ahead` ticks, with halves rounded away from zero.
 * @param {number} step
 * @param {number} span
 * @param {number} ahead
 */
function travel(step, span, ahead) {
  return ahead === span ? step : ((2 * step * ahead + Math.sign(step) * span) / (2 * span)) | 0;
}

/**
 * @param {BitReader} reader
 * @param {Sample} base
 * @param {number} tick
 */
export function readDelta(reader, base, tick) {
  const lanes = base.lanes.slice();
  const isShort = reader.flag();
  const order = !isShort && reader.flag() ? WIDE : 0;
  let x = unzigzag(reader.code(order, U32));
  let y = 0;
  let z = unzigzag(reader.code(order, U32));
  let isStill = false;
  let lag = 0;
  if (!isShort) {
    if (reader.flag()) y = unzigzag(reader.code(HEIGHT, U32) + 1);
    readLanes(reader, base.label.view.widths, lanes);
    if (reader.flag()) {
      isStill = reader.flag();
      lag = reader.code(0, ANY);
    }
  }
  const sample = new Sample(base.label, tick, Math.max(tick - lag, 0), lanes);
  const ahead = sample.asOf - base.asOf;
  if (ahead >= 1 && ahead <= MAX_SPAN) {
    if (!isStill && base.span !== 0) {
      x = (x + travel(base.stepX, base.span, ahead)) | 0;
      y = (y + travel(base.stepY, base.span, ahead)) | 0;
      z = (z + travel(base.stepZ, base.span, ahead)) | 0;
    }
    sample.stepX = x;
    sample.stepY = y;
    sample.stepZ = z;
    sample.span = ahead;
  }
  lanes[0] = (lanes[0] + x) | 0;
  lanes[1] = (lanes[1] + y) | 0;
  lanes[2] = (lanes[2] + z) | 0;
  return sample;
}

/**
 * @param {BitReader} reader
 * @param {Catalog} catalog
 * @param {number} tick
 */
export function readEntry(reader, catalog, tick) {
  const issuer = reader.code(1, U32);
  const serial = reader.code(SERIAL, ANY);
  if (issuer >= 2 ** 24 || serial === 0 || serial >= 2 ** 40) throw malformed("an entity id is out of range");
  const id = String((BigInt(issuer) << 40n) | BigInt(serial));
  const layout = catalog.kinds.get(reader.code(2, U16));
  const isOwn = reader.flag();
  const space = reader.code(0, 2 ** SPACE_BITS - 1);
  if (!layout) throw malformed("an entity is of an unknown kind");
  const view = isOwn ? layout.autonomous : layout.client;
  const asOf = Math.max(tick - reader.code(0, ANY), 0);
  const lanes = view.widths.map(() => 0);
  lanes[0] = unzigzag(reader.code(FAR, U32));
  lanes[1] = unzigzag(reader.code(HEIGHT, U32));
  lanes[2] = unzigzag(reader.code(FAR, U32));
  readLanes(reader, view.widths, lanes);
  return new Sample({ id, layout, isOwn, view, space }, tick, asOf, lanes);
}

/**
 * Each changed lane follows a set bit, and a clear bit ends them.
 * @param {BitReader} reader
 * @param {number[]} widths
 * @param {number[]} lanes
 */
function readLanes(reader, widths, lanes) {
  for (let index = 3; reader.flag(); index++) {
    index += reader.code(0, U16);
    if (index >= widths.length) throw malformed("a lane is out of range");
    const width = widths[index];
    if (width > NARROW_LANE && reader.flag()) {
      const difference = unzigzag(reader.code(DIFFERENCE, U32) + 1);
      lanes[index] = ((lanes[index] + difference) << (32 - width)) >>> (32 - width);
    } else {
      lanes[index] = reader.get(width);
    }
  }
}
