import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { gunzipSync } from "node:zlib";
import { expect } from "chai";
import { openRunLog, sendNdjson, toNdjsonResponse, toSseResponse } from "run-output-stream";
import { pages, samples, sampleWith } from "./support/manual.js";
import { ALL, parseLines, sink, typesOf, until } from "./support/observe.js";
import { node } from "./support/process.js";
import { captureConsole, defer, listen, root, tempPath } from "./support/resources.js";
import {
  ask as askAgent,
  call,
  fail,
  gate,
  heldInTool,
  makeAgent,
  makeTool,
  start,
  stream,
  subAgent,
  tripwire,
} from "./support/script.js";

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
async function runSample(text, agent, more) {
  const folder = scratch();
  writeFileSync(join(folder, "sample.ts"), sampleWith(text));
  await compile(folder, { noCheck: true });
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

describe("the manual", () => {
  it("has TypeScript samples that compile under strict, as do the type tests", async () => {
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

  it("lists the folders of lib/ so that each imports only from those above it", () => {
    const order = pages["docs/contributing.md"].match(/(?<=^\| `)[\w-]+(?=\/`)/gm);
    for (const file of readdirSync(join(root, "lib"), { recursive: true }).filter((name) =>
      /\/.*\.c?ts$/.test(name),
    )) {
      for (const [, path] of readFileSync(join(root, "lib", file), "utf8").matchAll(/from "(\..*)"/g)) {
        const [from, to] = [file, join(dirname(file), path)].map((name) => order.indexOf(name.split("/")[0]));
        expect(to, `${file} imports ${path}`).to.be.within(0, from);
        if (order[to] === "client")
          expect(order[from], `${file} imports ${path}`).to.be.oneOf(["client", "chat"]);
      }
    }
  });

  it("has no sample of a kind that no test checks", () => {
    const commands = samples.filter(({ language }) => language === "sh").map(({ code }) => code);
    for (const { language } of samples) expect(language).to.be.oneOf(["ts", "sh", "ndjson", "sse", "text"]);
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

  it("shows the server-sent events that a run really gives", async () => {
    const events = await toSseResponse(await start([["Hello."]])).text();
    expect(events).to.equal(sampleWith(": heartbeat").replace(": heartbeat\n\n", ""));
  });

  it("has an Express recipe that saves a refund before a failure, but nothing that a guardrail blocked", async () => {
    captureConsole();
    const saved = [];
    const scripts = [[call("refund", "c1")], [fail(new Error("boom"))], ["blocked"]];
    const agent = makeAgent(scripts, { tools: [makeTool("refund")], outputGuardrails: tripwire });
    const { app } = await runSample("express.json()", agent, {
      saveHistory: (history) => saved.push(history),
    });
    const url = await listen(createServer(app));
    const init = { method: "POST", headers: { "content-type": "application/json" }, body: '{"text":"hi"}' };
    for (const code of ["run_failed", "guardrail_tripped"])
      expect(await (await fetch(`${url}/chat`, init)).text()).to.include(code);
    expect(saved.map(typesOf)).to.deep.equal([["message", "function_call", "function_call_result"]]);
  });

  it("has a shutdown recipe that saves, logs and answers a run that outlasts it", async () => {
    const { shutDown } = await runSample("closeIdleConnections");
    const [out, setup, saved] = [sink(), heldInTool(), []];
    const log = openRunLog(out);
    const onEnd = ({ status }) => sleep(20).then(() => saved.push(status));
    const server = createServer(async (_req, res) =>
      sendNdjson(await stream(setup.agent), res, { log, onEnd }),
    );
    const answer = await fetch(await listen(server));
    await setup.held.reached;
    await shutDown(server, log, 10);
    expect(saved).to.deep.equal(["cancelled"]);
    for (const text of [out.text(), await answer.text()])
      expect(parseLines(text).at(-1).error.code).to.equal("run_aborted");
  });

  it("has a cost recipe that counts failed runs and cached tokens", async () => {
    const { costByRun } = await runSample("costByRun");
    const usage = {
      inputTokens: 1e6,
      outputTokens: 1e6,
      totalTokens: 2e6,
      inputTokensDetails: { cached_tokens: 5e5 },
    };
    const getStreamedResponse = async function* () {
      yield { type: "response_done", response: { id: "r", usage, output: [call("f", "c1")] } };
    };
    const log = openRunLog("runs.ndjson");
    await log.write(
      await start([], { model: { getStreamedResponse }, tools: [makeTool("f")] }, { maxTurns: 1 }),
      { runId: "failed" },
    );
    await log.close();
    expect([...(await costByRun("runs.ndjson"))]).to.deep.equal([["failed", 1 + 0.25 + 8]]);
  });

  it("has routes and a client that resume and stop a run, for its owner alone", async () => {
    const { ask } = await runSample("Keep this for Stop");
    const [held, saved, views] = [gate(), [], []];
    const globals = {
      saveHistory: (history) => saved.push(history),
      userOf: (req) => req.get("user") ?? "me",
    };
    const { app } = await runSample(
      "createRunStore()",
      makeAgent([["a", held.model, "b", gate().model]]),
      globals,
    );
    const server = createServer(app);
    let path;
    server.prependListener("request", ({ url }) => {
      path = url;
    });
    const url = await listen(server);
    const asked = ask(url, (view) => views.push(view));
    const shown = (text) => until(() => views.at(-1)?.parts[0].text === text);
    await shown("a");
    server.closeAllConnections();
    held.open();
    await shown("ab");
    for (const method of ["GET", "DELETE"]) {
      expect((await fetch(url + path, { method, headers: { user: "other" } })).status).to.equal(404);
    }
    expect(await (await fetch(url + path, { method: "DELETE" })).json()).to.deep.equal({ cancelled: true });
    await asked;
    expect([views.at(-1).status, saved.length]).to.deep.equal(["stopped", 1]);
  });

  it("has a redaction recipe that leaves no tool data, however the run ends", async () => {
    const { log } = await runSample("[redacted]");
    const tools = [makeTool("find", () => "SECRET"), makeTool("pay", undefined, { needsApproval: true })];
    const find = call("find", "c1", { id: "SECRET" });
    for (const ending of ["ok", fail(new Error("boom")), call("pay", "c2", { card: "SECRET" })]) {
      const inner = subAgent("inner", [[find], ["SECRET"]], { tools });
      const outer = subAgent("outer", [[askAgent("inner", "s2")], ["ok"]], { tools: [inner] });
      await log.write(await start([[find, askAgent("outer", "s1")], [ending]], { tools: [...tools, outer] }));
    }
    await log.close();
    expect(readFileSync("runs.ndjson", "utf8"))
      .to.include("approval_required")
      .and.include("tool_progress")
      .and.not.include("SECRET");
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
