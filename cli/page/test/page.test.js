import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { pageOfRun, visit } from "./world.js";

/** @import {Page} from "playwright-core" */

/** @type {(task: string) => [string, object]} */
const delegate = (task) => ["delegate", { posture: "worker", task }];
/** @type {(page: Page, selector: string) => Promise<string>} */
const textOf = async (page, selector) => (await page.locator(selector).innerText()).replace(/\s+/g, " ");
/** @type {(page: Page, task: string) => Promise<void>} */
const isCurrent = (page, task) =>
  page.getByRole("treeitem", { selected: true }).getByText(task, { exact: true }).waitFor();

/**
 * Waits until a canvas has a pixel in one of the style sheet's colours.
 * @param {Page} page
 * @param {string} id
 * @param {string} name
 */
async function isPainted(page, id, name) {
  const hasColour = (/** @type {HTMLCanvasElement} */ canvas, /** @type {string} */ name) => {
    const wanted = Number.parseInt(`${getComputedStyle(canvas).getPropertyValue(`--${name}`).slice(1)}ff`, 16);
    const pixels = new DataView(
      canvas.getContext("2d")?.getImageData(0, 0, canvas.width, canvas.height).data.buffer ?? new ArrayBuffer(0),
    );
    for (let at = 0; at < pixels.byteLength; at += 4) if (pixels.getUint32(at) === wanted) return true;
    return false;
  };
  await page.evaluate(() => new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn))));
  assert.ok(await page.locator(`#${id}`).evaluate(hasColour, name), `no ${name} in #${id}`);
}

// The budget has room for one hold at a time, so the workers wait for each other.
const team = await pageOfRun({
  task: "Survey the notes",
  flags: ["--max-tokens", "14000"],
  files: { "notes.txt": "The port is 8443.", "depute.yaml": 'prices: {"openai:scripted": {input: 100, output: 600}}' },
  script: async (task, isFirstTurn) => {
    await setTimeout(100);
    if (!isFirstTurn) return `${task}: done`;
    if (task === "Read") return [["read_file", { path: "notes.txt" }]];
    if (task === "Overreach") return [["write_file", { path: "x", content: "x" }]];
    return [delegate("Read"), delegate("Overreach")];
  },
});

const ARABIC = "هذا الطلب order وصل أمس";
const mixed = await pageOfRun({
  task: "go",
  script: (task, isFirstTurn) => {
    if (task === "go") return isFirstTurn ? Array.from({ length: 70 }, (_, n) => delegate(`error ${n}`)) : ARABIC;
    if (task === "error 7") return "";
    return task === "error 9" && isFirstTurn
      ? [["edit_file", { path: "f", old_string: "a", new_string: "b" }]]
      : ARABIC;
  },
});

test("a run shows its bill, its cost by posture, its spend and its timeline", async (t) => {
  const { page } = await visit(t, team);
  assert.match(
    await textOf(page, "#totals"),
    /^Tokens 300 of 14,000 Cost \$0.0600 Time .* Sessions 3 Requests 6 Tool calls 1/,
  );
  assert.equal(await textOf(page, "#postures"), "worker × 2 $0.0400 lead × 1 $0.0200");
  for (const kind of ["request", "call", "budget", "denial"]) await isPainted(page, "lanes", kind);

  await page.getByRole("button", { name: "Tokens" }).click();
  assert.equal(await textOf(page, "#postures"), "worker × 2 200 lead × 1 100");
  assert.equal(await textOf(page, "#ceiling"), "ceiling 14,000");
  await isPainted(page, "spend", "denial");
});

test("a click opens a transcript, which leads to the parent and to each child", async (t) => {
  const { page } = await visit(t, team);
  await page.getByText("Read", { exact: true }).click();
  assert.equal(
    await textOf(page, ".transcript"),
    'user Read read_file {"path":"notes.txt"} The port is 8443. model Read: done',
  );
  await page.getByRole("button", { name: "Parent" }).click();
  await page.getByRole("button", { name: "Open worker" }).last().click();
  await isCurrent(page, "Overreach");
  assert.match(await textOf(page, ".activity"), /refused write_file: the tool `write_file` is not allowed here/);
});

