// The twin of rules/src/flight.rs, with which the client predicts. Rust works in 32 bits and this in 64, which differs
// by far less than the client's tolerance.

import { AHEAD, add, rotate, scale, turn } from "./vectors.js";

/** A ship's top speed, in metres a tick. */
export const MAX_SPEED_M = 1.5;
const THRUST_M = 0.05;
const DRAG = 0.98;
/** In radians a tick. */
const TURN = 0.08;

/**
 * Moves a ship by one input. It bounces off the walls.
 * @param {number} sizeM The level's side.
 * @param {{position: number[], rotation: number[], velocity: number[], dead: boolean}} flight
 * @param {{turn: number[], thrust: boolean}} stick
 */
export function fly(sizeM, flight, stick) {
  if (flight.dead) return;
  flight.rotation = turn(flight.rotation, scale(stick.turn, TURN));
  const pushed = scale(add(flight.velocity, rotate(flight.rotation, AHEAD), stick.thrust ? THRUST_M : 0), DRAG);
  const velocity = scale(pushed, Math.min(1, MAX_SPEED_M / Math.hypot(...pushed)));
  const position = add(flight.position, velocity);
  for (const [axis, metres] of position.entries()) {
    if (Math.abs(metres) <= sizeM / 2) continue;
    position[axis] = Math.sign(metres) * (sizeM / 2);
    velocity[axis] = -Math.sign(metres) * Math.abs(velocity[axis]);
  }
  Object.assign(flight, { position, velocity });
}
