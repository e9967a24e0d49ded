import { createWriteStream, readFileSync } from "node:fs";
import { PassThrough, Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { expect } from "chai";
import { createNdjsonTransform, openRunLog, readRuns } from "run-output-stream";
import { collect, drain, logged, memoryInUse, parseLines, sink } from "../support/observe.js";
import { tempPath } from "../support/resources.js";
import { ask, call, fail, gate, makeAgent, makeTool, start, stream, subAgent } from "../support/script.js";

const EMPTY_ROW = {
  runId: null,
  meta: null,
  startedAt: null,
  status: null,
  finalOutput: null,
  finishReason: null,
  lastAgent: null,
  model: null,
  errorCode: null,
  errorMessage: null,
  retryable: null,
  durationMs: null,
  firstTextMs: null,
  toolCalls: null,
  failedToolCalls: null,
  requests: null,
  inputTokens: null,
  outputTokens: null,
  totalTokens: null,
  cachedTokens: null,
  reasoningTokens: null,
};

const usageOf = (requests, extra = 0) => ({
  requests,
  inputTokens: 3 * requests,
  outputTokens: 2 * requests,
  totalTokens: 5 * requests,
  cachedTokens: extra,
  reasoningTokens: extra,
});
const timeAt = (ms) => new Date(ms).toISOString();
const toLines = (records) => records.map((record) => `${JSON.stringify(record)}\n`);
const rowsOf = (records) => collect(readRuns(Readable.from(toLines(records))));
const started = (runId, meta) => ({ type: "started", runId, time: timeAt(0), format: 1, meta });
const completed = (runId, finalOutput) => ({ type: "completed", runId, time: timeAt(70), finalOutput });
const request = (model, name = "A") => ({ type: "model_request", agent: { name }, model, usage: usageOf(1) });
const releaseLog = (release) => new URL(`release-${release}.ndjson`, import.meta.url);

async function rowOf(result, options) {
  const { records } = await logged(result, options);
  const rows = await rowsOf(records);
  expect(rows).to.have.length(1);
  return rows[0];
}

describe("readRuns", () => {
  it("gives a completed run's answer, times, calls and tokens", async () => {
    const tools = [makeTool("find"), makeTool("break", fail(new Error("boom")))];
    const orders = makeAgent([[call("find", "c1"), call("break", "c2")], ["Shipped."]], {
      name: "Orders",
      tools,
    });
    const out = sink();
    const result = await start([[call("transfer_to_Orders", "h1")]], { handoffs: [orders] });
    await openRunLog(out).write(result, { runId: "r", meta: { user: "u7" } });
    const [first, last] = [out.records()[0], out.records().at(-1)];
    const durationMs = Date.parse(last.time) - Date.parse(first.time);

    expect(last.firstTextMs).to.be.within(0, durationMs);
    expect(await rowsOf(out.records())).to.deep.equal([
      {
        ...EMPTY_ROW,
        runId: "r",
        meta: { user: "u7" },
        startedAt: first.time,
        status: "completed",
        finalOutput: "Shipped.",
        finishReason: "stop",
        lastAgent: "Orders",
        durationMs,
        firstTextMs: last.firstTextMs,
        toolCalls: 2,
        failedToolCalls: 1,
        ...usageOf(3),
      },
    ]);
  });

  for (const [status, retryable] of [
    [503, true],
    [401, false],
  ]) {
    it(`says why a run failed with ${status}, and what it had spent`, async () => {
      const error = Object.assign(new Error("No."), { status });
      const row = await rowOf(start([[call("f", "c1")], [fail(error)]], { tools: [makeTool("f")] }));
      expect(row).to.include({ status: "failed", errorCode: "run_failed", errorMessage: "No.", retryable });
      expect(row).to.include({ finalOutput: null, firstTextMs: null, lastAgent: "A", totalTokens: 5 });
    });
  }

  it("tells an aborted run from a failed one", async () => {
    const stop = new AbortController();
    const row = await rowOf(start([[() => stop.abort(), gate().model]], {}, { signal: stop.signal }));
    expect(row).to.include({ status: "aborted", errorCode: "run_aborted" });
  });

  it("tells a timeout from another abort, whichever signal it came from", async () => {
    const reasons = [new DOMException("Too slow.", "TimeoutError"), new Error("Stop.")];
    const messages = [];
    for (const reason of reasons) {
      const out = sink();
      const log = openRunLog(out);
      await log.write(await start([[gate().model]]), { signal: AbortSignal.abort(reason) });
      const stop = new AbortController();
      await log.write(await start([[() => stop.abort(reason), gate().model]], {}, { signal: stop.signal }));
      for (const row of await rowsOf(out.records())) messages.push(row.errorMessage);
    }
    expect(messages).to.deep.equal([
      "The run was cancelled because its signal timed out.",
      "The run was aborted because its signal timed out.",
      "The run was cancelled because its signal aborted.",
      "The run was aborted.",
    ]);
  });

  it("counts each call and each token of a paused and resumed run once", async () => {
    const agent = makeAgent([[call("pay", "c1")], ["Paid."]], {
      tools: [makeTool("pay", undefined, { needsApproval: true })],
    });
    const first = await stream(agent);
    expect(await rowOf(first)).to.include({ status: "paused", toolCalls: 1, totalTokens: 5 });
    first.state.approve(first.interruptions[0]);
    const resumed = await rowOf(stream(agent, { input: first.state }));
    expect(resumed).to.include({ status: "completed", toolCalls: 0, totalTokens: 5 });
  });

  it("gives an unfinished run the tokens of its logged requests, a sub-agent's too", async () => {
    const inner = subAgent("inner", [[call("f", "c1")], ["a"]], { tools: [makeTool("f")] });
    const outer = subAgent("outer", [[ask("inner", "s2")], ["b"]], { tools: [inner] });
    const { records } = await logged(start([[ask("outer", "s1")], ["c"]], { tools: [outer] }));
    const [whole] = await rowsOf(records);
    const [cut] = await rowsOf(records.slice(0, -1));
    expect(whole).to.include({ status: "completed", toolCalls: 1, ...usageOf(6) });
    expect(cut).to.include({ status: "unfinished", durationMs: null, toolCalls: 1, ...usageOf(6) });
  });

  it("names the model of the run's own last request, or none if that request has none", async () => {
    const ofSubAgent = { type: "tool_progress", event: request("inner") };
    const runs = { a: [request("first"), request("second"), ofSubAgent], b: [request("first"), request()] };
    const records = Object.entries(runs).flatMap(([runId, list]) =>
      list.map((record) => ({ ...record, runId })),
    );
    expect((await rowsOf(records)).map(({ model }) => model)).to.deep.equal(["second", null]);
  });

  it("yields a row as its run ends, before the log has", async () => {
    const log = new PassThrough();
    const rows = readRuns(log);
    log.write(toLines([started("a"), started("b"), completed("b", "B")]).join(""));
    expect((await rows.next()).value).to.include({ runId: "b", finalOutput: "B", durationMs: 70 });
    await rows.return();
    expect(log.destroyed).to.equal(true);
  });

  it("gives an id that is used again another row, and puts unfinished runs last in the order of their starts", async () => {
    const records = [started("a", 1), started("b", 2), started("a", 3), completed("a"), started("a", 4)];
    const rows = await rowsOf([...records, started("c", 5), completed("c"), started("c", 6), completed("c")]);
    expect(rows.map(({ runId, meta, status }) => `${runId} ${meta} ${status}`)).to.deep.equal([
      "a 3 completed",
      "c 5 completed",
      "c 6 completed",
      "a 1 unfinished",
      "b 2 unfinished",
      "a 4 unfinished",
    ]);
  });

  it("gives a run whose start was rotated away its ending, and no count of calls", async () => {
    const rows = await rowsOf([
      { type: "tool_call", runId: "a" },
      { ...completed("a", "A"), spent: usageOf(2) },
    ]);
    expect(rows).to.deep.equal([
      { ...EMPTY_ROW, runId: "a", status: "completed", finalOutput: "A", ...usageOf(2) },
    ]);
  });

  it("keeps each field's type when a map has removed or replaced it", async () => {
    const replaced = { finalOutput: { hidden: true }, lastAgent: null, spent: { totalTokens: "many" } };
    for (const map of [({ type }) => ({ type }), (record) => ({ ...record, ...replaced })]) {
      for (const ending of ["a", fail(new Error("boom"))]) {
        const row = await rowOf(start([[call("f", "c1")], [ending]], { tools: [makeTool("f")] }), { map });
        expect(row).to.have.all.keys(EMPTY_ROW);
        expect(Object.values(row)).not.to.include(undefined);
        expect(row).to.include({ finalOutput: null, totalTokens: null });
      }
    }
  });

  it("takes the time of the first text from a delta where the last record does not have it", async () => {
    const deltas = [30, 50].map((ms) => ({ type: "text_delta", runId: "a", time: timeAt(ms), delta: "x" }));
    const [row] = await rowsOf([started("a"), ...deltas, completed("a")]);
    expect(row.firstTextMs).to.equal(30);
  });

  it("steps over a torn line, and refuses what readRunLog refuses", async () => {
    const skipped = [];
    const onInvalidLine = ({ line }) => skipped.push(line);
    const lines = [...toLines([started("a")]), '{"type":"comple\n'];
    const [row] = await collect(readRuns(Readable.from(lines), { onInvalidLine }));
    expect([row.status, skipped]).to.deep.equal(["unfinished", [2]]);

    const { error } = await drain(readRuns(Readable.from(['{"type":"completed"}\n']), { onInvalidLine }));
    expect(error.message).to.include("not a run log");
    expect(() => readRuns(7)).to.throw(TypeError, "readRuns takes a path");
  });

  it("refuses a file of its own rows, and does not take each for an unfinished run", async () => {
    const rows = await rowsOf([started("a"), completed("a", "A")]);
    const { events, error } = await drain(readRuns(Readable.from(toLines(rows)), { onInvalidLine() {} }));
    expect(events).to.deep.equal([]);
    expect(error.message).to.include("not a run log").and.include("file of rows");
  });

  it("reads a log whose map has removed each record's type", async () => {
    expect(await rowOf(start([["a"]]), { map: () => ({}) })).to.include({ status: "unfinished" });
  });

  it("holds no memory for the runs that have ended", async () => {
    const used = [];
    async function* log() {
      for (let block = 0; block <= 40; block++) {
        if (block === 10 || block === 40) used.push(await memoryInUse());
        const ids = Array.from({ length: 1000 }, (_, index) => `${block}-${index}`);
        yield toLines(ids.flatMap((id) => [started(id), completed(id)])).join("");
      }
    }
    let count = 0;
    for await (const _ of readRuns(log())) count++;
    expect(count).to.equal(41_000);
    expect(used[1] - used[0]).to.be.below(1_000_000);
  });
});

describe("readRuns on the log of an earlier release", () => {
  const of = (runId, status, fields) => ({ ...EMPTY_ROW, runId, status, meta: { user: "u7" }, ...fields });
  const ended = (finalOutput, finishReason) => ({ finalOutput, finishReason, lastAgent: "Desk" });
  const failure = { errorCode: "run_failed", errorMessage: "Rate limit reached" };
  const abort = { errorCode: "run_aborted", errorMessage: "The run was aborted." };
  const calls = (toolCalls, failedToolCalls) => ({ toolCalls, failedToolCalls });

  async function readWithoutTimes(release) {
    const rows = await collect(readRuns(releaseLog(release), { onInvalidLine: expect.fail }));
    for (const row of rows) {
      expect(row.startedAt).to.equal(new Date(row.startedAt).toISOString());
      expect(row.durationMs).to.be.a(row.status === "unfinished" ? "null" : "number");
    }
    return rows.map((row) => ({ ...row, startedAt: null, durationMs: null }));
  }

  it("reads 0.1, which has no status of a call, and counts a paused run's tokens when it resumes", async () => {
    expect(await readWithoutTimes("0.1")).to.deep.equal([
      of("completed", "completed", {
        ...ended("Done \ud83c", "stop"),
        ...calls(2, null),
        ...usageOf(2, null),
      }),
      of("failed", "failed", { ...failure, ...calls(1, null) }),
      of("aborted", "aborted", { ...abort, ...calls(0, 0) }),
      of("paused", "paused", { ...ended("", "approval_required"), ...calls(2, null) }),
      of("resumed", "completed", { ...ended("Paid.", "stop"), ...calls(0, null), ...usageOf(2, null) }),
      of("unfinished", "unfinished", calls(1, null)),
    ]);
  });

  for (const release of ["0.2", "0.3", "0.4"]) {
    it(`reads ${release}, which names no model and does not say what is retryable`, async () => {
      expect(await readWithoutTimes(release)).to.deep.equal([
        of("completed", "completed", { ...ended("Done \ud83c", "stop"), ...calls(2, 1), ...usageOf(2, 2) }),
        of("failed", "failed", { ...failure, ...calls(1, 0), ...usageOf(1, 1) }),
        of("aborted", "aborted", { ...abort, ...calls(0, 0), ...usageOf(0) }),
        of("paused", "paused", { ...ended("", "approval_required"), ...calls(2, 0), ...usageOf(1, 1) }),
        of("resumed", "completed", { ...ended("Paid.", "stop"), ...calls(0, 0), ...usageOf(1, 1) }),
        of("unfinished", "unfinished", calls(1, 0)),
      ]);
    });
  }

  it("reads the format 1 sample", async () => {
    const rows = await collect(readRuns(new URL("format-1.ndjson", import.meta.url)));
    expect(rows.map((row) => [row.status, row.lastAgent, row.durationMs, row.totalTokens])).to.deep.equal([
      ["completed", "Orders", 36, 15],
      ["failed", null, 8, null],
      ["completed", "Desk", 2, 5],
    ]);
  });

  it("gives rows that the Transform writes well-formed, although the log is not", async () => {
    const path = tempPath("rows.ndjson");
    await pipeline(readRuns(releaseLog("0.4")), createNdjsonTransform(), createWriteStream(path));
    const [first, ...others] = await collect(readRuns(releaseLog("0.4")));
    expect(parseLines(readFileSync(path))).to.deep.equal([
      { ...first, finalOutput: "Done \ufffd" },
      ...others,
    ]);
  });
});
