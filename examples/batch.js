// Runs each line of a file as a prompt, into one run log. Start it again, and it goes on where it stopped.
import { isUtf8 } from "node:buffer";
import { createHash } from "node:crypto";
import { setMaxListeners } from "node:events";
import { readFile } from "node:fs/promises";
import { constants } from "node:os";
import { Readable } from "node:stream";
import { parseArgs } from "node:util";
import { run } from "@openai/agents";
import { openRunLog, readRuns } from "run-output-stream";
import { createShop } from "./shop.js";

const USAGE =
  "Usage: node examples/batch.js PROMPTS [--log batch.ndjson] [--concurrency 8] [--retry-failed] [--live]";

// Without these listeners the SDK's own would exit at once, and the runs in flight would get no last record.
const stop = new AbortController();
for (const name of ["SIGINT", "SIGTERM"]) process.on(name, () => stop.abort(name));
setMaxListeners(0, stop.signal); // each run in flight listens to it

async function main() {
  const options = readOptions();
  if (options.help) return console.log(USAGE);
  const agent = createShop({ live: options.live }); // put your own agent here
  const jobs = await readJobs(options.prompts);
  const log = openRunLog(options.log, { history: "none" });
  await log.ready;

  const before = await readLatestRows(options.log);
  const toRun = jobs.filter(({ runId }) => needsRun(before.get(runId), options.retryFailed));
  let ended = jobs.length - toRun.length;
  async function runJob({ runId, meta }) {
    if (stop.signal.aborted) return;
    const streamed = await run(agent, meta.prompt, { stream: true });
    // A run that fails is an outcome, not a throw, so the others go on.
    await log.write(streamed, { runId, meta, signal: stop.signal });
    ended++;
    if (process.stderr.isTTY) process.stderr.write(`\r${ended} of ${jobs.length} prompts`);
  }
  await Readable.from(toRun).forEach(runJob, { concurrency: options.concurrency });
  await log.close();
  if (process.stderr.isTTY) process.stderr.write("\n");

  const after = await readLatestRows(options.log);
  const rows = jobs.map(({ runId }) => after.get(runId) ?? { status: "not started" });
  printSummary(rows);
  if (stop.signal.aborted) process.exitCode = 128 + constants.signals[stop.signal.reason];
  else if (!rows.every(isDone)) process.exitCode = 1;
}

function readOptions() {
  const { values, positionals } = parseArgs({
    options: {
      log: { type: "string", default: "batch.ndjson" },
      concurrency: { type: "string", default: "8" },
      "retry-failed": { type: "boolean" },
      live: { type: "boolean" },
      help: { type: "boolean", short: "h" },
    },
    allowPositionals: true,
  });
  if (positionals.length !== 1 && !values.help) throw new Error(USAGE);
  const concurrency = Number(values.concurrency);
  if (!Number.isInteger(concurrency) || concurrency < 1) throw new Error("--concurrency must be 1 or more.");
  return { ...values, prompts: positionals[0], concurrency, retryFailed: values["retry-failed"] };
}

/** A run's id comes from its prompt and not its line, so you can add, remove and reorder lines between two starts. */
async function readJobs(path) {
  const bytes = await readFile(path);
  if (!isUtf8(bytes) || bytes.includes(0)) throw new Error(`${path} is not UTF-8 text. Save it as UTF-8.`);
  const lines = bytes.toString().split(/\r\n?|\n/);
  const repeats = new Map();
  const jobs = [];
  for (const [index, line] of lines.entries()) {
    const prompt = line.trim();
    if (!prompt) continue;
    const hash = createHash("sha256").update(prompt).digest("hex").slice(0, 16);
    repeats.set(hash, (repeats.get(hash) ?? 0) + 1);
    jobs.push({ runId: `${hash}-${repeats.get(hash)}`, meta: { line: index + 1, prompt } });
  }
  if (jobs.length === 0) throw new Error(`${path} has no prompts. Write one on each line.`);
  return jobs;
}

/** Returns each prompt's latest row that has an ending, with the tokens of all its tries as `allTokens`. */
async function readLatestRows(path) {
  const latest = new Map();
  for await (const row of readRuns(path)) {
    const earlier = latest.get(row.runId);
    const allTokens = (earlier?.allTokens ?? 0) + (row.totalTokens ?? 0);
    // A try that was killed comes at the end of the rows, even if a later try has ended.
    const kept = earlier && row.status === "unfinished" ? earlier : row;
    latest.set(row.runId, { ...kept, allTokens });
  }
  return latest;
}

const isDone = (row) => row.status === "completed" || row.status === "paused";

function needsRun(row, retryFailed) {
  if (!row) return true;
  if (row.status === "failed") return row.retryable || retryFailed;
  return !isDone(row);
}

function printSummary(rows) {
  const table = {};
  for (const status of new Set(rows.map((row) => row.status))) {
    const group = rows.filter((row) => row.status === status);
    const times = group.flatMap((row) => row.durationMs ?? []).sort((a, b) => a - b);
    table[status] = {
      prompts: group.length,
      tokens: group.reduce((sum, row) => sum + (row.allTokens ?? 0), 0),
      "median ms": times[Math.floor(times.length / 2)] ?? null,
      "longest ms": times.at(-1) ?? null,
    };
  }
  console.table(table);

  const failure = rows.find((row) => row.status === "failed");
  if (failure) console.error(`The first failure: ${failure.errorMessage}`);
  const left = rows.filter((row) => !isDone(row));
  const again = left.filter((row) => needsRun(row, false)).length;
  if (again > 0) console.error(`Prompts that the next start will run: ${again}`);
  if (left.length > again) console.error(`Prompts that only --retry-failed will run: ${left.length - again}`);
}

try {
  await main();
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
}
