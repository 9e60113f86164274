// The sessions as a tree, and which of them are in the list after folding and filtering.

import { run } from "./run.js";

/** @import {Session} from "./run.js" */
/**
 * @typedef {object} Branch
 * @property {Session} session
 * @property {Branch} [parent]
 * @property {Branch[]} children
 * @property {number} depth
 * @property {number} place Its number among its siblings, from 1.
 * @property {boolean} folded
 */

/** @type {Map<string | null | undefined, Branch>} */
export const branches = new Map();
/** @type {Branch[]} */
export const roots = [];

for (const session of run.sessions) {
  const parent = branches.get(session.parent);
  const siblings = parent?.children ?? roots;
  const depth = parent ? parent.depth + 1 : 0;
  const branch = { session, parent, children: [], depth, place: siblings.length + 1, folded: false };
  siblings.push(branch);
  branches.set(session.id, branch);
}

/**
 * The branches that have each word of `query`, and their ancestors.
 * @param {string} query
 */
function matching(query) {
  const words = query.toLowerCase().split(/\s+/);
  /** @type {Set<Branch>} */
  const kept = new Set();
  for (const branch of branches.values()) {
    const { id, posture, task, status, spans } = branch.session;
    const text = [id, posture, task, status, ...new Set(spans.map((span) => span.kind))].join(" ").toLowerCase();
    if (!words.every((word) => text.includes(word))) continue;
    for (let up = /** @type {Branch | undefined} */ (branch); up && !kept.has(up); up = up.parent) kept.add(up);
  }
  return kept;
}

/**
 * Each branch directly before its descendants.
 * @param {string} query
 */
export function outline(query) {
  const kept = query.trim() ? matching(query) : undefined;
  const [listed, pending] = [/** @type {Branch[]} */ ([]), roots.toReversed()];
  for (let branch = pending.pop(); branch; branch = pending.pop()) {
    if (kept && !kept.has(branch)) continue;
    listed.push(branch);
    if (!branch.folded) for (const child of branch.children.toReversed()) pending.push(child);
  }
  return listed;
}
