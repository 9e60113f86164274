// Figures, for a person to read.

import { run } from "./run.js";

/** @import {Bill, Span, Unit} from "./run.js" */

const grouped = new Intl.NumberFormat("en");
const dollars = new Intl.NumberFormat("en", { minimumFractionDigits: 2, maximumFractionDigits: 6 });
/** Every bill of a run has as many, so that a column lines up. */
const DECIMALS = run.bill.cost < 10_000 || run.sessions.some(({ bill }) => bill.cost > 0 && bill.cost < 1000) ? 6 : 4;

/**
 * @param {number} number
 * @param {string} noun
 */
export function count(number, noun = "") {
  return grouped.format(number) + (noun && ` ${noun}${number === 1 ? "" : "s"}`);
}

/**
 * @param {number} value
 * @param {Unit} unit
 */
export function amount(value, unit) {
  return unit === "tokens" ? count(value) : `$${dollars.format(value / 1e6)}`;
}

/**
 * Tokens with no price must not look free, nor an estimate exact.
 * @param {Bill} bill
 * @param {Unit} unit
 */
export function billed(bill, unit) {
  const about = bill.estimated ? "≈ " : "";
  if (unit === "tokens") return about + count(bill.tokens);
  const cost = `${about}$${(bill.cost / 1e6).toFixed(DECIMALS)}`;
  if (bill.unpriced === 0) return cost;
  return bill.unpriced < bill.tokens ? `≥ ${cost}` : "no price";
}

/**
 * @param {number} millis
 * @param {number} grain The smallest difference that must show.
 */
export function time(millis, grain = millis < 60_000 ? 100 : 1000) {
  if (millis < 1000) return millis ? `${Math.round(millis)} ms` : "0";
  const rounded = Math.round(millis / grain) * grain;
  const parts = { h: Math.floor(rounded / 3.6e6), m: Math.floor(rounded / 6e4) % 60, s: (rounded % 6e4) / 1000 };
  return Object.entries(parts)
    .flatMap(([unit, value]) => (value ? `${value} ${unit === "m" ? "min" : unit}` : []))
    .join(" ");
}

/** @param {Span} span */
export function describe({ kind, text, start, end, cut, bill }) {
  const parts = [text];
  if (cut && run.status === "running" && !run.resumed.some((at) => at >= start)) parts.push("in progress");
  else if (cut) parts.push(bill ? "cut off, and charged all that was held for it" : "cut off");
  else if (end > start) parts.push(time(end - start));
  if (kind === "request" && bill?.requests === 0) parts.push("failed or was not sent, and cost nothing");
  else if (bill) parts.push(count(bill.tokens, "token") + (bill.estimated ? ", estimated" : ""), billed(bill, "cost"));
  return parts.join(" · ");
}
