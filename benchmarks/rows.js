import { execFileSync } from "node:child_process";
import { createReadStream } from "node:fs";
import { finished } from "node:stream/promises";
import { readRunLog, readRuns } from "run-output-stream";
import split2 from "split2";
import { cpuRatios, discard, heapUsed } from "./harness.js";

const OPEN_RUNS = 8;

/** Returns the lines of one real run with a handoff and a tool call. Running the SDK here would slow every promise. */
function linesOfOneRun(history) {
  const script = `
    import { run } from "@openai/agents";
    import { openRunLog } from "run-output-stream";
    import { createShop } from "../examples/shop.js";
    const streamed = await run(createShop(), "Where is order 1042?", { stream: true });
    await openRunLog(process.stdout, { history: "${history}" }).write(streamed, { runId: "RUN_ID", meta: { user: "u7" } });`;
  const options = { cwd: import.meta.dirname, encoding: "utf8" };
  return execFileSync(process.execPath, ["--input-type=module", "-e", script], options).split(/(?<=\n)/);
}

/** Writes copies of a run, with the lines of `OPEN_RUNS` of them interleaved. */
async function writeLog(file, lines, runs) {
  for (let first = 0; first < runs; first += OPEN_RUNS) {
    const ids = Array.from({ length: OPEN_RUNS }, (_, index) => String(first + index).padStart(36, "0"));
    file.write(lines.flatMap((line) => ids.map((id) => line.replace("RUN_ID", id))).join(""));
  }
  await finished(file.end());
  return file.path;
}

/** Returns the most memory that the reader holds, measured after each tenth of the rows. */
async function heapWhileReading(path, runs) {
  const before = heapUsed();
  let held = 0;
  let count = 0;
  for await (const _ of readRuns(path)) {
    count++;
    if (count % (runs / 10) === 0) held = Math.max(held, heapUsed() - before);
  }
  return held;
}

/** The CPU and the memory that reading a run log from a file takes, against split2 with `JSON.parse` in a `for await`. */
export async function rows(openFile) {
  const results = [];
  for (const history of ["full", "none"]) {
    const lines = linesOfOneRun(history);
    for (const runs of [10_000, 100_000]) {
      const path = await writeLog(openFile(), lines, runs);
      const { baselineMs, ratios } = await cpuRatios(
        { readRuns: () => discard(readRuns(path)), readRunLog: () => discard(readRunLog(path)) },
        () => discard(createReadStream(path).pipe(split2(JSON.parse))),
        runs === 10_000 ? 9 : 3,
      );
      const kilobytes = (await heapWhileReading(path, runs)) / 1000;
      const label = `${runs} runs, history "${history}"`;
      results.push(
        [`split2: ${label}`, `${baselineMs.toFixed(0)} ms CPU`],
        [`readRunLog: ${label}`, `${ratios.readRunLog.toFixed(2)} × split2`],
        [`readRuns: ${label}`, `${ratios.readRuns.toFixed(2)} × split2, ${kilobytes.toFixed(0)} kB held`],
      );
    }
  }
  return results;
}
