// The real binary against a scripted Chat Completions server, and a browser to open what it writes.

import assert from "node:assert/strict";
import { execFile, execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { json } from "node:stream/consumers";
import { after } from "node:test";
import { fileURLToPath, pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { chromium } from "playwright-core";

/** @import {AddressInfo} from "node:net" */
/** @typedef {string | [tool: string, args: object][]} Reply An answer, or calls. */
/** @typedef {(task: string, isFirstTurn: boolean, kill: () => void) => Reply | Promise<Reply>} Script */

const binary = process.env.DEPUTE ?? fileURLToPath(new URL("../../../target/debug/depute", import.meta.url));
const scratch = mkdtempSync(join(tmpdir(), "depute-page-"));
const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM ?? execFileSync("sh", ["-c", "command -v chromium"]).toString().trim(),
  args: ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"],
});
after(async () => {
  await browser.close();
  rmSync(scratch, { recursive: true });
});

/**
 * @param {Reply} reply
 * @param {number} input The tokens to bill, besides 10 of output.
 */
function stream(reply, input) {
  const calls = (typeof reply === "string" ? [] : reply).map(([name, args], index) => {
    return { index, id: `call${index}`, type: "function", function: { name, arguments: JSON.stringify(args) } };
  });
  const [delta, finish_reason] = calls.length ? [{ tool_calls: calls }, "tool_calls"] : [{ content: reply }, "stop"];
  const chunks = [
    { choices: [{ index: 0, delta, finish_reason }] },
    { choices: [], usage: { prompt_tokens: input, completion_tokens: 10, total_tokens: input + 10 } },
  ];
  return `${chunks.map((chunk) => `data: ${JSON.stringify(chunk)}\n\n`).join("")}data: [DONE]\n\n`;
}

/**
 * Runs `task` with the posture `lead`, which reaches `worker`, and returns the address of the run's page.
 * @param {{task: string, script: Script, flags?: string[], files?: Record<string, string>, input?: (bytes: number) => number}} plan
 */
export async function pageOfRun({ task, script, flags = [], files = {}, input = () => 40 }) {
  const cwd = mkdtempSync(join(scratch, "run-"));
  const postures = { "postures/lead.yaml": "delegates: [worker]", "postures/worker.yaml": "description: works" };
  for (const [name, content] of Object.entries({ ...postures, ...files })) {
    mkdirSync(dirname(join(cwd, name)), { recursive: true });
    writeFileSync(join(cwd, name), content);
  }
  const server = createServer(async (request, response) => {
    if (request.url !== "/v1/chat/completions") return response.writeHead(404).end();
    const { messages } = /** @type {{messages: {role: string, content: string}[]}} */ (await json(request));
    const asked = messages.find(({ role }) => role === "user")?.content ?? "";
    const reply = await script(asked, messages.at(-1)?.role === "user", () => running.child.kill("SIGKILL"));
    response
      .writeHead(200, { "content-type": "text/event-stream" })
      .end(stream(reply, input(JSON.stringify(messages).length)));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = `http://127.0.0.1:${/** @type {AddressInfo} */ (server.address()).port}/v1`;
  const options = { cwd, env: { HOME: cwd, OPENAI_API_KEY: "unreal" }, maxBuffer: 1 << 26 };
  const depute = (/** @type {string[]} */ ...args) =>
    promisify(execFile)(binary, [...args, "--journal", "journal.db"], options);

  const setup = ["--model", "openai:scripted", "--base-url", url, "--postures", "postures", "--posture", "lead"];
  const running = depute("run", task, ...setup, ...flags);
  try {
    await running;
  } catch (error) {
    if (!running.child.killed) throw error;
  } finally {
    server.close().closeAllConnections();
  }
  await depute("show", "--last", "--html", "run.html");
  return pathToFileURL(join(cwd, "run.html")).href;
}

/**
 * Opens a page, and fails the test if it logs an error, throws, shows a dialog or asks for anything but itself.
 * @param {import("node:test").TestContext} test
 * @param {string} address
 */
export async function visit(test, address, isPhone = false) {
  const viewport = isPhone ? { width: 390, height: 720 } : { width: 1400, height: 900 };
  const page = await browser.newPage({ viewport, hasTouch: isPhone, isMobile: isPhone });
  /** @type {string[]} */
  const noise = [];
  page.on("request", (request) => request.url() === address || noise.push(request.url()));
  page.on("console", (message) => message.type() === "error" && noise.push(message.text()));
  page.on("pageerror", (error) => noise.push(error.message));
  page.on("dialog", (dialog) => dialog.dismiss().then(() => noise.push(dialog.message())));
  test.after(async () => {
    await page.close();
    assert.deepEqual(noise, []);
  });
  await page.goto(address);
  return { page, noise };
}