test("the keyboard moves, folds, filters, zooms and opens", async (t) => {
  const { page } = await visit(t, team);
  const press = async (/** @type {string[]} */ ...keys) => {
    for (const key of keys) await page.keyboard.press(key);
  };
  await press("/");
  await page.keyboard.type("denial");
  assert.equal(await textOf(page, "#count"), "2 of 3 sessions");
  await press("Enter", "ArrowDown", "Enter");
  await isCurrent(page, "Overreach");
  assert.match(await textOf(page, "aside:focus"), /Overreach: done/);
  await press("Escape", "ArrowLeft", "ArrowLeft");
  assert.equal(await textOf(page, "#count"), "1 of 3 sessions");
  assert.ok(await page.locator("#panel").isHidden());

  const axis = () => page.locator("#axis").screenshot();
  const whole = await axis();
  await press("+");
  assert.ok(!whole.equals(await axis()));
  await press("0");
  assert.ok(whole.equals(await axis()));
});

test("the canvases follow a change to dark", async (t) => {
  const { page } = await visit(t, team);
  const background = () => page.locator("body").evaluate((body) => getComputedStyle(body).backgroundColor);
  const light = await background();
  await page.emulateMedia({ colorScheme: "dark" });
  assert.notEqual(await background(), light);
  await isPainted(page, "lanes", "request");
});

test("markup from a user, a model or a tool stays text", async (t) => {
  const markup = '</script><script>alert(1)</script><!--<script><img src=x.png onerror=alert(2)>"&amp;{data}';
  const address = await pageOfRun({
    task: markup,
    files: { "page.html": markup },
    script: (task, isFirstTurn) => {
      if (!isFirstTurn) return markup + "€".repeat(30_000);
      return task === markup
        ? [delegate(`${markup}!`)]
        : [
            ["read_file", { path: "page.html" }],
            [markup, {}],
          ];
    },
  });
  const { page } = await visit(t, address);
  await page.getByRole("treeitem").last().click();
  const places = ["h1", ".row .task", ".user p", ".call code", ".call .result", ".model p", ".activity .denial"];
  for (const place of places) assert.ok((await page.locator(place).allTextContents()).join().includes(markup), place);
  assert.equal(await page.title(), `${markup} · depute`);
  assert.deepEqual([await page.locator("script").count(), await page.locator("img").count()], [2, 0]);
  assert.match(await textOf(page, ".model p"), /€… \[\d+ more bytes are in the journal\]$/);
  assert.match(await textOf(page, "#totals"), /Cost no price/);
});

test("the policy refuses a load, and markup from a string", async (t) => {
  const { page, noise } = await visit(t, team);
  const refused = await page.evaluate(() => {
    new Image().src = "data:image/gif,";
    return new Promise((tell) =>
      document.addEventListener("securitypolicyviolation", (it) => tell(it.violatedDirective)),
    );
  });
  assert.equal(refused, "img-src");
  await assert.rejects(
    page.evaluate(() => document.body.insertAdjacentHTML("beforeend", "<b>")),
    /TrustedHTML/,
  );
  noise.length = 0;
});

test("an attached image is drawn in its session's transcript", async (t) => {
  // A GIF of one pixel, none of whose bytes is above 127.
  const gif = "GIF89a\x01\0\x01\0\0\0\0,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;";
  const files = { "dot.gif": gif };
  const { page } = await visit(
    t,
    await pageOfRun({ task: "go", script: () => "a dot", flags: ["--attach", "dot.gif"], files }),
  );
  await page.getByRole("treeitem").first().click();
  const width = page.locator("#panel img").evaluate(async (/** @type {HTMLImageElement} */ image) => {
    await image.decode();
    return image.naturalWidth;
  });
  assert.equal(await width, 1);
});

test("a run that was killed is interrupted, and its request has no end", async (t) => {
  const address = await pageOfRun({
    task: "go",
    script: (task, _, kill) => (task === "go" ? [delegate("last")] : new Promise(kill)),
  });
  const { page } = await visit(t, address);
  assert.equal(await textOf(page, "#ending"), "interrupted");
  await page.getByRole("treeitem").last().click();
  assert.match(await textOf(page, ".activity"), /cut off, and charged all .* · [\d,]+ tokens, estimated/);
  assert.match(await textOf(page, "#totals"), /^Tokens ≈ [\d,]+ of [\d,]+ \([\d,]+ estimated\)/);
});

