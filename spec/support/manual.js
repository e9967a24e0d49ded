import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { expect } from "chai";
import { transformSync } from "esbuild";
import { node } from "./process.js";
import { defer, root, tempPath } from "./resources.js";

/** The text of each page of the manual, by its path. */
export const pages = Object.fromEntries(
  [
    "README.md",
    "CHANGELOG.md",
    ...readdirSync(join(root, "docs"), { recursive: true }).map((name) => `docs/${name}`),
  ]
    .filter((page) => page.endsWith(".md"))
    .map((page) => [page, readFileSync(join(root, page), "utf8")]),
);

/** Every fenced sample in the manual. */
export const samples = Object.entries(pages).flatMap(([page, text]) =>
  [...text.matchAll(/^```(\w*)\n(.*?)^```/gms)].map(([, language, code]) => ({ page, language, code })),
);

export const sampleWith = (text) => samples.find(({ code }) => code.includes(text)).code;

/** A folder inside the package, where `run-output-stream` resolves to the build. */
export function scratch() {
  mkdirSync(join(root, "coverage"), { recursive: true });
  return tempPath("", join(root, "coverage"));
}

export async function compile(folder, options) {
  const compilerOptions = { strict: true, target: "es2023", module: "nodenext", rootDir: ".", ...options };
  writeFileSync(join(folder, "tsconfig.json"), JSON.stringify({ compilerOptions }));
  const { code, stdout } = await node(["node_modules/typescript/bin/tsc", "-p", folder]);
  expect(code, stdout).to.equal(0);
  return stdout;
}

/** Writes the sample that holds `text` as `sample.js`. manual.spec.js checks the types of all samples at once. */
export function writeSample(text, folder) {
  const { code } = transformSync(sampleWith(text), { loader: "ts", target: "es2023" });
  writeFileSync(join(folder, "sample.js"), code);
}

/** Compiles the sample that holds `text`, and runs it in a new folder with `agent`. Returns its exports. */
export async function runSample(text, agent, more) {
  const folder = scratch();
  writeSample(text, folder);
  const before = process.cwd();
  process.chdir(folder);
  const globals = { agent, input: "hi", ...more };
  Object.assign(globalThis, globals);
  defer(() => {
    process.chdir(before);
    for (const name of Object.keys(globals)) delete globalThis[name];
  });
  return import(pathToFileURL(join(folder, "sample.js")));
}
