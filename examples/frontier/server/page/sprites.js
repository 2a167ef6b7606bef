// Turns solids into sprites: lit, with a shadow, and seen from the game's one camera angle. That is slow, so the view
// does it once for each model and facing, and a frame only copies pixels.

/** How long a metre is on screen along z and along y, if it is 1 along x. */
export const DEEP = 0.75;
export const TALL = 0.8;
const SUN = [-0.6, 0.72, 0.35];
/** Each pixel is worked out at this many points each way, to smooth the edges. */
const SAMPLES = 2;

/**
 * @typedef {number[]} Point x (forward), y (up) and z, in metres.
 * @typedef {{corners: Point[], colour: number}} Face A convex polygon, and its colour as 0xRRGGBB.
 * @typedef {{image: HTMLCanvasElement, x: number, y: number}} Sprite `x` and `y` are where the model's origin is in it.
 */

/** @type {(colour: number, rings: Point[][]) => Face[]} The skin over a stack of rings, with both ends closed. */
function skin(colour, rings) {
  const sides = rings.slice(1).flatMap((ring, above) =>
    ring.flatMap((corner, i) => {
      const below = rings[above];
      const next = (i + 1) % ring.length;
      return [
        [below[i], below[next], corner],
        [below[next], ring[next], corner],
      ];
    }),
  );
  return [rings[0], rings[rings.length - 1], ...sides].map((corners) => ({ corners, colour }));
}

/** @type {(colour: number, base: Point, size: Point, top?: number[]) => Face[]} A box. A smaller `top` makes a roof. */
export function block(colour, [x, y, z], [length, height, width], top = [length, width]) {
  /** @type {(y: number, size: number[]) => Point[]} */
  const ring = (y, [length, width]) =>
    [0, 1, 2, 3].map((i) => [x + (i % 3 ? length : -length) / 2, y, z + (i < 2 ? width : -width) / 2]);
  return skin(colour, [ring(y, [length, width]), ring(y + height, top)]);
}

/** @type {(colour: number, from: Point, to: Point, radius: number, end?: number, sides?: number) => Face[]} */
export function rod(colour, from, to, radius, end = radius, sides = 6) {
  const along = unit(minus(to, from));
  const u = unit(cross(along, Math.abs(along[2]) < 0.9 ? [0, 0, 1] : [1, 0, 0]));
  const v = cross(along, u);
  /** @type {(centre: Point, radius: number) => Point[]} */
  const ring = (centre, radius) =>
    turns(sides).map((angle) => centre.map((at, i) => at + (u[i] * Math.cos(angle) + v[i] * Math.sin(angle)) * radius));
  return skin(colour, [ring(from, radius), ring(to, end)]);
}

/** @type {(colour: number, centre: Point, radius: number, height?: number) => Face[]} */
export function ball(colour, [x, y, z], radius, height = radius) {
  const rings = [-1.15, -0.4, 0.4, 1.15].map((latitude, row) =>
    turns(7).map((angle) => {
      const across = Math.cos(latitude) * radius;
      const turned = angle + row * 0.45;
      return [x + Math.cos(turned) * across, y + Math.sin(latitude) * height, z + Math.sin(turned) * across];
    }),
  );
  return skin(colour, rings);
}

/** @param {number} count Angles, evenly round a circle. */
export function turns(count) {
  return Array.from({ length: count }, (_, i) => (i / count) * 2 * Math.PI);
}

