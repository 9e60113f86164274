// One session, in full: its bill, its transcript and its spans.

import { badge, button, byId, figures, make, prose } from "./dom.js";
import { billed, count, describe, time } from "./format.js";
import { branches } from "./outline.js";
import { run } from "./run.js";

/** @import {Branch} from "./outline.js" */
/** @import {Entry, Session, Span} from "./run.js" */

/** A parent of 10,000 children has as many calls. */
const PAGE = 50;

/** @typedef {{transcript: number, activity: number, scroll: number}} Place */

/** @type {Map<Session, Place>} Where the reader was in each session. */
const places = new Map();
/** @type {Place | undefined} */
let currentPlace;

/**
 * A list that shows one page of `items` at a time.
 * @template T
 * @param {Place} place
 * @param {"transcript" | "activity"} name
 * @param {T[]} items
 * @param {(item: T) => HTMLElement} render
 */
function paged(place, name, items, render) {
  const [list, range] = [make("ol", name === "activity" ? "legend activity" : name), make("span", "")];
  const last = Math.max(Math.ceil(items.length / PAGE) - 1, 0);
  const more = button("", () => {
    turn(place[name] + 1);
    range.scrollIntoView({ block: "center" });
  });
  const turn = (/** @type {number} */ to) => {
    place[name] = Math.min(Math.max(to, 0), last);
    const [start, end] = [place[name] * PAGE, Math.min((place[name] + 1) * PAGE, items.length)];
    list.replaceChildren(...items.slice(start, end).map(render));
    range.textContent = `${count(start + 1)}–${count(end)} of ${count(items.length)}`;
    Object.assign(more, {
      textContent: `${count(items.length - end)} more in the ${name}`,
      hidden: end === items.length,
    });
  };
  turn(place[name]);
  if (!last) return list;
  const steps = Object.entries({ First: -last, Earlier: -1, Later: 1, Last: last });
  const buttons = steps.map(([label, by]) => button(label, () => turn(place[name] + by)));
  return make("div", "paged", make("nav", "", range, make("div", "buttons", ...buttons)), list, more);
}

/** @param {string} handle */
function attachmentItem(handle) {
  const url = run.attachments[handle];
  if (!url) return make("p", "", `The page does not have ${handle}; depute show --handle gives it.`);
  if (url.startsWith("data:image/")) return Object.assign(make("img", ""), { src: url, alt: handle });
  return make("p", "", Object.assign(make("a", "", "Save the PDF"), { href: url, download: `${handle}.pdf` }));
}

/** @param {string} diff */
function diffItem(diff) {
  const tags = /** @type {Record<string, string>} */ ({ "+": "ins", "-": "del" });
  return make("pre", "diff", ...diff.split(/(?<=\n)/).map((line) => make(tags[line[0]] ?? "span", "", line)));
}

/**
 * @param {Entry} entry
 * @param {Branch} branch
 * @param {(branch: Branch) => void} open
 */
function entryItem({ kind, text, tool, diff, result, failed, pending, children = [], attachments = [] }, branch, open) {
  const attached = attachments.map(attachmentItem);
  if (kind !== "call") return make("li", kind, make("h4", "", kind), prose("p", "", text), ...attached);
  const named = pending
    ? branch.children.filter((child) => child.session.awaitedBy === pending)
    : children.flatMap((child) => branches.get(child) ?? []);
  const links = named.map((child) => {
    const link = button(`Open ${child.session.posture}: `, () => open(child));
    link.append(make("bdi", "", child.session.task));
    return link;
  });
  const badges = [...(failed ? [badge("error")] : []), ...(pending ? [badge("pending")] : [])];
  const heading = make("h4", "", make("code", "", tool ?? ""), ...badges);
  const asked = diff ? diffItem(diff) : prose("pre", "", text);
  return make("li", kind, heading, asked, prose("pre", "result", result ?? ""), ...links, ...attached);
}

/** Notes how far the panel is scrolled, before it is hidden or filled anew. */
export function leavePanel() {
  if (currentPlace && !byId("panel").hidden) currentPlace.scroll = byId("panel").scrollTop;
}

/** @param {Span} span */
function spanItem(span) {
  return make("li", span.kind, make("time", "", time(span.start, 10)), make("span", "", describe(span)));
}

/**
 * @param {Branch} branch
 * @param {(branch: Branch) => void} open
 * @param {() => void} close
 */
export function fillPanel(branch, open, close) {
  const { session, parent } = branch;
  const { id, posture, status, error, start, end, bill, spans, transcript, answers } = session;
  leavePanel();
  const place = places.get(session) ?? { transcript: 0, activity: 0, scroll: 0 };
  places.set(session, place);
  currentPlace = place;
  const earlier = branches.get(session.continues);
  const origin = earlier ? [button("It continues an earlier child", () => open(earlier))] : [];
  /** @type {Span[]} */
  const resumes = run.resumed
    .filter((at) => at >= start && at <= end)
    .map((at) => ({ kind: "restart", start: at, end: at, cut: false, text: "the run was resumed" }));
  const activity = [...spans, ...resumes].sort((a, b) => a.start - b.start);
  const up = parent ? [button("Parent", () => open(parent))] : [];
  const totals = figures([
    ["Own tokens", billed(bill, "tokens")],
    ["Own cost", billed(bill, "cost")],
    ["Time", time(end - start)],
    ["Requests", count(bill.requests)],
  ]);
  const panel = byId("panel");
  panel.replaceChildren(
    make("header", "", make("h2", "", posture), badge(status), make("div", "buttons", ...up, button("Close", close))),
    make("p", "eyebrow", id),
    make("dl", "figures", ...totals),
    ...origin,
    ...(error ? [prose("p", "why", error)] : []),
    ...answers.map((answer) => prose("p", "answered", answer)),
    make("h3", "", "Transcript"),
    paged(place, "transcript", transcript, (entry) => entryItem(entry, branch, open)),
    make("h3", "", "Activity"),
    paged(place, "activity", activity, spanItem),
  );
  panel.hidden = false;
  panel.scrollTop = place.scroll;
}
