// What shows for a moment and is gone: shots, numbers that float away, and speech.

/**
 * @typedef {{position: readonly number[]}} Placed
 * @typedef {(pen: CanvasRenderingContext2D, camera: import("./camera.js").Camera, age: number) => void} Draw `age` goes
 *   from 0 to 1.
 */

const MOST_EFFECTS = 200;
const FONT = "Inter, system-ui, sans-serif";

export class Effects {
  /** @type {{born: number, lifeMs: number, draw: Draw, speaker?: Placed}[]} */
  #live = [];

  /** @type {(from: readonly number[], aim: number, lengthM: number) => void} */
  shot([x, , z], aim, lengthM) {
    this.#add(350, (pen, camera, age) => {
      /** @param {number} share */
      const along = (share) =>
        camera.project(x + Math.cos(aim) * lengthM * share, z + Math.sin(aim) * lengthM * share, 1.4);
      const tail = along(age ** 2);
      const head = along(Math.min(1, age * 4));
      pen.beginPath();
      pen.moveTo(...tail);
      pen.lineTo(...head);
      for (let spark = 0; age > 0.25 && spark < 7; spark++) {
        const across = Math.cos(spark) * age * camera.scale;
        const down = Math.sin(spark) * age * camera.scale;
        pen.moveTo(head[0] + across, head[1] + down);
        pen.lineTo(head[0] + across * 1.6, head[1] + down * 1.6);
      }
      pen.lineCap = "round";
      pen.strokeStyle = "#4fd8ff90";
      pen.lineWidth = 0.4 * camera.scale * (1 - age);
      pen.stroke();
      pen.strokeStyle = "#fff";
      pen.lineWidth = 0.15 * camera.scale * (1 - age);
      pen.stroke();
    });
  }

  /** @type {(over: Placed, text: string, colour: string) => void} */
  float({ position: [x, , z] }, text, colour) {
    this.#add(1100, (pen, camera, age) => {
      pen.globalAlpha = 1 - age ** 4;
      label(pen, text, ...camera.project(x + 1.6, z, 0.8 + 2 * age), 15 * camera.density, colour);
      pen.globalAlpha = 1;
    });
  }

  /** @type {(speaker: Placed, text: string) => void} It takes the place of what they said before. */
  speech(speaker, text) {
    const letters = [...text];
    const short = letters.length > 40 ? `${letters.slice(0, 39).join("")}…` : text;
    /** @type {Draw} */
    const draw = (pen, camera) => {
      pen.setTransform(
        camera.density,
        0,
        0,
        camera.density,
        ...camera.project(speaker.position[0], speaker.position[2], 3.7),
      );
      Object.assign(pen, { font: `500 12.5px ${FONT}`, textAlign: "center", fillStyle: "#fffdf6" });
      const width = pen.measureText(short).width + 20;
      const bubble = new Path2D("M-6-28h12l-6 7z");
      bubble.roundRect(-width / 2, -52, width, 25, 9);
      pen.fill(bubble);
      pen.fillStyle = "#1b2430";
      pen.fillText(short, 0, -35);
      pen.resetTransform();
    };
    this.#live = this.#live.filter((effect) => effect.speaker !== speaker);
    this.#add(5000, draw, speaker);
  }

  /** @type {(pen: CanvasRenderingContext2D, camera: import("./camera.js").Camera) => void} */
  draw(pen, camera) {
    const now = performance.now();
    this.#live = this.#live.filter(({ born, lifeMs }) => now < born + lifeMs);
    for (const { born, lifeMs, draw } of this.#live) draw(pen, camera, (now - born) / lifeMs);
  }

  /** @type {(lifeMs: number, draw: Draw, speaker?: Placed) => void} */
  #add(lifeMs, draw, speaker) {
    if (this.#live.push({ born: performance.now(), lifeMs, draw, speaker }) > MOST_EFFECTS) this.#live.shift();
  }
}

/** @type {(pen: CanvasRenderingContext2D, text: string, x: number, y: number, size: number, colour: string) => void} */
export function label(pen, text, x, y, size, colour) {
  Object.assign(pen, { font: `700 ${size}px ${FONT}`, textAlign: "center", lineJoin: "round", lineWidth: size / 4 });
  pen.strokeStyle = "#0d1520d0";
  pen.fillStyle = colour;
  pen.strokeText(text, x, y);
  pen.fillText(text, x, y);
}
