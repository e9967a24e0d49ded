// npm run bench              every measure
// npm run bench -- memory    only the named ones
import { createWriteStream, mkdtempSync, rmSync } from "node:fs";
import { cpus, tmpdir } from "node:os";
import { join } from "node:path";
import { cancellation, delay } from "./latency.js";
import { reader } from "./reader.js";
import { memory, scaling } from "./scaling.js";
import { throughput } from "./throughput.js";

// The reader goes first: once the SDK has run, its AsyncLocalStorage slows every promise in the process.
const measures = { reader, throughput, scaling, memory, delay, cancellation };
const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(measures);
const unknown = names.find((name) => !Object.hasOwn(measures, name));
if (unknown)
  throw new Error(`There is no measure "${unknown}". Choose from: ${Object.keys(measures).join(", ")}.`);

const folder = mkdtempSync(join(tmpdir(), "run-output-bench-"));
let files = 0;
const newFile = () => createWriteStream(join(folder, `${files++}.ndjson`));
const print = (name, value) => console.log(`| ${name.padEnd(48)} | ${value.padEnd(28)} |`);
try {
  console.log(`Node ${process.versions.node}, ${cpus()[0]?.model}\n`);
  print("measure", "result");
  print("-".repeat(48), "-".repeat(28));
  for (const name of names) {
    for (const row of await measures[name](newFile)) print(...row);
  }
} finally {
  rmSync(folder, { recursive: true });
}
