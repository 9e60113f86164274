// The list of sessions. Only the rows in view are in the document.

import { byId, make, prose } from "./dom.js";
import { billed, count } from "./format.js";
import { drawLanes, ROW } from "./lanes.js";
import { branches, outline, roots } from "./outline.js";

/** @import {Branch} from "./outline.js" */
/** @import {Unit} from "./run.js" */
/** @import {Scale} from "./scale.js" */

/** Rows beyond each edge, so that a scroll shows no gap before the next frame. */
const SPARE_ROWS = 8;
const DEEPEST_INDENT = 8;

export class Tree {
  element = byId("tree");
  query = "";
  /** @type {Unit | undefined} */
  dearest;
  /** @type {Branch[]} */
  listed = [];
  /** @type {Branch | undefined} */
  current = roots[0];

  constructor() {
    this.list();
  }

  list() {
    this.listed = outline(this.query, this.dearest);
    if (!this.current || !this.listed.includes(this.current)) this.current = this.listed[0];
    byId("extent").style.height = `${this.listed.length * ROW}px`;
    const some = this.listed.length < branches.size ? `${count(this.listed.length)} of ` : "";
    byId("count").textContent = some + count(branches.size, "session");
  }

  /** @param {string} query */
  filter(query) {
    this.query = query;
    for (const branch of branches.values()) branch.folded = false;
    this.list();
    this.element.scrollTop = 0;
  }

  /**
   * @param {Branch} branch
   * @param {boolean} folded
   */
  fold(branch, folded) {
    branch.folded = folded;
    this.current = branch;
    this.list();
  }

  /**
   * Makes `branch` the current one, and brings it into view unless the filter hides it.
   * @param {Branch} branch
   */
  reveal(branch) {
    if (!this.listed.includes(branch)) {
      for (let up = branch.parent; up; up = up.parent) up.folded = false;
      this.list();
    }
    this.current = branch;
    const top = this.listed.indexOf(branch) * ROW;
    const { scrollTop, clientHeight } = this.element;
    if (top >= 0) this.element.scrollTop = Math.min(Math.max(scrollTop, top + ROW - clientHeight), top);
  }

  /**
   * Where a key leads, as in any tree view. `undefined` if it is no key of the tree.
   * @param {string} key
   */
  follow(key) {
    const { current, listed } = this;
    if (!current) return undefined;
    const isOpen = current.children.length > 0 && !current.folded;
    if (key === "ArrowLeft" && !isOpen) return current.parent ?? current;
    if (key === "ArrowLeft" || (key === "ArrowRight" && !isOpen)) {
      this.fold(current, isOpen);
      return current;
    }
    const page = Math.max(Math.floor(this.element.clientHeight / ROW) - 1, 1);
    const all = listed.length;
    const by = { ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, PageDown: page, PageUp: -page, End: all, Home: -all }[key];
    return by ? listed[Math.min(Math.max(listed.indexOf(current) + by, 0), all - 1)] : undefined;
  }

  /**
   * @param {MouseEvent} event
   * @returns {Branch | undefined}
   */
  under(event) {
    return this.listed[Math.floor((event.clientY - byId("extent").getBoundingClientRect().top) / ROW)];
  }

  /**
   * @param {Scale} scale
   * @param {Unit} unit
   */
  draw(scale, unit) {
    const first = Math.max(Math.floor(this.element.scrollTop / ROW) - SPARE_ROWS, 0);
    const shown = this.listed.slice(first, first + Math.ceil(this.element.clientHeight / ROW) + 2 * SPARE_ROWS);
    byId("window").style.top = `${first * ROW}px`;
    const sessions = shown.map((branch) => branch.session);
    drawLanes(scale, sessions, this.element.clientHeight);
    byId("rows").replaceChildren(...shown.map((branch) => this.row(branch, unit)));
    this.element.setAttribute("aria-activedescendant", this.current?.session.id ?? "");
  }

  /**
   * @param {Branch} branch
   * @param {Unit} unit
   */
  row(branch, unit) {
    const { session, parent, children, total, depth, place, folded } = branch;
    const label = make(
      "div",
      "label",
      make("span", "fold"),
      make("span", `dot ${session.status}`),
      make("b", "", session.posture),
      prose("span", "task", session.task),
      make("span", `ending ${session.status}`, session.status === "success" ? "" : session.status),
      make("span", "figure", folded ? `Σ ${billed(total, unit)}` : billed(session.bill, unit)),
    );
    label.style.setProperty("--depth", String(Math.min(depth, DEEPEST_INDENT)));
    return Object.assign(make("div", "row", label), {
      id: session.id,
      role: "treeitem",
      ariaLevel: depth + 1,
      ariaPosInSet: place,
      ariaSetSize: (parent?.children ?? roots).length,
      ariaSelected: branch === this.current,
      ariaExpanded: children.length ? !folded : null,
    });
  }
}
