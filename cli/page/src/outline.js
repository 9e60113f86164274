// The sessions as a tree, and which of them are in the list after folding, filtering and sorting.

import { run } from "./run.js";

/** @import {Bill, Session, Unit} from "./run.js" */
/**
 * @typedef {object} Branch
 * @property {Session} session
 * @property {Branch} [parent]
 * @property {Branch[]} children
 * @property {Bill} total The bill of its whole subtree.
 * @property {number} depth
 * @property {number} place Its number among its siblings, from 1.
 * @property {boolean} folded
 */

const FAILURES = ["error", "partial", "timeout", "cancelled"];
const STATUSES = [...FAILURES, "success", "cache_hit", "running", "waiting", "interrupted"];
/** A shorter word, such as a task's number, would be found in ids by chance. */
const SHORTEST_ID = 8;

/** @type {Map<string | null | undefined, Branch>} */
export const branches = new Map();
/** @type {Branch[]} */
export const roots = [];

for (const session of run.sessions) {
  const parent = branches.get(session.parent);
  const siblings = parent?.children ?? roots;
  const [depth, place] = [parent ? parent.depth + 1 : 0, siblings.length + 1];
  const branch = { session, parent, children: [], total: { ...session.bill }, depth, place, folded: false };
  siblings.push(branch);
  branches.set(session.id, branch);
  for (let up = parent; up; up = up.parent) addBill(up.total, session.bill);
}

/** The children that ended without an answer. */
export const failures = [...branches.values()].filter((it) => it.parent && FAILURES.includes(it.session.status));

/**
 * @param {Bill} sum
 * @param {Bill} bill
 */
export function addBill(sum, bill) {
  for (const key of /** @type {const} */ (["tokens", "cost", "unpriced", "estimated"])) sum[key] += bill[key];
}

/**
 * A status matches only that, and so does `posture:NAME`. Any other word may be anywhere in the session's texts.
 * @param {Session} session
 * @param {string} word
 */
function hasWord({ id, posture, task, status, error, spans }, word) {
  if (word === "failed") return FAILURES.includes(status);
  if (STATUSES.includes(word)) return status === word;
  if (word.startsWith("posture:")) return word === postureFilter(posture);
  if (word.length >= SHORTEST_ID && id.startsWith(word)) return true;
  return (
    [posture, task, error].some((text) => text.toLowerCase().includes(word)) || spans.some((it) => it.kind === word)
  );
}

/** @param {string} posture */
export function postureFilter(posture) {
  return `posture:${posture.toLowerCase().replace(/\s/g, "_")}`;
}

/**
 * The branches that have each word of `query`, and their ancestors.
 * @param {string} query
 */
function matching(query) {
  const words = query.trim().toLowerCase().split(/\s+/);
  /** @type {Set<Branch>} */
  const kept = new Set();
  for (const branch of branches.values()) {
    if (!words.every((word) => hasWord(branch.session, word))) continue;
    for (let up = /** @type {Branch | undefined} */ (branch); up && !kept.has(up); up = up.parent) kept.add(up);
  }
  return kept;
}

/**
 * Each branch directly before its descendants.
 * @param {string} query
 * @param {Unit} [dearest] With it, siblings are in the order of what their subtrees spent.
 */
export function outline(query, dearest) {
  const kept = query.trim() ? matching(query) : undefined;
  const [listed, pending] = [/** @type {Branch[]} */ ([]), roots.toReversed()];
  for (let branch = pending.pop(); branch; branch = pending.pop()) {
    if (kept && !kept.has(branch)) continue;
    listed.push(branch);
    if (branch.folded) continue;
    const children = dearest
      ? branch.children.toSorted((a, b) => b.total[dearest] - a.total[dearest])
      : branch.children;
    for (const child of children.toReversed()) pending.push(child);
  }
  return listed;
}