test("10,000 children take fewer than 1,500 elements", async (t) => {
  const address = await pageOfRun({
    task: "go",
    flags: ["--max-delegations", "10000", "--max-tokens", "100000000"],
    script: (task, isFirstTurn) =>
      task === "go" && isFirstTurn ? Array.from({ length: 10_000 }, (_, number) => delegate(`job ${number}`)) : "done",
  });
  const { page } = await visit(t, address);
  const isSmall = async () => assert.ok((await page.locator("*").count()) < 1500);
  assert.equal(await textOf(page, "#count"), "10,001 sessions");
  await page.getByRole("treeitem").first().click();
  await page.getByRole("button", { name: "Last" }).click();
  assert.match(await textOf(page, ".transcript"), /job 9999.* model done$/);
  await isSmall();

  await page.locator("#tree").evaluate((tree) => tree.scrollTo(0, tree.scrollHeight));
  await page.locator('[aria-posinset="10000"]').click();
  assert.match(await textOf(page, ".transcript"), /^user job \d+ model done$/);
  await isPainted(page, "lanes", "request");
  await isSmall();
});

test("the answer and the failures are on the first screen, and the filter tells a status from a word", async (t) => {
  const { page } = await visit(t, mixed);
  assert.equal(await textOf(page, "#outcome"), `Answer ${ARABIC}`);
  await page.keyboard.press("ArrowDown");
  // Siblings are listed in the order that they started, which is a race.
  await page.locator('[aria-level="2"][aria-posinset="1"][aria-selected="true"]').waitFor();
  await page.getByRole("button", { name: "1 failed" }).click();
  await isCurrent(page, "error 7");
  for (const [query, found] of Object.entries({ failed: 2, error: 2, 42: 2, empty: 2 })) {
    await page.locator("#filter").fill(query);
    assert.equal(await textOf(page, "#count"), `${found} of 71 sessions`, query);
  }
  await page.locator("#postures").getByText("lead").click();
  assert.equal(await textOf(page, "#count"), "1 of 71 sessions");
});

test("the dearest child comes first, a folded row has its subtree's bill, and an edit is a diff", async (t) => {
  const { page } = await visit(t, mixed);
  await page.getByRole("button", { name: "Dearest first" }).click();
  await page.locator(".row:nth-child(3)", { hasText: "error 9" }).click();
  assert.deepEqual([await textOf(page, ".diff del"), await textOf(page, ".diff ins")], ["-a ", "+b "]);
  await page.locator(".fold").first().click();
  await page.getByText(`Σ ${(await textOf(page, "#totals")).split(" ")[1]}`, { exact: true }).waitFor();
});

test("a sentence in Arabic runs from right to left, in an answer and inside JSON", async (t) => {
  const { page } = await visit(t, mixed);
  await page.getByRole("treeitem").first().click();
  for (const place of ["#outcome p", ".result bdi"]) {
    const [first, last] = await page
      .locator(place)
      .first()
      .evaluate((element) => {
        const text = /** @type {Text} */ (element.firstChild);
        return ["هذا", "أمس"].map((word) => {
          const range = new Range();
          range.setStart(text, text.data.indexOf(word));
          range.setEnd(text, text.data.indexOf(word) + 1);
          return range.getBoundingClientRect().toJSON();
        });
      });
    assert.ok(first.top < last.top || first.left > last.left, place);
  }
});

test("a long transcript says that there is more, and keeps its place", async (t) => {
  const { page } = await visit(t, mixed);
  await page.getByRole("treeitem").first().click();
  await page.getByRole("button", { name: "22 more in the transcript" }).click();
  await page.getByRole("button", { name: "Open worker: error 66" }).click();
  await page.getByRole("button", { name: "Parent" }).click();
  const link = await page.getByRole("button", { name: "Open worker: error 66" }).boundingBox();
  assert.ok(link && link.y > 0 && link.y < 900);
});

test("on a phone a row has its task and its bill, a tap opens that row, and Back closes it", async (t) => {
  const { page } = await visit(t, mixed, true);
  const root = page.getByRole("treeitem").first();
  assert.match((await root.innerText()).replace(/\s+/g, " "), /^lead go 100$/);
  await root.tap({ position: { x: 330, y: 14 } });
  assert.equal(await textOf(page, "#panel h2"), "lead");
  await page.evaluate(() => history.back());
  await page.locator("#panel").waitFor({ state: "hidden" });
  assert.ok(await root.isVisible());
});
