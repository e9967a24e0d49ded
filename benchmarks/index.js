// npm run bench                       every measure, each in three processes
// npm run bench -- memory             only the named ones
// ONLY=pipe npm run bench -- paced    only the rows that match
// PROCESSES=1 npm run bench           one figure in place of each range
//
// To add a measure, add a file that exports an async function of the same name, as tool-output.js exports
// `toolOutput`. It is given a function that opens a new file, and returns rows of `[label, result]`.
import { fork } from "node:child_process";
import { once } from "node:events";
import { createWriteStream, mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { cpus, tmpdir } from "node:os";
import { join } from "node:path";

const PROCESSES = Number(process.env.PROCESSES ?? 3);
const NUMBER = /(-?\d+(?:[.,]\d+)*)/;

/** Each measure's file, by its name. */
const files = {
  paced: "throughput.js",
  bursts: "throughput.js",
  memory: "scaling.js",
  delay: "latency.js",
  cancellation: "latency.js",
};
for (const file of readdirSync(import.meta.dirname).filter((name) => name.endsWith(".js"))) {
  const name = file.slice(0, -3).replace(/-(.)/g, (_, letter) => letter.toUpperCase());
  const source = readFileSync(join(import.meta.dirname, file), "utf8");
  if (source.includes(`export async function ${name}(`)) files[name] = file;
}

const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(files);
const unknown = names.find((name) => !Object.hasOwn(files, name));
if (unknown)
  throw new Error(`There is no measure "${unknown}". Choose from: ${Object.keys(files).join(", ")}.`);

const print = (name, value) => console.log(`| ${name.padEnd(66)} | ${value.padEnd(58)} |`);

/** Joins one row's results from several processes, with a range in place of each number that differs. */
function toRange(results) {
  const parts = results.map((result) => result.split(NUMBER));
  const wording = (each) => each.filter((_, index) => index % 2 === 0).join();
  if (parts.some((each) => wording(each) !== wording(parts[0]))) return results.join("; ");
  const toNumber = (text) => Number(text.replaceAll(",", ""));
  const rangeAt = (_, index) => {
    const sorted = parts.map((each) => each[index]).sort((a, b) => toNumber(a) - toNumber(b));
    return [...new Set([sorted[0], sorted.at(-1)])].join(" to ");
  };
  return parts[0].map(rangeAt).join("");
}

if (process.send) {
  const folder = mkdtempSync(join(tmpdir(), "run-output-bench-"));
  let count = 0;
  try {
    const measure = (await import(`./${files[names[0]]}`))[names[0]];
    const rows = await measure(() => createWriteStream(join(folder, `${count++}.ndjson`)));
    await new Promise((resolve) => process.send(rows, resolve));
  } finally {
    rmSync(folder, { recursive: true });
    process.disconnect();
  }
} else {
  console.log(
    `Node ${process.versions.node}, ${cpus()[0]?.model}, processes for each measure: ${PROCESSES}\n`,
  );
  print("measure", "result");
  print("-".repeat(66), "-".repeat(58));
  for (const name of names) {
    const results = new Map();
    // No two measures share a process: once the SDK has run, its AsyncLocalStorage slows every later promise.
    for (let index = 0; index < PROCESSES; index++) {
      const child = fork(import.meta.filename, [name]).on("message", (rows) => {
        for (const [label, result] of rows) results.set(label, [...(results.get(label) ?? []), result]);
      });
      const [code] = await once(child, "close");
      process.exitCode ||= code;
    }
    for (const [label, each] of results) print(label, toRange(each));
  }
}
