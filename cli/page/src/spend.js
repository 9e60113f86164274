// Where the budget went: over time against the ceiling, and by posture.

import { byId, colour, make } from "./dom.js";
import { amount, billed, count } from "./format.js";
import { addBill, postureFilter } from "./outline.js";
import { run } from "./run.js";
import { roundStep } from "./scale.js";

/** @import {Bill, Unit} from "./run.js" */
/** @import {Scale} from "./scale.js" */
/** @typedef {{at: number, spent: number, committed: number}} Level */

const CHART_HEIGHT = 136;
const MOST_POSTURES = 100;
/** A ceiling more than so many times the peak would flatten the curve, so it is left off the chart. */
const MOST_HEADROOM = 4;

/**
 * What was spent, and spent or held, after each change.
 * @param {Unit} unit
 * @returns {Level[]}
 */
function levelsOf(unit) {
  const changes = run.sessions
    .flatMap((session) => session.spans)
    .flatMap(({ start, end, held, bill }) => {
      if (!held || !bill) return [];
      return [
        { at: start, spent: 0, held: held[unit] },
        { at: end, spent: bill[unit], held: -held[unit] },
      ];
    });
  changes.sort((a, b) => a.at - b.at);
  let [spent, held] = [0, 0];
  const levels = changes.map((change) => {
    spent += change.spent;
    held += change.held;
    return { at: change.at, spent, committed: spent + held };
  });
  // Within a millisecond the order is lost, so only its last level is true.
  return levels.filter((level, index) => level.at !== levels[index + 1]?.at);
}

/** @param {Unit} unit */
function listPostures(unit) {
  /** @type {Map<string, Bill & {sessions: number}>} */
  const sums = new Map();
  for (const { posture, bill } of run.sessions) {
    const sum = sums.get(posture) ?? { ...bill, tokens: 0, cost: 0, unpriced: 0, estimated: 0, sessions: 0 };
    addBill(sum, bill);
    sum.sessions += 1;
    sums.set(posture, sum);
  }
  const sorted = [...sums].sort(([, a], [, b]) => b[unit] - a[unit]);
  const items = sorted.slice(0, MOST_POSTURES).map(([posture, sum]) => {
    const share = sum[unit] / (run.bill[unit] || 1);
    const parts = [make("b", "", posture), make("small", "", `× ${count(sum.sessions)}`)];
    const item = make("li", "", ...parts, make("span", "figure", billed(sum, unit)));
    Object.assign(item, { tabIndex: 0, title: "Show only these" }).dataset.filter = postureFilter(posture);
    item.style.setProperty("--share", `${share * 100}%`);
    return item;
  });
  if (sorted.length > items.length) items.push(make("li", "", `and ${count(sorted.length - items.length)} more`));
  byId("postures-title").textContent = unit === "cost" ? "Cost by posture" : "Tokens by posture";
  byId("postures").replaceChildren(...items);
}

export class Spend {
  /** @param {Unit} unit */
  constructor(unit) {
    this.unit = unit;
    this.levels = levelsOf(unit);
    const peak = this.levels.reduce((most, level) => Math.max(most, level.committed), 1);
    const ceiling = run.ceiling[unit];
    this.ceiling = ceiling !== null && ceiling <= peak * MOST_HEADROOM ? ceiling : null;
    this.top = Math.max(peak, this.ceiling ?? 0);

    const limit = ceiling === null ? `no ceiling on ${unit}` : `ceiling ${amount(ceiling, unit)}`;
    byId("ceiling").textContent = limit + (ceiling === this.ceiling ? "" : ", far above");
    byId("spend").ariaLabel = `${billed(run.bill, unit)} spent; ${amount(peak, unit)} at most with holds; ${limit}`;
    for (const id of ["tokens", "cost"]) byId(id).ariaPressed = String(id === unit);
    listPostures(unit);
  }

  /** @param {Scale} scale */
  draw(scale) {
    const pen = scale.ruled("spend", CHART_HEIGHT);
    const y = (/** @type {number} */ value) => Math.round(CHART_HEIGHT - 1 - (value / this.top) * (CHART_HEIGHT - 10));
    const step = roundStep(this.top / 4);
    const marks = Array.from({ length: Math.floor(this.top / step) }, (_, index) => (index + 1) * step);
    for (const mark of marks) pen.fillRect(0, y(mark), scale.width, 1);

    // One bar for each column of pixels, as high as the most that it covers, however many requests there are.
    const [held, spent, edge] = [new Path2D(), new Path2D(), new Path2D()];
    let [next, level] = [0, { at: 0, spent: 0, committed: 0 }];
    for (let x = Math.max(Math.floor(scale.x(0)), 0); x <= Math.min(scale.x(run.end), scale.width); x++) {
      let most = level.committed;
      for (; this.levels[next]?.at <= scale.timeAt(x + 1); next++) {
        level = this.levels[next];
        most = level.at < scale.timeAt(x) ? level.committed : Math.max(most, level.committed);
      }
      held.rect(x, y(most), 1, y(level.spent) - y(most));
      spent.rect(x, y(level.spent), 1, CHART_HEIGHT);
      edge.lineTo(x, y(level.spent));
    }
    for (const [name, path] of Object.entries({ held, spent })) {
      pen.fillStyle = colour(name);
      pen.fill(path);
    }
    Object.assign(pen, { strokeStyle: colour("request"), lineWidth: 1.5, lineJoin: "round" }).stroke(edge);

    if (this.ceiling !== null) {
      pen.fillStyle = colour("denial");
      for (let x = 0; x < scale.width; x += 9) pen.fillRect(x, y(this.ceiling), 5, 1.5);
    }
    pen.fillStyle = colour("muted");
    for (const mark of marks) pen.fillText(amount(mark, this.unit), 17, y(mark) + 9);
  }
}
