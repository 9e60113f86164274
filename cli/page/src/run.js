// The run, as `cli/src/page/data.rs` writes it. Times are milliseconds of running time, and cost is micro-dollars.

/** @typedef {"tokens" | "cost"} Unit */
/** @typedef {Record<Unit, number>} Funds */
/** @typedef {Funds & {unpriced: number, estimated: number, requests: number, calls: number}} Bill */
/**
 * @typedef {object} Span
 * @property {"request" | "call" | "budget" | "wait" | "compaction" | "restart" | "denial"} kind
 * @property {number} start
 * @property {number} end
 * @property {boolean} cut Whether the journal has no end for it.
 * @property {string} text
 * @property {Funds} [held]
 * @property {Bill} [bill]
 */
/**
 * @typedef {object} Entry One piece of a transcript.
 * @property {"user" | "model" | "call"} kind
 * @property {string} text
 * @property {string} [tool]
 * @property {string} [result]
 * @property {boolean} [failed]
 * @property {string} [pending] The id of the call, if it is still to return.
 * @property {string} [diff] What an edit changes.
 * @property {string[]} [attachments] The handles of those that the message or the result shows.
 * @property {string[]} [children] The sessions that the result names.
 */
/**
 * @typedef {object} Session
 * @property {string} id
 * @property {string | null} parent
 * @property {string | null} awaitedBy The id of its parent's call, while that is pending.
 * @property {string | null} continues The session whose conversation it goes on from.
 * @property {string[]} answers What it waited for in the inbox, and who answered.
 * @property {string} posture
 * @property {string} task
 * @property {string} status
 * @property {string} error
 * @property {number} start
 * @property {number} end
 * @property {Bill} bill Its own, without its children's.
 * @property {Span[]} spans
 * @property {Entry[]} transcript
 */
/**
 * @typedef {object} Run
 * @property {string} id
 * @property {string} created
 * @property {string} task
 * @property {string} status
 * @property {string} answer
 * @property {string} why Why it did not succeed, or what it waits for.
 * @property {number} end
 * @property {Bill} bill
 * @property {Record<Unit, number | null>} ceiling
 * @property {Record<string, string>} attachments The data URL of each that the page has, by its handle.
 * @property {number[]} resumed
 * @property {Session[]} sessions Parents first.
 */

/** @type {Run} */
export const run = JSON.parse(document.getElementById("run")?.textContent ?? "");
