import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { MemorySession } from "@openai/agents";
import { expect } from "chai";
import { openRunLog, toSseResponse } from "run-output-stream";
import { WebSocket, WebSocketServer } from "ws";
import { said } from "./support/chats.js";
import { aiVersions, openUseChat, summarizeUseChat } from "./support/front-ends.js";
import { compile, runSample, sampleWith, scratch } from "./support/manual.js";
import { collect, drain, parseLines, rejection, textOf, typesOf, until } from "./support/observe.js";
import { startServer } from "./support/process.js";
import { captureConsole, listen, root } from "./support/resources.js";
import {
  ask as askAgent,
  call,
  deferred,
  fail,
  gate,
  makeAgent,
  makeTool,
  start,
  subAgent,
  tripwire,
} from "./support/script.js";

describe("the manual", () => {
  it("has an Express recipe that saves a refund before a failure, but nothing that a guardrail blocked", async () => {
    captureConsole();
    const saved = [];
    const scripts = [[call("refund", "c1")], [fail(new Error("boom"))], ["blocked"]];
    const agent = makeAgent(scripts, { tools: [makeTool("refund")], outputGuardrails: tripwire });
    const { app } = await runSample("text must be a string", agent, {
      saveHistory: (history) => saved.push(history),
    });
    const url = await listen(createServer(app));
    const init = { method: "POST", headers: { "content-type": "application/json" }, body: '{"text":"hi"}' };
    for (const code of ["run_failed", "guardrail_tripped"])
      expect(await (await fetch(`${url}/chat`, init)).text()).to.include(code);
    expect(saved.map(typesOf)).to.deep.equal([["message", "function_call", "function_call_result"]]);
  });

  it("has a shutdown recipe that logs and answers a run that outlasts a real SIGTERM, and then exits", async () => {
    const cwd = scratch();
    writeFileSync(join(cwd, "sample.ts"), sampleWith("SIGTERM"));
    await compile(cwd, { noCheck: true });
    const script = `
      import { heldInTool } from ${JSON.stringify(pathToFileURL(join(root, "spec/support/script.js")))};
      Object.assign(globalThis, { agent: heldInTool().agent, input: "hi" });
      const { server } = await import("./sample.js");
      const print = () => console.log(server.address().port);
      server.listening ? print() : server.on("listening", print);`;
    const { child, url } = await startServer(["--input-type=module", "-e", script], {
      cwd,
      env: { ...process.env, PORT: "0", GRACE_MS: "200" },
    });
    const answer = await fetch(`${url}/runs`, { method: "POST" });
    const exited = child.kill("SIGTERM") && once(child, "exit");
    const [text, [code]] = await Promise.all([answer.text(), exited]);
    for (const lines of [text, readFileSync(join(cwd, "runs.ndjson"))])
      expect(parseLines(lines).at(-1).error).to.include({ code: "run_aborted", reason: "shutdown" });
    expect(code).to.equal(0);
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
      "const runId = ",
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

  it("has gzip recipes that write a failed run and read it, and report a missing file", async () => {
    const { readGzippedLog } = await runSample("createGunzip");
    await runSample("createGzip(", makeAgent([["a", fail(new Error("boom"))]]));
    expect(typesOf(await collect(readGzippedLog("runs.ndjson.gz")))).to.deep.equal(["started", "error"]);
    expect((await drain(readGzippedLog("missing.gz"))).error.code).to.equal("ENOENT");
  });

  it("has a pipe to a response and to a file", async () => {
    const { app, exportRun } = await runSample(
      "exportRun",
      makeAgent([["a"], ["b", fail(new Error("boom"))]]),
    );
    expect(
      textOf(
        parseLines(await (await fetch(`${await listen(createServer(app))}/chat`, { method: "POST" })).text()),
      ),
    ).to.equal("a");
    expect([
      (await rejection(exportRun("run.ndjson"))).message,
      textOf(parseLines(readFileSync("run.ndjson"))),
    ]).to.deep.equal(["boom", "b"]);
  });

  for (const when of ["before the pipeline begins", "before the first event"]) {
    it(`has a remedy that stops the run of a client who left ${when}`, async () => {
      const [held, pay, done, client] = [gate(), makeTool("pay"), deferred(), new AbortController()];
      const { respond } = await runSample(
        "left.abort()",
        makeAgent([[held.model, call("pay", "c1")]], { tools: [pay] }),
      );
      const server = createServer(async (_req, res) => {
        if (when === "before the first event") held.reached.then(() => client.abort());
        else await (client.abort() ?? once(res, "close"));
        done.resolve(rejection(respond(res)));
      });
      await drain(
        (await fetch(await listen(server), { signal: client.signal }).catch(() => ({ body: [] }))).body,
      );
      await done.promise;
      // A provider's answer never arrives within the same turn of the event loop.
      setImmediate(held.open);
      await sleep(20);
      expect(pay.runs).to.equal(0);
    });
  }

  it("has a WebSocket recipe that sends records, and cancels the run when the socket closes", async () => {
    const [held, paid, records, answered] = [gate(), makeTool("paid"), [], deferred()];
    const { answer } = await runSample(
      "WebSocket",
      makeAgent([["a", "b", held.model, call("paid", "c1")]], { tools: [paid] }),
    );
    const server = createServer();
    new WebSocketServer({ server }).on("connection", (socket) => answered.resolve(answer(socket, "hi")));
    const client = new WebSocket(await listen(server)).on("message", (data) =>
      records.push(JSON.parse(data)),
    );
    await until(() => textOf(records) === "ab");
    client.close();
    await Promise.all([held.aborted, answered.promise]);
    expect(paid.runs).to.equal(0);
  });

  it("has a batch recipe that runs two at a time, keeps their order and survives a failure", async () => {
    let [going, most] = [0, 0];
    const work = async () => {
      most = Math.max(most, ++going);
      await sleep(30);
      going--;
    };
    const { runBatch } = await runSample(
      "runBatch",
      makeAgent([
        [work, "a"],
        [work, fail(new Error("boom"))],
        [work, "c"],
      ]),
    );
    expect([
      await runBatch(["1", "2", "3"], 2),
      most,
      parseLines(readFileSync("batch.ndjson")).length,
    ]).to.deep.equal([["a", "failed", "c"], 2, 6]);
  });

  it("has a Session recipe that keeps a tool that ran before a failure", async () => {
    const [session, agent] = [
      new MemorySession(),
      makeAgent([[call("pay", "c1")], [fail(new Error("boom"))], ["ok"]], { tools: [makeTool("pay")] }),
    ];
    const { askWith } = await runSample("askWith", agent);
    for (const question of ["one", "two"]) await drain(await askWith(session, question));
    expect(said(await session.getItems())).to.deep.equal([
      "user one",
      "call pay",
      "result ok",
      "user two",
      "assistant ok",
    ]);
  });

  it("has routes that answer useChat and AG-UI, and a protocol of one's own", async () => {
    const serve = async (text) => listen(createServer((await runSample(text, makeAgent([["a", "b"]]))).app));
    const page = openUseChat(aiVersions["ai 7"], `${await serve("if (!message)")}/api/chat`);
    await page.sendMessage({ text: "hi" });
    const [{ ask }, deltas] = [await runSample("new HttpAgent"), []];
    await ask(`${await serve("if (!request.message)")}/agent`, "hi", (delta) => deltas.push(delta));
    const { textOnly: protocol } = await runSample("textOnly");
    const own = (await toSseResponse(await start([["a"]]), { protocol }).text()).match(/^data: .*/gm);
    expect([summarizeUseChat(page).text, deltas, own]).to.deep.equal([
      "ab",
      ["a", "b"],
      ['data: {"text":"a"}', "data: [DONE]"],
    ]);
  });

  it("has four chat routes that keep each user's chat from the others", async () => {
    const { app } = await runSample("const own = ", makeAgent([["a"]]), {
      userOf: (req) => req.get("user") ?? "me",
    });
    const url = `${await listen(createServer(app))}/api/chat`;
    await openUseChat(aiVersions["ai 6"], url, { id: "c" }).sendMessage({ text: "hi" });
    const seenBy = async (user) => {
      const get = (path, method) => fetch(`${url}/c${path}`, { method, headers: { user } });
      return [
        (await (await get("")).json()).length,
        (await get("/stream")).status,
        await (await get("/stream", "DELETE")).json(),
      ];
    };
    expect([await seenBy("me"), await seenBy("other")]).to.deep.equal([
      [2, 200, false],
      [0, 204, false],
    ]);
  });
});
