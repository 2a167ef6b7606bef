// The twin of rules/src/movement.rs, with which the client predicts. If the two differ, each step is a correction.

const MAP_RADIUS_M = 512;
const PLAYER_STEP_M = 0.2;
const CART_STEP_M = 0.3;

/** @typedef {{position: number[], yaw: number}} Motion */

/** @type {(motion: Motion, controls: {heading: number, pace: number}) => void} Moves a player by one input. */
export function step(motion, { heading, pace }) {
  advance(motion, heading, pace * PLAYER_STEP_M);
}

/** @type {(motion: Motion, reins: {0: number}) => void} Moves a cart by one input. */
export function drive(motion, reins) {
  advance(motion, reins[0], CART_STEP_M);
}

/** @type {(motion: Motion, heading: number, distanceM: number) => void} */
function advance(motion, heading, distanceM) {
  const [x, y, z] = motion.position;
  const moved = [x + Math.cos(heading) * distanceM, y, z + Math.sin(heading) * distanceM];
  motion.position = moved.map((metres) => Math.min(Math.max(metres, -MAP_RADIUS_M), MAP_RADIUS_M));
  motion.yaw = heading;
}
