// Draws what the sessions in view spent their time on. Each kind has a shape or a height, and not just a colour.

import { colour } from "./dom.js";
import { run } from "./run.js";

/** @import {Session, Span} from "./run.js" */
/** @import {Scale} from "./scale.js" */

export const ROW = 28;

/** From the back to the front. A moment has no height. */
const HEIGHTS = { wait: 6, budget: 6, request: 16, call: 10, compaction: 0, restart: 0, denial: 0 };
/** The corners of each moment's shape. */
const OUTLINES = {
  compaction: "M-6 -6H6L0 6Z",
  restart: "M0 -7L7 0L0 7L-7 0Z",
  denial: "M-6 -4l2 -2l4 4l4 -4l2 2l-4 4l4 4l-2 2l-4 -4l-4 4l-2 -2l4 -4Z",
};

/**
 * @param {Scale} scale
 * @param {Session[]} sessions
 * @param {number} leastHeight
 */
export function drawLanes(scale, sessions, leastHeight) {
  const pen = scale.ruled("lanes", Math.max(sessions.length * ROW, leastHeight));
  pen.fillStyle = colour("life");
  sessions.forEach(({ start, end }, row) => {
    pen.fillRect(scale.x(start), (row + 0.5) * ROW - 1, Math.max(scale.x(end) - scale.x(start), 1), 2);
  });
  pen.fillStyle = colour("restart");
  for (const at of run.resumed) for (let y = 0; y < sessions.length * ROW; y += 7) pen.fillRect(scale.x(at), y, 1, 4);

  Object.assign(pen, { strokeStyle: colour("card"), lineWidth: 3, lineJoin: "round" });
  for (const [kind, height] of Object.entries(HEIGHTS)) {
    const shapes = new Path2D();
    sessions.forEach(({ spans }, row) => {
      const y = (row + 0.5) * ROW;
      let drawnTo = -Infinity;
      for (const span of spans) {
        if (span.kind !== kind) continue;
        const left = scale.x(span.start);
        const right = Math.max(scale.x(span.end) - 1, left + 3);
        // Thousands may fall on one pixel.
        if (right < drawnTo + 1) continue;
        drawnTo = right;
        if (span.kind === "compaction" || span.kind === "restart" || span.kind === "denial") {
          shapes.addPath(new Path2D(OUTLINES[span.kind]), { e: left, f: y });
        } else {
          shapes.roundRect(left, y - height / 2, right - left, height, 3);
        }
      }
    });
    if (!height || kind === "call") pen.stroke(shapes);
    pen.fillStyle = colour(kind);
    pen.fill(shapes);
  }
}

/**
 * The span that is drawn in front at `x`.
 * @param {Scale} scale
 * @param {Session} session
 * @param {number} x
 * @returns {Span | undefined}
 */
export function spanAt(scale, { spans }, x) {
  const near = spans.filter(({ start, end }) => scale.x(start) - 5 <= x && x <= scale.x(end) + 5);
  const kinds = Object.keys(HEIGHTS);
  return near.sort((a, b) => kinds.indexOf(b.kind) - kinds.indexOf(a.kind))[0];
}
