import { copyFileSync, existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { gunzipSync } from "node:zlib";
import { expect } from "chai";
import { toNdjsonResponse } from "run-output-stream";
import { pages, samples, sampleWith } from "./support/manual.js";
import { ALL, parseLines, typesOf } from "./support/observe.js";
import { node } from "./support/process.js";
import { defer, listen, root, tempPath } from "./support/resources.js";
import { call, fail, makeAgent, makeTool, start } from "./support/script.js";

/** A folder inside the package, where `run-output-stream` resolves to the build. */
function scratch() {
  mkdirSync(join(root, "coverage"), { recursive: true });
  return tempPath("", join(root, "coverage"));
}

async function compile(folder, options) {
  const compilerOptions = { strict: true, target: "es2023", module: "nodenext", rootDir: ".", ...options };
  writeFileSync(join(folder, "tsconfig.json"), JSON.stringify({ compilerOptions }));
  const { code, stdout } = await node(["node_modules/typescript/bin/tsc", "-p", folder]);
  expect(code, stdout).to.equal(0);
  return stdout;
}

/** Compiles the sample that holds `text`, and runs it in a new folder with `agent`. Returns its exports. */
async function runSample(text, agent) {
  const folder = scratch();
  writeFileSync(join(folder, "sample.ts"), sampleWith(text));
  await compile(folder, { noCheck: true });
  const before = process.cwd();
  process.chdir(folder);
  Object.assign(globalThis, { agent, input: "hi" });
  defer(() => {
    process.chdir(before);
    delete globalThis.agent;
    delete globalThis.input;
  });
  return import(pathToFileURL(join(folder, "sample.js")));
}

describe("the manual", () => {
  it("has TypeScript samples that compile under strict, as do the type tests", async () => {
    const folder = scratch();
    for (const [index, { page, code }] of samples.filter(({ language }) => language === "ts").entries()) {
      writeFileSync(join(folder, `${page.replace(/\W/g, "-")}-${index}.ts`), code);
    }
    copyFileSync(join(root, "spec/types/events.ts"), join(folder, "events.ts"));
    writeFileSync(
      join(folder, "globals.d.ts"),
      `declare const agent: import("@openai/agents").Agent, input: string;
       declare function saveHistory(history: import("@openai/agents").AgentInputItem[]): Promise<void>;`,
    );
    await compile(folder, { noEmit: true, skipLibCheck: true, types: ["node"] });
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

  it("has no sample of a kind that no test checks", () => {
    const commands = samples.filter(({ language }) => language === "sh").map(({ code }) => code);
    for (const { language } of samples) expect(language).to.be.oneOf(["ts", "sh", "ndjson"]);
    // package.check.js runs the npm commands, and e2e/jq.e2e.js the recipes.
    for (const code of commands) expect(code).to.match(/^(npm ci && npm start|npm install|#.*\njq)/);
  });

  it("links only to files and headings that exist", () => {
    for (const [page, text] of Object.entries(pages)) {
      for (const [link, file, anchor] of text.matchAll(/\]\((?!https:)([^)#]*)#?([^)]*)\)/g)) {
        const target = file ? join(dirname(page), file) : page;
        expect(existsSync(join(root, target)), link).to.equal(true);
        if (!anchor) continue;
        const headings = pages[target].match(/(?<=^#+ ).*/gm);
        const slugs = headings.map((heading) =>
          heading
            .toLowerCase()
            .replace(/[^\w -]/g, "")
            .replaceAll(" ", "-"),
        );
        expect(slugs, link).to.include(anchor);
      }
    }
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

  it("has a redaction recipe that leaves no tool data, however the run ends", async () => {
    const { log } = await runSample("[redacted]");
    const tools = [makeTool("find", () => "SECRET"), makeTool("pay", undefined, { needsApproval: true })];
    for (const ending of ["ok", fail(new Error("boom")), call("pay", "c2", { card: "SECRET" })]) {
      await log.write(await start([[call("find", "c1", { id: "SECRET" })], [ending]], { tools }));
    }
    await log.close();
    expect(readFileSync("runs.ndjson", "utf8")).to.include("approval_required").and.not.include("SECRET");
  });

  it("has a gzip recipe that survives a failed run", async () => {
    await runSample("createGzip", makeAgent([["a", fail(new Error("boom"))]]));
    expect(typesOf(parseLines(gunzipSync(readFileSync("runs.ndjson.gz"))))).to.deep.equal([
      "started",
      "error",
    ]);
  });

  it("has a plain pipeline recipe that ends a failed response cleanly", async () => {
    const { respond } = await runSample("flushHeaders", makeAgent([[fail(new Error("boom"))]]));
    const answer = await fetch(await listen(createServer((_req, res) => respond(res))));
    expect(typesOf(parseLines(await answer.text()))).to.deep.equal(["error"]);
  });
});