/** @type {(model: Face[], yaw: number, scale: number) => Sprite} `scale` is in pixels for each metre. */
export function bake(model, yaw, scale) {
  const cos = Math.cos(yaw);
  const sin = Math.sin(yaw);
  const fine = scale * SAMPLES;
  /** @type {(point: Point) => Point} Across, down, and towards the camera. */
  const project = ([x, y, z]) => [x * fine, (z * DEEP - y * TALL) * fine, z * TALL + y * DEEP];
  /** @type {{corners: Point[], paint: number[]}[]} */
  const polygons = model.flatMap(({ corners, colour }) => {
    const turned = corners.map(([x, y, z]) => [x * cos - z * sin, y, x * sin + z * cos]);
    const shadow = turned.map(([x, y, z]) => project([x - (y * SUN[0]) / SUN[1], 0, z - (y * SUN[2]) / SUN[1]]));
    return [
      { corners: shadow.map(([x, y]) => [x, y, -99]), paint: [10, 32, 52, 88] },
      { corners: turned.map(project), paint: light(colour, turned) },
    ];
  });

  const points = polygons.flatMap(({ corners }) => corners);
  const [[left, width], [top, height]] = [0, 1].map((axis) => {
    const all = points.map((point) => point[axis] / SAMPLES);
    const least = Math.floor(Math.min(...all));
    return [least, Math.ceil(Math.max(...all)) - least];
  });
  const pixels = new ImageData(width * SAMPLES, height * SAMPLES);
  const depths = new Float32Array(pixels.width * pixels.height).fill(-100);
  for (const { corners, paint } of polygons) {
    const [first, ...rest] = corners.map(([x, y, depth]) => [x - left * SAMPLES, y - top * SAMPLES, depth]);
    for (let i = 1; i < rest.length; i++) fill(pixels, depths, [first, rest[i - 1], rest[i]], paint);
  }
  const large = surface(pixels.width, pixels.height);
  const small = surface(width, height);
  large.putImageData(pixels, 0, 0);
  small.drawImage(large.canvas, 0, 0, width, height);
  return { image: small.canvas, x: -left, y: -top };
}

/** @type {(width: number, height: number) => CanvasRenderingContext2D} */
export function surface(width, height) {
  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  return /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
}

/** @type {(colour: number, corners: Point[]) => number[]} A face's colour under a warm sun and a blue sky. */
function light(colour, [a, b, c]) {
  const normal = unit(cross(minus(b, a), minus(c, a)));
  // Only the side that faces the camera can be seen, so the order of the corners does not matter.
  const side = Math.sign(dot(normal, [0, DEEP, TALL]));
  const sun = Math.max(0, side * dot(normal, SUN));
  const sky = 0.88 + 0.12 * side * normal[1];
  const red = colour >> 16;
  const green = (colour >> 8) & 255;
  const blue = colour & 255;
  return [red * (0.52 * sky + 0.68 * sun), green * (0.6 * sky + 0.53 * sun), blue * (0.76 * sky + 0.26 * sun), 255];
}

/** @type {(pixels: ImageData, depths: Float32Array, triangle: Point[], paint: number[]) => void} */
function fill({ data, width }, depths, [[ax, ay, az], [bx, by, bz], [cx, cy, cz]], paint) {
  const area = (bx - ax) * (cy - ay) - (cx - ax) * (by - ay);
  const left = Math.round(Math.min(ax, bx, cx));
  const right = Math.max(ax, bx, cx);
  const bottom = Math.max(ay, by, cy);
  for (let y = Math.round(Math.min(ay, by, cy)) + 0.5; y < bottom; y++) {
    for (let x = left + 0.5; x < right; x++) {
      const b = ((x - ax) * (cy - ay) - (cx - ax) * (y - ay)) / area;
      const c = ((bx - ax) * (y - ay) - (x - ax) * (by - ay)) / area;
      if (!(b >= 0 && c >= 0 && b + c <= 1.0001)) continue;
      const at = (y | 0) * width + (x | 0);
      const depth = az + b * (bz - az) + c * (cz - az);
      if (depth <= depths[at]) continue;
      depths[at] = depth;
      for (let channel = 0; channel < 4; channel++) data[at * 4 + channel] = paint[channel];
    }
  }
}

/** @type {(a: Point, b: Point) => Point} */
const minus = (a, b) => [a[0] - b[0], a[1] - b[1], a[2] - b[2]];
/** @type {(a: Point, b: Point) => number} */
const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
/** @type {(a: Point, b: Point) => Point} */
const cross = (a, b) => [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]];
/** @type {(a: Point) => Point} */
const unit = (a) => a.map((part) => part / (Math.sqrt(dot(a, a)) || 1));
