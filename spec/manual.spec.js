import { cpSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { runInThisContext } from "node:vm";
import { expect } from "chai";
import { toNdjsonResponse, toSseResponse } from "run-output-stream";
import { compile, pages, samples, sampleWith, scratch } from "./support/manual.js";
import { ALL } from "./support/observe.js";
import { node } from "./support/process.js";
import { root, tempPath } from "./support/resources.js";
import { call, makeTool, start } from "./support/script.js";

/** Returns the names that a declaration file exports, types too. */
function exportsOf(file) {
  const source = readFileSync(file, "utf8");
  const all = (pattern) => [...source.matchAll(pattern)].map(([, found]) => found);
  return [
    ...all(/^export (?:declare )?\w+ (\w+)/gm),
    ...all(/^export (?:type )?{(.*?)}/gms).flatMap((list) => list.match(/\w+(?=\s*(,|$))/g) ?? []),
    ...all(/^export (?:type )?\* from "(.*)\.js"/gm).flatMap((path) =>
      exportsOf(join(dirname(file), `${path}.d.ts`)),
    ),
  ];
}

/** Returns the options that `tsc --init` gives a new project, such as `exactOptionalPropertyTypes`. */
async function initialSettings() {
  const cwd = tempPath();
  const tsc = join(root, "node_modules/typescript/bin/tsc");
  await node([tsc, "--init"], { cwd });
  const written = readFileSync(join(cwd, "tsconfig.json"), "utf8");
  // The file has comments and trailing commas, so it is JavaScript and not JSON.
  return runInThisContext(`(${written})`).compilerOptions;
}

describe("the manual", () => {
  it("has TypeScript samples that compile with the settings of `tsc --init`, as do the type tests", async () => {
    const folder = scratch();
    for (const [index, { page, code }] of samples.filter(({ language }) => language === "ts").entries()) {
      writeFileSync(join(folder, `${page.replace(/\W/g, "-")}-${index}.ts`), code);
    }
    cpSync(join(root, "spec/types"), folder, { recursive: true });
    writeFileSync(
      join(folder, "globals.d.ts"),
      `declare const agent: import("@openai/agents").Agent, input: string;
       declare function saveHistory(history: import("@openai/agents").AgentInputItem[]): Promise<void>;
       declare function userOf(request: import("express").Request): string;`,
    );
    await compile(folder, { ...(await initialSettings()), noEmit: true, types: ["node"] });
  }).timeout(120_000);

  it("is right that the client needs nothing from Node or the SDK, in its types or at run time", async () => {
    const folder = scratch();
    writeFileSync(join(folder, "client.ts"), 'export * from "run-output-stream/client";');
    const files = await compile(folder, { noEmit: true, types: [], lib: ["es2023"], listFiles: true });
    expect(files)
      .to.include("dist/client/index.d.ts")
      .and.not.match(/@types\/|@openai/);
    for (const file of files.match(/^.*dist\/client\/.*(?=\.d\.ts$)/gm)) {
      expect(readFileSync(`${file}.js`, "utf8")).not.to.match(/from "(?!\.\/)/);
    }
  });

  it("has each export of each entry point in the reference", () => {
    const { exports } = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));
    const reference = Object.keys(pages).filter((page) => page.startsWith("docs/reference/"));
    const named = new Set(
      reference
        .map((page) => pages[page])
        .join("\n")
        .match(/(?<=`(await )?)\w+(?=[`(])/g),
    );
    for (const { types } of Object.values(exports).filter((entry) => entry.types)) {
      const names = exportsOf(join(root, types));
      expect(names, types).to.have.length.above(1);
      expect(
        names.filter((name) => !named.has(name)),
        types,
      ).to.deep.equal([]);
    }
  });

  it("links to each of its pages from the README or the reference's index", () => {
    const isLinked = (page) =>
      pages["README.md"].includes(`](${page})`) ||
      pages["docs/reference.md"].includes(`](${relative("docs", page)})`);
    const unlinked = Object.keys(pages).filter((page) => !isLinked(page));
    expect(unlinked).to.deep.equal(["README.md"]);
  });

  it("has no sample of a kind that no test checks", () => {
    const commands = samples.filter(({ language }) => language === "sh").map(({ code }) => code);
    for (const { language } of samples)
      expect(language).to.be.oneOf(["ts", "tsx", "sh", "python", "ndjson", "sse", "text"]);
    // package.check.js runs the npm commands, examples/batch.spec.js the batch, e2e/jq.e2e.js the recipes,
    // e2e/tables.e2e.js the Python, and e2e/pages/project.js the tsx.
    for (const code of commands)
      expect(code).to.match(/^(npm ci && npm start|npm install|node examples\/batch\.js|#.*\njq)/);
  });

  it("links only to files and headings that exist", () => {
    const slugOf = (heading) =>
      heading
        .toLowerCase()
        .replace(/[^\w -]/g, "")
        .replaceAll(" ", "-");
    const broken = Object.entries(pages).flatMap(([page, text]) =>
      [...text.matchAll(/\]\((?!https:)([^)#]*)#?([^)]*)\)/g)].flatMap(([link, file, anchor]) => {
        const target = file ? join(dirname(page), file) : page;
        const slugs = pages[target]?.match(/(?<=^#+ ).*/gm).map(slugOf);
        return (anchor ? slugs?.includes(anchor) : existsSync(join(root, target))) ? [] : `${page} ${link}`;
      }),
    );
    expect(broken).to.deep.equal([]);
  });

  it("shows the lines that a run really gives", async () => {
    const scripts = [[call("look_up_order", "c1", { orderId: "1042" })], ["It has ", "shipped."]];
    const result = await start(scripts, {
      name: "Orders",
      tools: [makeTool("look_up_order", () => ({ status: "shipped" }))],
    });
    const lines = await toNdjsonResponse(result, { ...ALL, emitMessageStarts: true }).text();
    expect(lines).to.equal(sampleWith('"heartbeat"').replace('{"type":"heartbeat"}\n', ""));
  });

  it("shows the server-sent events that a run really gives", async () => {
    const events = await toSseResponse(await start([["Hello."]])).text();
    expect(events).to.equal(sampleWith(": heartbeat").replace(": heartbeat\n\n", ""));
  });
});
