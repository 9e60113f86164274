// Makes `docs/page-wide.png`: the real binary and its real tools, with a script for a model and a made-up price.

import { readFileSync } from "node:fs";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { pageOfRun, visit } from "./world.js";

/** @import {Reply} from "./world.js" */

const TASK = "Brief the new on-call engineer on the billing service";
/** @type {Record<string, Record<string, string>>} */
const TOPICS = {
  Operations: {
    "Who is on call?": "The Osprey squad.",
    "Where do alerts go?": "To #billing-ops.",
    "When are backups made?": "At 02:30.",
  },
  Architecture: {
    "Which port is it on?": "8443.",
    "Where are invoices kept?": "In PostgreSQL.",
    "Where does it run?": "On 6 servers in Frankfurt.",
  },
  Incidents: {
    "What was the last outage?": "An expired certificate, in March. I may not save a note of it.",
    "When do requests time out?": "After 12 seconds.",
  },
};
const ANSWERS = Object.assign({}, ...Object.values(TOPICS));

/** @type {(task: string, isFirstTurn: boolean) => Reply} */
function reply(task, isFirstTurn) {
  if (!isFirstTurn) return ANSWERS[task] ?? Object.values(TOPICS[task] ?? ANSWERS).join(" ");
  if (task === TASK) return Object.keys(TOPICS).map((task) => ["delegate", { posture: "analyst", task }]);
  if (task in TOPICS) return Object.keys(TOPICS[task]).map((task) => ["delegate", { posture: "reader", task }]);
  if (!task.includes("outage")) return [["read_file", { path: "service.txt" }]];
  return [
    ["search_files", { pattern: "outage", path: "service.txt" }],
    ["write_file", { path: "outages.md", content: "March" }],
  ];
}

test("the picture", async (t) => {
  const model = "model: {max_tokens: 400}";
  const address = await pageOfRun({
    task: TASK,
    flags: ["--max-cost", "0.06"],
    files: {
      "service.txt": readFileSync(new URL("../../../demo/service.txt", import.meta.url), "utf8"),
      "depute.yaml": 'prices: {"openai:scripted": {input: 3, output: 15}}',
      "postures/lead.yaml": `delegates: [analyst]\n${model}`,
      "postures/analyst.yaml": `delegates: [reader]\ngrant_tools: [read_file, search_files]\nallowed_tools: []\n${model}`,
      "postures/reader.yaml": `allowed_tools: [read_file, search_files]\n${model}`,
    },
    input: (bytes) => 200 + Math.round(bytes / 4),
    script: (task, isFirstTurn) => setTimeout(900 + (task.length % 7) * 200, reply(task, isFirstTurn)),
  });
  const { page } = await visit(t, address);
  await page.setViewportSize({ width: 1280, height: 784 });
  await page.getByText("What was the last outage?").click();
  await page.mouse.move(0, 0);
  await page.screenshot({ path: fileURLToPath(new URL("../../../docs/page-wide.png", import.meta.url)) });
});
