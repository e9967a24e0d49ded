// 5,000 logged HTTP runs on loopback, 100 at once, while the log is rotated, its disk fills up now and then, and
// some clients never read. It needs /dev/full.
import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync, linkSync, mkdtempSync, readdirSync, renameSync, rmSync, symlinkSync } from "node:fs";
import { createServer, get } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { openRunLog, readRunLog, sendNdjson } from "run-output-stream";
import { readRunOutput } from "run-output-stream/client";
import { answer, heapUsed, runModel } from "./harness.js";

const [RUNS, WARM_UP, AT_ONCE, STALL_EVERY, TIME_LIMIT_MS] = [5000, 1000, 100, 100, 300_000];
/** Less than the history and outcome of each run would take. */
const HEAP_LIMIT = 2_000_000;
setTimeout(() => assert.fail("The soak ran out of time."), TIME_LIMIT_MS).unref();

const folder = mkdtempSync(join(tmpdir(), "run-output-soak-"));
const path = join(folder, "runs.ndjson");
const log = openRunLog(path);
const counts = { completed: 0, failedByTheDisk: 0, stalledAndCut: 0, rotations: 0 };
/** By run: whether its client was told that it had completed. */
const toldCompleted = new Uint8Array(WARM_UP + RUNS);
const closings = new Map();

const server = createServer(async (req, res) => {
  const runId = req.url.slice(1);
  const stalls = runId % STALL_EVERY === 0;
  const result = await runModel(async function* () {
    for (let index = 0; index < 10; index++) {
      await sleep(2);
      yield { type: "output_text_delta", delta: "word ".repeat(stalls ? 200_000 : 1) };
    }
    yield answer();
  });
  const onError = (error) => error.code === "ENOSPC" || process.nextTick(assert.fail, error);
  await sendNdjson(result, res, { log, runId, stallTimeoutMs: 1000, onError });
  if (stalls && !res.writableEnded) counts.stalledAndCut++;
  closings.get(runId)?.();
}).listen(0, "127.0.0.1");
await once(server, "listening");

/** Rotates the log every 20 ms. Every 100th time, the disk is full until the next. */
const faults = setInterval(() => {
  const rotated = `${path}.${++counts.rotations}`;
  if (counts.rotations % 100 === 0) {
    if (existsSync(path)) linkSync(path, rotated);
    symlinkSync("/dev/full", `${path}.full`);
    renameSync(`${path}.full`, path);
  } else if (counts.rotations % 100 === 1 && counts.rotations > 1) rmSync(path);
  else if (existsSync(path)) renameSync(path, rotated);
}, 20);

async function visit(runId) {
  const closed = new Promise((resolve) => closings.set(String(runId), resolve));
  const [body] = await once(
    get({ host: "127.0.0.1", port: server.address().port, path: `/${runId}`, agent: false }),
    "response",
  );
  if (runId % STALL_EVERY !== 0) {
    try {
      for await (const _ of readRunOutput(body));
      toldCompleted[runId] = 1;
      counts.completed++;
    } catch (error) {
      assert.equal(error.code, "run_failed");
      counts.failedByTheDisk++;
    }
  }
  await closed;
  closings.delete(String(runId));
  body.on("error", () => {}).destroy();
}

let next = 0;
async function load(until) {
  const client = async () => {
    while (next < until) await visit(next++);
  };
  await Promise.all(Array.from({ length: AT_ONCE }, client));
}

await load(WARM_UP);
const before = heapUsed();
await load(WARM_UP + RUNS);
clearInterval(faults);
await log.close().catch((error) => assert.equal(error.code, "ENOSPC"));
await once(server.close(), "close");
await sleep(100);
await new Promise(setImmediate);
const heapGrowth = heapUsed() - before;
const alive = process.getActiveResourcesInfo().filter((name) => /TCP|Timeout/.test(name));

const logged = new Uint8Array(toldCompleted.length);
for (const file of readdirSync(folder, { withFileTypes: true }).filter((entry) => entry.isFile())) {
  for await (const { type, runId } of readRunLog(join(folder, file.name), { onInvalidLine: assert.fail })) {
    if (type === "completed") logged[runId]++;
  }
}
rmSync(folder, { recursive: true });
console.table({ ...counts, heapGrowth });
assert.deepEqual(alive, [], "Something is still alive.");
assert.ok(
  toldCompleted.every((told, runId) => logged[runId] <= 1 && logged[runId] >= told),
  "A record is lost or doubled.",
);
assert.ok(
  Object.values(counts).every((count) => count > 0),
  "A fault never happened.",
);
assert.ok(counts.completed > RUNS / 2, "The log did not recover.");
assert.ok(heapGrowth < HEAP_LIMIT, "The heap grew.");
