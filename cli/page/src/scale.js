// The stretch of time in view, which the chart and the timeline share.

import { colour, freshPen } from "./dom.js";
import { time } from "./format.js";
import { run } from "./run.js";

const MARGIN = 12;
const SHORTEST_VIEW = 10;

/**
 * The least of 1, 2, 5, 10, 20… that is at least `rough`.
 * @param {number} rough
 */
export function roundStep(rough) {
  const power = 10 ** Math.floor(Math.log10(Math.max(rough, 1)));
  return power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
}

export class Scale {
  /** @param {number} end */
  constructor(end) {
    this.whole = Math.max(end, SHORTEST_VIEW);
    this.start = 0;
    this.length = this.whole;
    this.width = 0;
  }

  get millisPerPixel() {
    return this.length / Math.max(this.width - 2 * MARGIN, 1);
  }

  /**
   * Where a time is drawn. What is far out of view is brought near, since a canvas loses huge shapes.
   * @param {number} millis
   */
  x(millis) {
    return Math.min(Math.max(MARGIN + (millis - this.start) / this.millisPerPixel, -20), this.width + 20);
  }

  /** @param {number} x */
  timeAt(x) {
    return this.start + (x - MARGIN) * this.millisPerPixel;
  }

  /**
   * @param {number} factor
   * @param {number} still The time that stays where it is.
   */
  zoom(factor, still = this.start + this.length / 2) {
    const length = Math.min(Math.max(this.length / factor, SHORTEST_VIEW), this.whole);
    this.start = still - ((still - this.start) * length) / this.length;
    this.length = length;
    this.pan(0);
  }

  /** @param {number} pixels */
  pan(pixels) {
    this.start = Math.min(Math.max(this.start + pixels * this.millisPerPixel, 0), this.whole - this.length);
  }

  ticks() {
    const rough = this.millisPerPixel * 72;
    const unit = [3.6e6, 6e4].find((unit) => rough > unit / 3) ?? 1;
    const step = unit * roundStep(rough / unit);
    const first = Math.ceil(this.start / step);
    const length = Math.floor((this.start + this.length) / step) - first + 1;
    return Array.from({ length }, (_, index) => (first + index) * step);
  }

  /**
   * A canvas as wide as the view, ruled at each tick.
   * @param {string} id
   * @param {number} height
   */
  ruled(id, height) {
    const pen = freshPen(id, this.width, height);
    pen.fillStyle = colour("rule");
    for (const tick of this.ticks()) pen.fillRect(Math.round(this.x(tick)), 0, 1, height);
    return pen;
  }

  drawAxis() {
    const pen = this.ruled("axis", 24);
    pen.fillStyle = colour("muted");
    for (const tick of this.ticks()) {
      const [label, x] = [time(tick, 1), this.x(tick) + 5];
      if (x + pen.measureText(label).width < this.width) pen.fillText(label, x, 12);
    }
    for (const x of run.resumed.map((at) => Math.min(this.x(at), this.width - 56))) {
      pen.clearRect(x, 0, 56, 24);
      pen.fillStyle = colour("restart");
      pen.fillText("resumed", x + 3, 12);
    }
  }
}
