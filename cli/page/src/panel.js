// One session, in full: its bill, its transcript and its spans.

import { badge, button, byId, figures, make } from "./dom.js";
import { billed, count, describe, time } from "./format.js";
import { branches } from "./outline.js";
import { run } from "./run.js";

/** @import {Branch} from "./outline.js" */
/** @import {Entry, Span} from "./run.js" */

/** A parent of 10,000 children has as many calls. */
const PAGE = 50;

/**
 * A list that shows one page of `items` at a time.
 * @template T
 * @param {string} className
 * @param {T[]} items
 * @param {(item: T) => HTMLElement} render
 */
function paged(className, items, render) {
  const [list, place] = [make("ol", className), make("span", "")];
  const last = Math.max(Math.ceil(items.length / PAGE) - 1, 0);
  let page = 0;
  const turn = (/** @type {number} */ to) => {
    page = Math.min(Math.max(to, 0), last);
    const shown = items.slice(page * PAGE, (page + 1) * PAGE);
    list.replaceChildren(...shown.map(render));
    place.textContent = `${count(page * PAGE + 1)}–${count(page * PAGE + shown.length)} of ${count(items.length)}`;
  };
  turn(0);
  if (!last) return list;
  const steps = Object.entries({ First: -last, Earlier: -1, Later: 1, Last: last });
  const buttons = steps.map(([label, by]) => button(label, () => turn(page + by)));
  return make("div", "", make("nav", "", place, make("div", "buttons", ...buttons)), list);
}

/** @param {string} handle */
function attachmentItem(handle) {
  const url = run.attachments[handle];
  if (!url) return make("p", "", `The page does not have ${handle}; depute show --handle gives it.`);
  if (url.startsWith("data:image/")) return Object.assign(make("img", ""), { src: url, alt: handle });
  return make("p", "", Object.assign(make("a", "", "Save the PDF"), { href: url, download: `${handle}.pdf` }));
}

/**
 * @param {Entry} entry
 * @param {(branch: Branch) => void} open
 */
function entryItem({ kind, text, tool, result, failed, pending, children = [], attachments = [] }, open) {
  const attached = attachments.map(attachmentItem);
  if (kind !== "call") return make("li", kind, make("h4", "", kind), make("p", "", text), ...attached);
  const named = children.flatMap((child) => branches.get(child) ?? []);
  const links = named.map((branch) => button(`Open ${branch.session.posture}`, () => open(branch)));
  const badges = [...(failed ? [badge("error")] : []), ...(pending ? [badge("pending")] : [])];
  const heading = make("h4", "", make("code", "", tool ?? ""), ...badges, ...links);
  return make("li", kind, heading, make("pre", "", text), make("pre", "result", result ?? ""), ...attached);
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
export function fillPanel({ session, parent }, open, close) {
  const { id, posture, status, error, start, end, bill, spans, transcript } = session;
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
    ...(error ? [make("p", "why", error)] : []),
    make("h3", "", "Transcript"),
    paged("transcript", transcript, (entry) => entryItem(entry, open)),
    make("h3", "", "Activity"),
    paged("legend activity", spans, spanItem),
  );
  panel.hidden = false;
  panel.scrollTop = 0;
}
