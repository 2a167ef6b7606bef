// The last minutes of tick time, bandwidth and queues, with a line for each server.

import { clearCanvas, find, make, setText } from "./dom.js";
import { bandwidth, clock, colour, count, FONT, milliseconds, nameOf, roundUp } from "./format.js";

/**
 * @typedef {import("./api.js").Frame} Frame
 * @typedef {import("./api.js").Sample} Sample
 * @typedef {{ name: string, colour: string, times: number[], samples: Sample[] }} Line
 * @typedef {{ column: 1 | 2 | 3, least: number, format: (value: number) => string }} Measure
 */

/** A chart starts with a short span, so that a new cluster's lines fill it sooner. */
const FIRST_SPAN_MS = 30_000;
/** As much as the orchestrator keeps. */
const SPAN_MS = 180_000;
/** A line is broken where a server did not report for this long. */
const GAP_MS = 3500;
/** Any more could not be told apart. */
const MAX_LINES = 10;
const TOP_PX = 22;
const BOTTOM_PX = 18;

class Chart {
  #canvas = make("canvas");
  #reading = make("span", { className: "reading" });
  #measure;
  /** @type {?{ x: number, y: number }} */
  #pointer = null;
  /** @type {Line[]} */
  #lines = [];
  #span = { start: 0, end: FIRST_SPAN_MS };
  #ceiling = 1;
  #note = "";

  /**
   * @param {string} id
   * @param {Measure} measure
   */
  constructor(id, measure) {
    this.#measure = measure;
    find(id, HTMLElement).append(this.#reading, make("div", { className: "plot" }, this.#canvas));
    new ResizeObserver(() => this.#draw()).observe(this.#canvas);
    this.#canvas.onpointermove = this.#canvas.onpointerleave = ({ type, offsetX: x, offsetY: y }) => {
      this.#pointer = type === "pointermove" ? { x, y } : null;
      this.#draw();
    };
  }

  /**
   * @param {Line[]} lines
   * @param {{ start: number, end: number }} span
   */
  show(lines, span) {
    const { column, least } = this.#measure;
    const ranked = lines.map((line) => ({ line, peak: Math.max(...line.samples.map((sample) => sample[column])) }));
    const highest = new Set(
      ranked
        .sort((a, b) => b.peak - a.peak)
        .slice(0, MAX_LINES)
        .map(({ line }) => line),
    );
    this.#lines = lines.filter((line) => highest.has(line));
    this.#note = lines.length > MAX_LINES ? `the ${MAX_LINES} highest of ${lines.length}` : "";
    this.#ceiling = roundUp(Math.max(least, ranked[0]?.peak ?? 0));
    this.#span = span;
    this.#draw();
  }

  #draw() {
    const { column, format } = this.#measure;
    const { start, end } = this.#span;
    const lines = this.#lines;
    const context = clearCanvas(this.#canvas);
    const width = this.#canvas.clientWidth;
    const floor = this.#canvas.clientHeight - BOTTOM_PX;
    const ceiling = this.#ceiling;
    const xOf = (/** @type {number} */ time) => ((time - start) / (end - start)) * width;
    const yOf = (/** @type {Sample} */ sample) => floor - (sample[column] / ceiling) * (floor - TOP_PX);

    context.fillStyle = "#252d3f";
    for (const y of [TOP_PX, Math.round((TOP_PX + floor) / 2), floor]) context.fillRect(0, y, width, 1);
    Object.assign(context, { fillStyle: "#8d98ad", font: `10px ${FONT}` });
    context.fillText(format(ceiling), 0, TOP_PX - 4);
    context.fillText(`${Math.round((end - start) / 1000)} s ago`, 0, floor + 14);
    Object.assign(context, { textAlign: "right" }).fillText("now", width, floor + 14);
    context.fillText(this.#note, width, TOP_PX - 4);

    Object.assign(context, { lineWidth: 1.5, lineJoin: "round" });
    for (const { colour, times, samples } of lines) {
      context.beginPath();
      for (const [at, time] of times.entries()) {
        if (time - times[at - 1] < GAP_MS) context.lineTo(xOf(time), yOf(samples[at]));
        else context.moveTo(xOf(time), yOf(samples[at]));
      }
      Object.assign(context, { strokeStyle: colour }).stroke();
    }

    // The point that is nearest to the pointer, or else the highest of the newest.
    const target = this.#pointer ?? { x: width, y: 0 };
    let nearest = null;
    for (const line of lines) {
      const at = line.times.findLastIndex((time) => xOf(time - 500) <= target.x);
      if (at < 0 || xOf(line.times[at] + GAP_MS) < target.x) continue;
      const off = Math.abs(yOf(line.samples[at]) - target.y);
      if (!nearest || off < nearest.off) nearest = { line, at, off };
    }
    if (!nearest) return setText(this.#reading, "");
    const { line, at } = nearest;
    const when = this.#pointer ? ` at ${clock(line.times[at])}` : "";
    setText(this.#reading, `${line.name}: ${format(line.samples[at][column])}${when}`);
    if (!this.#pointer) return;
    context.beginPath();
    context.arc(xOf(line.times[at]), yOf(line.samples[at]), 3.5, 0, 2 * Math.PI);
    Object.assign(context, { fillStyle: line.colour }).fill();
  }
}

export class Charts {
  #charts = [
    new Chart("tick-chart", { column: 1, least: 1, format: milliseconds }),
    new Chart("sent-chart", { column: 2, least: 1000, format: bandwidth }),
    new Chart("queue-chart", { column: 3, least: 10, format: count }),
  ];
  /** @type {Map<string, Line>} */
  #lines = new Map();
  /** @type {?string} */
  #only = null;
  /** The time of the last frame. */
  newest = 0;

  clear() {
    this.#lines.clear();
    this.newest = 0;
    this.#show();
  }

  /** @param {Frame[]} frames Those that it has yet to see, oldest first. */
  add(frames) {
    if (frames.length === 0) return;
    for (const { unix_ms, samples } of frames) {
      this.newest = unix_ms;
      for (const sample of samples) {
        const name = nameOf(sample[0]);
        const line = this.#lines.get(name) ?? { name, colour: colour(sample[0]), times: [], samples: [] };
        line.times.push(unix_ms);
        line.samples.push(sample);
        this.#lines.set(name, line);
      }
    }
    for (const { name, times, samples } of this.#lines.values()) {
      const old = times.findLastIndex((time) => time < this.newest - SPAN_MS) + 1;
      times.splice(0, old);
      samples.splice(0, old);
      if (times.length === 0) this.#lines.delete(name);
    }
    this.#show();
  }

  /** @param {?string} name The one server to show, or null for all. */
  showOnly(name) {
    this.#only = name;
    this.#show();
  }

  #show() {
    const all = [...this.#lines.values()];
    const start = Math.min(this.newest - FIRST_SPAN_MS, ...all.map((line) => line.times[0]));
    const lines = all.filter((line) => this.#only === null || line.name === this.#only);
    for (const chart of this.#charts) chart.show(lines, { start, end: this.newest });
  }
}
