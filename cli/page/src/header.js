// The top of the page: the task, how the run ended and why, and its totals.

import { badge, button, byId, figures, make, prose } from "./dom.js";
import { amount, billed, count, time } from "./format.js";
import { failures } from "./outline.js";
import { run } from "./run.js";

/** @import {Unit} from "./run.js" */

/** @param {Unit} unit */
function remark(unit) {
  const bills = run.sessions.flatMap((session) => session.spans.flatMap(({ bill }) => (bill?.estimated ? bill : [])));
  const estimated = bills.reduce((sum, bill) => sum + bill[unit], 0);
  const ceiling = run.ceiling[unit];
  return [
    ceiling === null ? [] : `of ${amount(ceiling, unit)}`,
    estimated ? `(${amount(estimated, unit)} estimated)` : [],
  ]
    .flat()
    .join(" ");
}

export function fillHeader() {
  const task = run.task || "The host's delegations";
  document.title = `${task} · depute`;
  byId("identity").textContent =
    `${run.id} · ${new Date(run.created).toLocaleString("en", { dateStyle: "medium", timeStyle: "short" })}`;
  Object.assign(byId("task"), { textContent: task, dir: "auto" });
  byId("ending").append(badge(run.status));
  Object.assign(byId("failures"), { textContent: `${count(failures.length)} failed`, hidden: !failures.length });
  const parts = [
    [run.status === "waiting" ? "Waits for" : "Why", run.why],
    [run.status === "success" ? "Answer" : "So far", run.answer],
  ];
  byId("outcome").append(...parts.flatMap(([name, text]) => (text ? [make("b", "", name), prose("p", "", text)] : [])));
  for (const text of byId("outcome").querySelectorAll("p")) {
    if (text.scrollHeight <= text.clientHeight) continue;
    const more = button("Show all", () => {
      text.style.maxHeight = "none";
      more.remove();
    });
    text.after(more);
  }
  byId("totals").append(
    ...figures([
      ["Tokens", billed(run.bill, "tokens"), remark("tokens")],
      ["Cost", billed(run.bill, "cost"), remark("cost")],
      ["Time", time(run.end), run.resumed.length ? count(run.resumed.length, "resume") : ""],
      ["Sessions", count(run.sessions.length)],
      ["Requests", count(run.bill.requests)],
      ["Tool calls", count(run.bill.calls)],
    ]),
  );
}
