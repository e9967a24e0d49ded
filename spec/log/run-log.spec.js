import { createWriteStream, existsSync, readFileSync } from "node:fs";
import { Writable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { createGzip, gunzipSync } from "node:zlib";
import { expect } from "chai";
import { openRunLog, toNdjsonResponse } from "run-output-stream";
import {
  expectStopped,
  logged,
  ofType,
  parseLines,
  rejection,
  sink,
  textOf,
  typesOf,
  until,
  untilCollected,
} from "../support/observe.js";
import { node } from "../support/process.js";
import { tempPath } from "../support/resources.js";
import {
  call,
  deferred,
  fail,
  gate,
  heldInTool,
  makeAgent,
  makeTool,
  message,
  nextTurn,
  numbered,
  start,
  stream,
} from "../support/script.js";
import { send } from "../support/servers.js";

describe("openRunLog", () => {
  it("writes every field of the stored format 1 sample, with the same value", async () => {
    const out = sink();
    const log = openRunLog(out);
    const tools = [makeTool("look_up_order", () => ({ status: "shipped" }))];
    const lookUp = call("look_up_order", "c1", { orderId: "1042" });
    const handoffs = [makeAgent([[lookUp], ["It has shipped."]], { name: "Orders", tools })];
    const handedOff = await start([[call("transfer_to_Orders", "h1")]], { name: "Desk", handoffs });
    const completed = await log.write(handedOff, { runId: "run-1", meta: { user: "u7" } });
    const boom = new Error("Rate limit reached");
    const failed = await log.write(await start([["Let me check.", lookUp], [fail(boom)]], { tools }), {
      runId: "run-2",
    });
    await log.write(await start([["Hello."]], { name: "Desk" }), { runId: "run-3" });
    await log.close();

    expect(completed).to.nested.include({ status: "completed", "event.finalOutput": "It has shipped." });
    expect(failed).to.include({ status: "failed", error: boom });
    const sample = parseLines(readFileSync(new URL("format-1.ndjson", import.meta.url)));
    // History holds the SDK's own items, whose shape follows the installed SDK.
    const stable = ({ time, history, ...rest }) => ({
      ...rest,
      iso: new Date(time).toISOString() === time,
      items: history?.length,
    });
    // The sample is older than this type of record.
    const records = out.records().filter(({ type }) => type !== "model_request");
    expect(records).to.have.length(sample.length);
    for (const [index, record] of records.entries()) {
      expect(stable(record)).to.containSubset(stable(sample[index]));
    }
    expect(out.writableFinished).to.equal(true);
  });

  it("names a run by a UUID by default", async () => {
    const out = sink();
    await openRunLog(out).write(await start([["a"]]));
    expect(out.records()[0].runId).to.match(/^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/);
  });

  for (const format of ["a file", "a gzip stream"]) {
    it(`keeps 1,000 runs, 50 at a time, whole and in order in ${format}`, async function () {
      this.timeout(120_000);
      const path = tempPath("runs");
      const gzip = format === "a gzip stream" && createGzip();
      const piped = gzip && pipeline(gzip, createWriteStream(path));
      const log = openRunLog(gzip || path, { textDeltas: true });
      const tools = [makeTool("find", nextTurn)];
      const endings = ["run_failed", "run_aborted", "completed", "completed", "completed"];
      let next = 0;
      const worker = async () => {
        for (let id = next++; id < 1000; id = next++) {
          const controller = new AbortController();
          const ending = [fail(new Error("boom")), () => controller.abort()][id % 5] ?? nextTurn;
          const result = await start(
            [[call("find", "c1")], [`text ${id}`, nextTurn, ending]],
            { tools },
            { signal: controller.signal },
          );
          await log.write(result, { runId: String(id) });
        }
      };
      await Promise.all(Array.from({ length: 50 }, worker));
      await log.close();
      await piped;

      const runs = Array.from({ length: 1000 }, () => []);
      for (const record of parseLines(gzip ? gunzipSync(readFileSync(path)) : readFileSync(path))) {
        runs[record.runId].push(record.error?.code ?? record.delta ?? record.type);
      }
      expect(runs).to.deep.equal(
        runs.map((_, id) => [
          "started",
          "model_request",
          "tool_call",
          "tool_output",
          `text ${id}`,
          "model_request",
          endings[id % 5],
        ]),
      );
    });
  }

  it("loses nothing to a slow destination, and resolves only once it has taken the last record", async () => {
    let taken = "";
    const out = sink(async (chunk) => {
      await sleep(2);
      taken += chunk;
    });
    await openRunLog(out, { textDeltas: true }).write(await start([numbered(5000)]));
    expect(textOf(parseLines(taken))).to.equal(numbered(5000).join(""));
    expect(parseLines(taken).at(-1).type).to.equal("completed");
  });

  it("dates a record by its event, not by when it was written", async () => {
    const stall = deferred();
    const out = sink(() => stall.promise);
    const result = await start([numbered(5000)]);
    const written = openRunLog(out, { textDeltas: true }).write(result);
    await result.completed;
    await nextTurn();
    const ended = new Date().toISOString();
    await until(() => new Date().toISOString() > ended);
    stall.resolve();
    await written;
    expect(out.records().filter(({ time }) => time > ended)).to.deep.equal([]);
  });

  it("holds no memory for a finished run", async () => {
    const log = openRunLog(sink(nextTurn));
    const write = async () => {
      const result = await start([["a"]]);
      const { event } = await log.write(result);
      return [new WeakRef(result), new WeakRef(event.history)];
    };
    const held = [...(await write()), ...(await write())];
    await write();
    await untilCollected(held);
    await log.close();
  });

  it("waits in close() for the runs in flight, and refuses and stops later ones", async () => {
    const [out, held] = [sink(), gate()];
    const log = openRunLog(out);
    log.write(await start([[held.model, "a"]]));
    const closed = log.close();
    const late = await stream(heldInTool().agent);
    expect((await rejection(log.write(late))).message).to.include("closed");
    expect(late.cancelled).to.equal(true);
    held.open();
    await Promise.all([closed, log.close()]);
    expect(typesOf(out.records())).to.deep.equal(["started", "model_request", "completed"]);
  });

  it("closes a log on stdout", async () => {
    const { stdout, stderr } = await node(["spec/support/log-writer.js", "-", "a", "1", "1"]);
    expect(parseLines(stdout).at(-1).type).to.equal("completed");
    expect(stderr).to.equal("closed\n");
  });

  const broken = [
    ["ENOSPC", "a full disk", () => "/dev/full"],
    ["ENOENT", "a missing folder", () => tempPath("missing/runs.ndjson")],
    ["ENOENT", "a stream into a missing folder", () => createWriteStream(tempPath("missing/runs.ndjson"))],
  ];
  for (const [code, name, destination] of broken) {
    it(`cancels its runs and rejects with ${code} on ${name}`, async function () {
      if (code === "ENOSPC" && !existsSync("/dev/full")) this.skip();
      const log = openRunLog(destination());
      const attempt = async () => {
        const result = await stream(heldInTool().agent);
        expect((await rejection(log.write(result))).code).to.equal(code);
        expect(result.cancelled).to.equal(true);
      };
      await Promise.all([attempt(), attempt()]);
      await attempt();
      expect((await rejection(log.close())).code).to.equal(code);
    });
  }

  it("cancels a silent run when the destination is destroyed with a write pending", async () => {
    const [setup, boom] = [heldInTool(), new Error("boom")];
    const stuck = new Writable({ write() {} });
    const result = await stream(setup.agent);
    const written = rejection(openRunLog(stuck).write(result));
    await setup.held.reached;
    await nextTurn();
    stuck.destroy(boom);
    expect(await written).to.equal(boom);
    await expectStopped(setup, result);
  });

  it("redacts and drops with map, and keeps runId and time on what it returns", async () => {
    const out = sink();
    const map = ({ type }) => (type === "tool_call" ? undefined : { type });
    const result = await start([[call("f", "c1")], ["a"]], { tools: [makeTool("f")] });
    await openRunLog(out, { map }).write(result, { meta: "SECRET" });
    expect(typesOf(out.records())).to.deep.equal([
      "started",
      "model_request",
      "tool_output",
      "model_request",
      "completed",
    ]);
    for (const record of out.records()) expect(record).to.have.all.keys("type", "runId", "time");
  });

  it("ends only the one run, on a masked record, when map throws", async () => {
    const [out, boom] = [sink(), new Error("SECRET")];
    const log = openRunLog(out, { map: (record) => (record.type === "tool_call" ? fail(boom)() : record) });
    const result = await stream(heldInTool().agent);
    expect(await rejection(log.write(result, { runId: "bad" }))).to.equal(boom);
    expect(result.cancelled).to.equal(true);
    await log.write(await start([["a"]]));
    await log.close();
    expect(typesOf(out.records())).to.deep.equal([
      "started",
      "model_request",
      "error",
      "started",
      "model_request",
      "completed",
    ]);
    expect(ofType(out.records(), "error")[0].runId).to.equal("bad");
    expect(out.text()).not.to.include("SECRET");
  });

  it("fails its runs when the destination hangs, refuses others meanwhile, and goes on once it moves", async () => {
    const [setup, hang] = [heldInTool(), deferred()];
    const out = sink(() => hang.promise);
    const log = openRunLog(out, { stallTimeoutMs: 20 });
    const { records, errors, result } = await send(() => stream(setup.agent), { log });
    expect((await records()).at(-1).error.code).to.equal("run_failed");
    expect(errors[0].message).to.include("stallTimeoutMs");
    await expectStopped(setup, result);
    expect(await rejection(log.write(await start([["a"]])))).to.equal(errors[0]);
    hang.resolve();
    await nextTurn();
    expect((await log.write(await start([["a"]]))).status).to.equal("completed");
    await log.close();
  });

  it("does not hang in close() on a destination that never ends", async () => {
    const out = new Writable({ final() {} });
    expect((await rejection(openRunLog(out, { stallTimeoutMs: 5 }).close())).message).to.include(
      "stallTimeoutMs",
    );
    expect(out.destroyed).to.equal(true);
  });

  it("waits in close() for the onEnd of its runs, unless it is called from one", async () => {
    const [log, order] = [openRunLog(sink()), []];
    const onEnd = async () => {
      await sleep(20);
      await log.close();
      order.push("saved");
    };
    toNdjsonResponse(await start([["a"]]), { log, onEnd });
    await log.close();
    expect(order).to.deep.equal(["saved"]);
  });

  for (const when of ["before", "during"]) {
    it(`cancels its runs when the signal of close() aborts ${when} the call, and gives each its last record`, async () => {
      const [out, setup, controller] = [sink(), heldInTool(), new AbortController()];
      const log = openRunLog(out);
      const { outcome, records, errors } = await send(() => stream(setup.agent), { log });
      await setup.held.reached;
      if (when === "before") controller.abort();
      const closed = log.close({ signal: controller.signal });
      controller.abort();
      await closed;
      for (const list of [out.records(), await records()])
        expect(list.at(-1).error.code).to.equal("run_aborted");
      expect([(await outcome).status, errors]).to.deep.equal(["cancelled", []]);
    });
  }

  const kept = { full: [5, undefined], turn: [3, 3], none: [undefined, undefined] };
  for (const [history, lengths] of Object.entries(kept)) {
    it(`keeps ${lengths[0] ?? "no"} and ${lengths[1] ?? "no"} items of a completed and a failed run with history "${history}"`, async () => {
      const input = [{ role: "user", content: "old" }, message("older"), { role: "user", content: "new" }];
      const config = { tools: [makeTool("f")], toolUseBehavior: "stop_on_first_tool" };
      const completed = await logged(start([[call("f", "c1")]], config, { input }), { history });
      const failed = await logged(
        start([[call("f", "c1")], [fail(new Error("boom"))]], { tools: config.tools }, { input }),
        { history },
      );
      expect([completed, failed].map(({ last }) => last.history?.length)).to.deep.equal(lengths);
      expect([completed, failed].map(({ outcome }) => outcome.history.length)).to.deep.equal([5, 5]);
    });
  }

  it("works through the user's wrapper, even one that waits first, writes to two logs and closes them", async () => {
    const outs = [sink(), sink()];
    const logs = outs.map((out) => openRunLog(out));
    const [held, waited] = [gate(), deferred()];
    const wrapper = {
      async write(result, entry) {
        await held.reached;
        await sleep(5);
        waited.resolve(new Date().toISOString());
        held.open();
        for (const log of logs)
          await log.write(result, { ...entry, meta: "wrapped" }).then(() => log.close());
      },
    };
    const { records } = await send(
      () => start([[call("f", "c1")], [held.model, "a"]], { tools: [makeTool("f")] }),
      { log: wrapper, runId: "r1" },
    );
    expect(typesOf(await records())).to.deep.equal(["text_delta", "completed"]);
    for (const out of outs) {
      expect(typesOf(out.records())).to.deep.equal([
        "started",
        "model_request",
        "tool_call",
        "tool_output",
        "model_request",
        "completed",
      ]);
      expect(out.records()[0]).to.include({ runId: "r1", meta: "wrapped" });
      expect(ofType(out.records(), "tool_output")[0].time < (await waited.promise)).to.equal(true);
    }
  });

  it("names the cause of a bad argument, and writes nothing", async () => {
    const out = sink();
    expect(() => openRunLog()).to.throw(TypeError, "path or a Writable");
    expect(() => openRunLog(out, { map: 1 })).to.throw(TypeError, "map");
    const log = openRunLog(out);
    expect((await rejection(log.write({}))).message).to.include("{ stream: true }");
    expect(() => openRunLog(out, { history: "last" })).to.throw(TypeError, "history");
    const result = await stream(heldInTool().agent);
    expect((await rejection(log.write(result, { runId: 7 }))).message).to.include("runId");
    expect(result.cancelled).to.equal(true);
    expect(out.text()).to.equal("");
  });
});
