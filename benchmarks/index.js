// npm run bench              every measure
// npm run bench -- memory    only the named ones
// ONLY=pipe npm run bench -- paced    only the rows that match
import { fork } from "node:child_process";
import { once } from "node:events";
import { createWriteStream, mkdtempSync, rmSync } from "node:fs";
import { cpus, tmpdir } from "node:os";
import { join } from "node:path";
import { chats } from "./chats.js";
import { files } from "./files.js";
import { cancellation, delay } from "./latency.js";
import { reader } from "./reader.js";
import { memory, scaling } from "./scaling.js";
import { stores } from "./stores.js";
import { bursts, paced } from "./throughput.js";
import { toolOutput } from "./tool-output.js";

const measures = {
  paced,
  bursts,
  toolOutput,
  files,
  stores,
  chats,
  reader,
  scaling,
  memory,
  delay,
  cancellation,
};
const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(measures);
const unknown = names.find((name) => !Object.hasOwn(measures, name));
if (unknown)
  throw new Error(`There is no measure "${unknown}". Choose from: ${Object.keys(measures).join(", ")}.`);

const print = (name, value) => console.log(`| ${name.padEnd(58)} | ${value.padEnd(44)} |`);

if (process.send) {
  const folder = mkdtempSync(join(tmpdir(), "run-output-bench-"));
  let count = 0;
  try {
    const rows = await measures[names[0]](() => createWriteStream(join(folder, `${count++}.ndjson`)));
    for (const row of rows) print(...row);
  } finally {
    rmSync(folder, { recursive: true });
    process.disconnect();
  }
} else {
  console.log(`Node ${process.versions.node}, ${cpus()[0]?.model}\n`);
  print("measure", "result");
  print("-".repeat(58), "-".repeat(44));
  // A process each: once the SDK has run, its AsyncLocalStorage slows every later promise.
  for (const name of names) {
    const [code] = await once(fork(import.meta.filename, [name]), "exit");
    process.exitCode ||= code;
  }
}
