// Fills the page, and turns the mouse and the keyboard into changes of the view.

import { byId } from "./dom.js";
import { describe } from "./format.js";
import { fillHeader } from "./header.js";
import { spanAt } from "./lanes.js";
import { failures } from "./outline.js";
import { fillPanel, leavePanel } from "./panel.js";
import { run } from "./run.js";
import { Scale } from "./scale.js";
import { Spend } from "./spend.js";
import { Tree } from "./tree.js";

/** @import {Branch} from "./outline.js" */
/** @import {Unit} from "./run.js" */

const [scale, tree] = [new Scale(run.end), new Tree()];
const [panel, tip] = [byId("panel"), byId("tip")];
const filter = /** @type {HTMLInputElement} */ (byId("filter"));
const isPriced = run.bill.cost > 0;
let spend = new Spend(firstUnit());
let frame = 0;
/** How far the pointer has moved since it went down. */
let dragged = 0;
let isTouch = false;

/** The unit of the limit that may have ended the run, and else cost if it is known. */
function firstUnit() {
  const share = (/** @type {Unit} */ unit) => run.bill[unit] / (run.ceiling[unit] ?? Infinity);
  if (run.status !== "success" && share("tokens") > share("cost")) return "tokens";
  return isPriced && (run.ceiling.cost !== null || !run.bill.unpriced) ? "cost" : "tokens";
}

function draw() {
  scale.width = Math.max(tree.element.clientWidth - byId("count").offsetWidth, 1);
  scale.drawAxis();
  spend.draw(scale);
  tree.draw(scale, spend.unit);
}

/**
 * Handles an event, and draws once in the next frame.
 * @template {keyof HTMLElementEventMap} K
 * @param {HTMLElement} target
 * @param {K} type
 * @param {(event: HTMLElementEventMap[K]) => void} handle
 */
function on(target, type, handle) {
  target.addEventListener(type, (event) => {
    handle(event);
    redraw();
  });
}

function redraw() {
  tip.hidden = true;
  cancelAnimationFrame(frame);
  frame = requestAnimationFrame(draw);
}

/** @param {Branch} branch */
function open(branch) {
  const hadFocus = panel.contains(document.activeElement);
  // Where the panel covers the page, it is a step in the history, so that Back closes it.
  if (panel.hidden && matchMedia("(width < 900px)").matches) history.pushState("panel", "");
  fillPanel(branch, open, close);
  tree.reveal(branch);
  if (hadFocus) panel.focus();
  redraw();
}

function close() {
  if (!panel.hidden && history.state === "panel") history.back();
  hidePanel();
}

function hidePanel() {
  leavePanel();
  panel.hidden = true;
  tree.element.focus();
}

/** @param {string} query */
function setFilter(query) {
  filter.value = query;
  tree.filter(query);
}

/** @param {MouseEvent} event */
function choose(event) {
  const branch = tree.under(event);
  if (!branch || dragged > 4 || event.button !== 0 || event.target === tree.element) return;
  const isOnArrow = event.target instanceof Element && event.target.matches("[aria-expanded] .fold");
  if (isOnArrow) tree.fold(branch, !branch.folded);
  else open(branch);
}

/** @param {Event} event */
function choosePosture({ target }) {
  const query = target instanceof Element ? target.closest("li")?.dataset.filter : undefined;
  if (query) setFilter(query === filter.value ? "" : query);
}

/** @param {boolean} isSorted */
function sort(isSorted) {
  tree.dearest = isSorted ? spend.unit : undefined;
  byId("sort").ariaPressed = String(isSorted);
  tree.list();
}

/** @param {MouseEvent} event */
function laneX(event) {
  return event.clientX - byId("axis").getBoundingClientRect().left;
}

/** @param {number} factor */
function zoomOnCurrent(factor) {
  const start = tree.current?.session.start ?? -1;
  scale.zoom(factor, start > scale.start && start < scale.start + scale.length ? start : undefined);
}

on(tree.element, "keydown", (event) => {
  const { key, shiftKey } = event;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const factor = { "+": 2, "=": 2, "-": 0.5, 0: 0 }[key];
  const direction = { ArrowLeft: -1, ArrowRight: 1 }[key];
  if (factor !== undefined) zoomOnCurrent(factor);
  else if (shiftKey && direction) scale.pan((direction * scale.width) / 5);
  else if ((key === "Enter" || key === " ") && tree.current) {
    open(tree.current);
    panel.focus();
  } else {
    const next = tree.follow(key);
    if (!next) return;
    if (panel.hidden) tree.reveal(next);
    else open(next);
  }
  event.preventDefault();
});

// Rows are replaced at each draw, so a mouse's press and its release may have no element in common, and make no click.
// A tap always makes one, after `pointerup`, which would hit whatever had opened under the finger by then.
tree.element.addEventListener("pointerup", (event) => {
  isTouch = event.pointerType !== "mouse";
  if (isTouch) return;
  choose(event);
  redraw();
});
on(tree.element, "click", (event) => isTouch && choose(event));

tree.element.addEventListener("pointermove", (event) => {
  const branch = tree.under(event);
  const span = branch && laneX(event) >= 0 ? spanAt(scale, branch.session, laneX(event)) : undefined;
  tip.hidden = !span;
  if (!span) return;
  tip.textContent = describe(span);
  tip.style.left = `${Math.max(Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 8), 0)}px`;
  tip.style.top = `${event.clientY - tip.offsetHeight - 10}px`;
});
tree.element.addEventListener("pointerleave", () => {
  tip.hidden = true;
});

for (const area of [tree.element, byId("spend")]) {
  area.addEventListener("pointerdown", () => {
    dragged = 0;
  });
  area.addEventListener("pointermove", (event) => {
    if (event.buttons !== 1) return;
    dragged += Math.abs(event.movementX);
    scale.pan(-event.movementX);
    redraw();
  });
  on(area, "wheel", (event) => {
    if (!event.ctrlKey && !event.metaKey) return scale.pan(event.deltaX);
    event.preventDefault();
    scale.zoom(2 ** (-event.deltaY / 150), scale.timeAt(Math.max(laneX(event), 0)));
  });
}

document.addEventListener("keydown", (event) => {
  if (event.target === filter) {
    if (event.key === "Enter") tree.element.focus();
  } else if (event.key === "Escape") close();
  else if (event.key === "/") {
    event.preventDefault();
    filter.select();
  }
});

on(filter, "input", () => tree.filter(filter.value));
on(byId("sort"), "click", () => sort(tree.dearest === undefined));
on(byId("postures"), "click", choosePosture);
on(byId("postures"), "keydown", (event) => event.key === "Enter" && choosePosture(event));
on(byId("failures"), "click", () => {
  setFilter("failed");
  open(failures[0]);
});
addEventListener("popstate", () => history.state === "panel" || hidePanel());
for (const [id, factor] of Object.entries({ in: 2, out: 0.5, fit: 0 }))
  on(byId(id), "click", () => zoomOnCurrent(factor));
for (const unit of /** @type {const} */ (["tokens", "cost"])) {
  on(byId(unit), "click", () => {
    spend = new Spend(unit);
    sort(tree.dearest !== undefined);
  });
}
// A browser sends at most one of these in a frame, and the chart stays as it is.
tree.element.addEventListener("scroll", () => {
  tip.hidden = true;
  tree.draw(scale, spend.unit);
});
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
new ResizeObserver(redraw).observe(tree.element);

fillHeader();
byId("units").hidden = !isPriced;
draw();
tree.element.focus({ preventScroll: true });
