import { once } from "node:events";
import { appendFileSync, readdirSync, readFileSync, truncateSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { gunzipSync, gzipSync } from "node:zlib";
import { expect } from "chai";
import { openRunLog, readRuns } from "run-output-stream";
import { readRunOutput } from "run-output-stream/client";
import { runSample, scratch, writeSample } from "../support/manual.js";
import { collect, drain, ofType, parseLines, rejection, sent, textOf, until } from "../support/observe.js";
import { launch } from "../support/process.js";
import { response, startProvider } from "../support/provider.js";
import { listen, root } from "../support/resources.js";
import { ask, call, fail, gate, makeAgent, makeTool, start, subAgent } from "../support/script.js";

const boom = fail(new Error("boom"));
const statusesIn = async (rows) => (await collect(rows)).map(({ status }) => status);

describe("the manual's recipes for a log", () => {
  it("price each request by its own model, across a handoff, a sub-agent and a failure", async () => {
    const { costByRun } = await runSample("function costByRun");
    const usage = {
      input_tokens: 1e6,
      output_tokens: 1e6,
      total_tokens: 2e6,
      input_tokens_details: { cached_tokens: 5e5 },
    };
    const from = (model, item) =>
      response(item).map((event) =>
        event.response ? { ...event, response: { ...event.response, model, usage } } : event,
      );
    const calling = (name) => ({
      type: "function_call",
      id: name,
      call_id: name,
      name,
      arguments: '{"input":"go"}',
    });
    const { responses: model } = await startProvider([
      from("large-model", calling("transfer_to_Orders")),
      from("small-model", calling("inner")),
      from("large-model", "Found."),
      (res) => res.writeHead(401),
      from("unheard-of", "a"),
    ]);
    const orders = makeAgent([], { name: "Orders", model, tools: [subAgent("inner", [], { model })] });
    const log = openRunLog("runs.ndjson");
    await log.write(await start([], { model, handoffs: [orders] }), { runId: "failed" });
    const cost = (await costByRun("runs.ndjson")).get("failed");
    expect(cost).to.include({ pricedTokens: 6e6, spentTokens: 6e6 });
    expect(cost.dollars).to.be.closeTo(2 * (1 + 0.25 + 8) + (0.2 + 0.05 + 1.6), 1e-9);

    await log.write(await start([], { model }));
    await log.close();
    expect((await rejection(costByRun("runs.ndjson"))).message).to.include("unheard-of");
    const old = await costByRun(join(root, "spec/log/release-0.4.ndjson"));
    expect(old.get("completed")).to.deep.equal({ dollars: 0, pricedTokens: 0, spentTokens: 10 });
  });

  it("write a gzip file that has each run once its write resolves, and is whole after close", async () => {
    const { readRunsOfFiles } = await runSample("const readRunsOfFiles");
    const log = await (await runSample("function openGzippedLog")).openGzippedLog();
    const [path] = readdirSync(".").filter((name) => name.endsWith(".gz"));
    const large = makeTool("f", () => Array.from({ length: 20_000 }, Math.random));
    await log.write(await start([[call("f", "c1")], ["a"]], { tools: [large] }));
    await log.write(await start([[boom]]));
    // What a kill at this moment would leave, and what one in the middle of the last write would.
    const soFar = readFileSync(path);
    writeFileSync("killed.gz", soFar);
    writeFileSync("torn.gz", soFar);
    truncateSync("torn.gz", soFar.length - 20);
    await log.close();

    expect(parseLines(gunzipSync(readFileSync(path))).at(-1).type).to.equal("error");
    const printers = process.listeners("warning");
    process.removeAllListeners("warning");
    const statuses = await statusesIn(readRunsOfFiles(["killed.gz", "torn.gz", path]));
    for (const printer of printers) process.on("warning", printer);
    expect(statuses).to.deep.equal(["completed", "failed", "completed", "completed", "failed", "unfinished"]);
    expect((await drain(readRunsOfFiles(["missing.gz"]))).error.code).to.equal("ENOENT");
  });

  it("read a run that a rotation has spread over two files as one row", async () => {
    const { readRunsOfFiles } = await runSample("const readRunsOfFiles");
    const [first, ...rest] = readFileSync(join(root, "spec/log/format-1.ndjson"), "utf8").split("\n");
    writeFileSync("old.gz", gzipSync(first));
    writeFileSync("new.ndjson", rest.join("\n"));
    const rows = await collect(readRunsOfFiles(["old.gz", "new.ndjson"]));
    expect(rows).to.have.length(3);
    expect(rows[0]).to.deep.include({ meta: { user: "u7" }, status: "completed" });
  });

  it("log a tool's exception, and give it to neither the model nor the client", async () => {
    const { readPolicy, log } = await runSample("const exceptions");
    const result = await start(
      [[call("read_policy", "c1")], ["a"]],
      { tools: [readPolicy] },
      { context: { runId: "r" } },
    );
    const toClient = await sent(result, { log, runId: "r", emitToolOutputs: true });
    await log.close();
    const [output] = ofType(parseLines(readFileSync("runs.ndjson")), "tool_output");
    expect(output.status).to.equal("failed");
    expect(output.exception).to.include("ENOENT");
    expect(JSON.stringify([toClient, result.history])).not.to.include("ENOENT");
  });

  it("run a batch eight at a time past a failure, stop it, and go on with what is left", async () => {
    const held = gate();
    const agent = makeAgent([["a"], [boom], ...Array(8).fill([held.model]), ...Array(11).fill(["b"])]);
    const { runBatch } = await runSample("function runBatch", agent);
    const questions = Array.from({ length: 12 }, (_, index) => `Question ${index}`);
    const stop = new AbortController();
    const stopped = runBatch(questions, stop.signal);
    await until(() => agent.model.requests.length === 10);
    stop.abort();
    await stopped;
    const statuses = await statusesIn(readRuns("batch.ndjson"));
    expect(statuses).to.have.members(["completed", "failed", ...Array(8).fill("aborted")]);

    await runBatch(questions);
    const answered = (await collect(readRuns("batch.ndjson"))).filter(({ status }) => status === "completed");
    expect(answered.map(({ meta }) => meta.question)).to.have.members(questions);
  });

  it("send an export to a client again, who sees that a torn one is cut short", async () => {
    const { sendAgain } = await runSample("function sendAgain");
    const url = await listen(createServer((_req, res) => sendAgain("run.ndjson", res)));
    const read = async () => drain(readRunOutput(await fetch(url)));
    writeFileSync("run.ndjson", '{"type":"text_delta","delta":"a"}\n{"type":"comple');
    const torn = await read();
    appendFileSync("run.ndjson", 'ted","finalOutput":"a"}\n');
    expect([textOf(torn.events), torn.error.code]).to.deep.equal(["a", "truncated"]);
    expect((await read()).events.at(-1).finalOutput).to.equal("a");
  });
});

describe("the manual's page on monitoring", () => {
  it("records each run's outcome and tokens, and the cause of a failure", async () => {
    const { monitored } = await runSample("function monitored");
    const [recorded, errors] = [[], []];
    const monitor = {
      record: (name, value, { outcome }) =>
        recorded.push(name === "run_tokens" ? `${outcome} ${value}` : name),
      captureError: (error) => errors.push(error),
    };
    await sent(start([["a"]]), monitored(monitor));
    await sent(
      start([[ask("inner", "s1")], [boom]], { tools: [subAgent("inner", [["a"]])] }),
      monitored(monitor),
    );
    expect(recorded).to.deep.equal(["run_duration_ms", "completed 5", "run_duration_ms", "run_failed 10"]);
    expect(errors.map(({ message }) => message)).to.deep.equal(["boom"]);
  });

  it("sums up the recent runs of a log", async () => {
    const { healthSince } = await runSample("function healthSince");
    writeFileSync("runs.ndjson", '{"type":"started","runId":"old","time":"2001-01-01T00:00:00.000Z"}\n');
    const since = new Date();
    const log = openRunLog("runs.ndjson");
    await log.write(await start([[call("f", "c1")], ["a"]], { tools: [makeTool("f", boom)] }));
    for (const status of [503, 401])
      await log.write(await start([[fail(Object.assign(new Error("No."), { status }))]]));
    await log.close();
    const [{ firstTextMs }] = await collect(readRuns("runs.ndjson"));
    expect(await healthSince("runs.ndjson", since)).to.deep.equal({
      runs: 3,
      providerOutages: 1,
      otherFailures: 1,
      failedToolCalls: 1,
      p95FirstTextMs: firstTextMs,
    });
  });
});

describe("the manual's scripts", () => {
  const never = () => new Promise(() => {});

  /** Runs a sample as its own process. The provider sends "Hello.", and then does `rest`, which is given the process. */
  async function runScript(sample, args, rest) {
    const cwd = scratch();
    writeSample(sample, cwd);
    const globals = `import { Agent } from "@openai/agents";
      Object.assign(globalThis, { agent: new Agent({ name: "A" }), input: "hi" });`;
    writeFileSync(join(cwd, "globals.js"), globals);
    const [created, delta, completed] = response("Hello.");
    const provider = await startProvider([
      [created, delta, ...(rest ? [(res) => rest(child, res)] : []), completed],
    ]);
    const env = { OPENAI_API_KEY: "test", OPENAI_BASE_URL: provider.baseURL };
    const preload = ["--import", pathToFileURL(join(cwd, "globals.js")).href];
    const { child, ended } = launch(process.execPath, [...preload, "sample.js", ...args], { cwd, env });
    const result = await ended;
    const lastRecordIn = (file) => parseLines(file ? readFileSync(join(cwd, file)) : result.stdout).at(-1);
    return { ...result, lastRecordIn };
  }

  const scripts = [
    { name: "the README's sample", sample: "Say hello." },
    { name: "the export", sample: '"answer.ndjson"', file: "answer.ndjson" },
    { name: "the log", sample: 'meta: { user: "u7" }, signal', file: "runs.ndjson", signal: "SIGINT" },
    { name: "the command", sample: "values.json", args: ["--json", "hi"] },
  ];
  for (const { name, sample, file, args = [], signal = "SIGTERM" } of scripts) {
    it(`end ${name} on run_aborted at ${signal}, with that signal's exit code`, async () => {
      const { code, stderr, lastRecordIn } = await runScript(sample, args, (child) => {
        child.kill(signal);
        return never();
      });
      expect([code, stderr]).to.deep.equal([signal === "SIGINT" ? 130 : 143, ""]);
      expect(lastRecordIn(file).error.code).to.equal("run_aborted");
    });
  }

  const failResponse = (_child, res) => {
    res.write(`data: ${JSON.stringify({ type: "error", error: { message: "The provider broke." } })}\n\n`);
  };

  it("exit the README's sample with 1 after a failure, and print its cause", async () => {
    const { code, stderr, lastRecordIn } = await runScript("Say hello.", [], failResponse);
    expect([code, lastRecordIn().error.code]).to.deep.equal([1, "run_failed"]);
    expect(stderr).to.include("The provider broke.");
  });

  it("have the command print the answer as text, or else the cause of a failure", async () => {
    const [good, bad] = await Promise.all([
      runScript("values.json", ["hi"]),
      runScript("values.json", ["hi"], failResponse),
    ]);
    expect(good).to.include({ code: 0, stdout: "Hello.\n", stderr: "" });
    expect(bad).to.include({ code: 1, stdout: "Hello.\n", stderr: "The provider broke.\n" });
  });

  for (const args of [["hi"], ["--json", "hi"]]) {
    it(`have the command cancel its run without a word when its reader leaves, with the arguments ${args.join(" ")}`, async () => {
      const { code, stderr } = await runScript("values.json", args, async (child, res) => {
        await once(child.stdout.destroy(), "close");
        res.write(`data: ${JSON.stringify(response("More.")[1])}\n\n`);
        return never();
      });
      expect([code, stderr]).to.deep.equal([141, ""]);
    });
  }
});
