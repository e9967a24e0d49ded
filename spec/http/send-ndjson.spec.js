import { createServer } from "node:http";
import { expect } from "chai";
import { openRunLog, sendNdjson, toRunOutputEvents } from "run-output-stream";
import {
  collect,
  expectStopped,
  ofType,
  parseLines,
  rejection,
  sink,
  textOf,
  typesOf,
  until,
} from "../support/observe.js";
import { captureConsole, listen, tempPath } from "../support/resources.js";
import {
  call,
  deferred,
  fail,
  flood,
  gate,
  heldInTool,
  makeTool,
  nextTurn,
  start,
  stream,
} from "../support/script.js";
import { gather, request, send } from "../support/servers.js";

describe("sendNdjson", () => {
  it("keeps a header that the user has set, and headers that have left", async () => {
    const own = await send(
      () => start([["a"]]),
      {},
      (res) => res.setHeader("cache-control", "private"),
    );
    expect(own.headers).to.include({ "cache-control": "private", "x-accel-buffering": "no" });
    const early = await send(
      () => start([["a"]]),
      {},
      (res) => res.writeHead(200),
    );
    expect(typesOf(await early.records())).to.deep.equal(["text_delta", "completed"]);
  });

  it("sends heartbeats past a map that drops the rest, and awaits onEnd before the last line", async () => {
    const [saving, outcomes] = [deferred(), []];
    const { body, outcome } = await send(() => start([["a"]]), {
      heartbeatMs: 5,
      map: (record) => (record.type === "completed" ? record : undefined),
      onEnd: (ended) => outcomes.push(ended) && saving.promise,
    });
    const received = gather(body);
    await until(() => outcomes.length > 0 && received.text().split("\n").length > 3);
    expect(new Set(typesOf(parseLines(received.text())))).to.have.all.keys("heartbeat");
    saving.resolve();
    expect(parseLines(await received.ended).at(-1).type).to.equal("completed");
    expect(outcomes).to.deep.equal([await outcome]);
  });

  it("sends no heartbeat when heartbeatMs is 0", async () => {
    const pause = () => new Promise((resolve) => setTimeout(resolve, 20));
    const { records } = await send(() => start([[pause, "a"]]), { heartbeatMs: 0 });
    expect(typesOf(await records())).to.deep.equal(["text_delta", "completed"]);
  });

  it("gives onEnd the history, calls and text of a run that fails after a tool", async () => {
    const scripts = [
      ["Refunding.", call("refund", "c1")],
      ["Do", fail(new Error("boom"))],
    ];
    const { outcome, body } = await send(() => start(scripts, { tools: [makeTool("refund")] }));
    body.resume();
    expect(await outcome).to.containSubset({
      status: "failed",
      code: "run_failed",
      partialText: "Refunding.Do",
      usage: { requests: 1 },
      toolCalls: [{ name: "refund", status: "ok" }],
      history: [{ type: "function_call_result", name: "refund" }],
    });
  });

  it("ends on an error line when onEnd throws", async () => {
    const boom = new Error("database down");
    const { records, outcome, errors } = await send(() => start([["a"]]), { onEnd: fail(boom) });
    expect(typesOf(await records())).to.deep.equal(["text_delta", "error"]);
    expect(await outcome).to.include({ status: "failed", error: boom });
    expect(errors).to.deep.equal([boom]);
  });

  it("still tells the client to withdraw the text when onEnd throws after a guardrail", async () => {
    const boom = new Error("database down");
    const outputGuardrails = [{ name: "no", execute: async () => ({ tripwireTriggered: true }) }];
    const { records, errors } = await send(() => start([["a"]], { outputGuardrails }), { onEnd: fail(boom) });
    expect((await records()).at(-1).error.code).to.equal("guardrail_tripped");
    expect(errors.map(({ name }) => name)).to.deep.equal(["OutputGuardrailTripwireTriggered", "Error"]);
  });

  for (const side of ["inputGuardrails", "outputGuardrails"]) {
    it(`tells onEnd when one of the ${side} trips after the client has left, so that nothing blocked is saved`, async () => {
      const [checking, verdict] = [deferred(), deferred()];
      const guardrails = [{ name: "no", execute: () => checking.resolve() ?? verdict.promise }];
      const { leave, outcome, result } = await send(() => start([["bad"]], { [side]: guardrails }));
      await checking.promise;
      leave();
      await until(() => result.cancelled);
      verdict.resolve({ tripwireTriggered: true });
      expect(await outcome).to.include({ status: "failed", code: "guardrail_tripped" });
    });
  }

  it("stops the run and ends on a masked error line when map throws", async () => {
    const [setup, boom] = [heldInTool(), new Error("SECRET")];
    const map = (record) => (record.type === "tool_call" ? fail(boom)() : record);
    const { records, outcome, errors, result } = await send(() => stream(setup.agent), {
      map,
      detail: "full",
      emitToolCalls: true,
    });
    expect(await records()).to.deep.equal([
      { type: "text_delta", delta: "working" },
      { type: "error", error: { code: "run_failed", message: "The run failed." } },
    ]);
    expect(await outcome).to.include({ status: "failed", error: boom });
    expect(errors).to.deep.equal([boom]);
    await result.completed;
    expect(setup.paid.runs).to.equal(0);
  });

  it("still tells of a guardrail when map throws on an output that is recovered after it", async () => {
    const inputGuardrails = [
      { name: "no", run: () => nextTurn().then(() => ({ behavior: { type: "throwException" } })) },
    ];
    const tools = [makeTool("f"), makeTool("g", undefined, { inputGuardrails })];
    const { records, outcome } = await send(
      () => start([["a", call("f", "c1"), call("g", "c2")]], { tools }),
      {
        emitToolOutputs: true,
        map: (record) => (record.type === "tool_output" ? fail(new Error("boom"))() : record),
      },
    );
    expect([(await records()).at(-1).error.code, (await outcome).code]).to.deep.equal([
      "guardrail_tripped",
      "guardrail_tripped",
    ]);
  });

  it("does not take a fast client for a slow one because of a burst", async () => {
    const { records } = await send(() => start([[nextTurn, ...Array(100).fill("a")]]), {
      maxBufferedEvents: 8,
    });
    expect((await records()).at(-1).type).to.equal("completed");
  });

  it("ends on an error line when map throws on the last record", async () => {
    const { records, outcome } = await send(() => start([["a"]]), {
      map: (record) => ({ n: record.delta.length }),
    });
    expect(typesOf(await records())).to.deep.equal([undefined, "error"]);
    expect((await outcome).status).to.equal("failed");
  });

  it("prints a failed run's stack by default, and never its state", async () => {
    const printed = captureConsole();
    const options = { maxTurns: 1, context: { key: "SECRET" }, input: "SECRET" };
    const { records } = await send(() => start([[call("f", "c1")]], { tools: [makeTool("f")] }, options), {
      onError: undefined,
    });
    expect((await records())[0].error.code).to.equal("max_turns");
    expect(printed).to.have.length(1);
    expect(printed[0]).to.include("MaxTurnsExceededError").and.not.include("SECRET");
  });

  it("survives an onError that throws", async () => {
    const printed = captureConsole();
    const { records } = await send(() => start([[fail(new Error("a"))]]), {
      onError: fail(new Error("handler broke")),
    });
    expect(typesOf(await records())).to.deep.equal(["error"]);
    expect(printed.join()).to.include("handler broke");
  });

  it("cancels the run of a client that falls too far behind, and tells it last", async () => {
    const script = flood.flatMap((delta) => [delta, nextTurn]);
    const { records, result, outcome } = await send(() => start([script]), {
      maxBufferedEvents: 10,
      heartbeatMs: 1,
    });
    await result.completed;
    expect(result.cancelled).to.equal(true);
    expect((await records()).at(-1).error.code).to.equal("consumer_too_slow");
    expect((await outcome).error.name).to.equal("ConsumerTooSlowError");
  });

  it("stops the run when something else ends the response", async () => {
    const setup = heldInTool();
    const { res, result, outcome, body } = await send(() => stream(setup.agent));
    await setup.held.reached;
    body.resume();
    res.end();
    expect(await outcome).to.include({ status: "disconnected" });
    await expectStopped(setup, result);
  });

  it("rejects a bad argument with nothing sent, and cancels the run", async () => {
    const arrived = deferred();
    request(await listen(createServer((_req, res) => arrived.resolve(res))));
    const res = await arrived.promise;
    expect((await rejection(sendNdjson(start([["a"]]), res))).message).to.include("await");
    const bad = [
      [[{}], "reply.raw"],
      [[res, { heartbeatMs: -1 }], "heartbeatMs"],
      [[res, { heartbeatMs: Infinity }], "heartbeatMs"],
      [[res, { stallTimeoutMs: "1" }], "stallTimeoutMs"],
      [[res, { toolGraceMs: Number.NaN }], "toolGraceMs"],
      [[res, { detail: "all" }], "detail"],
      [[res, { onEnd: true }], "onEnd"],
      [[res, { log: "runs.ndjson" }], "openRunLog"],
      [[res, { log: openRunLog(sink()), runId: "" }], "runId"],
    ];
    for (const [args, cause] of bad) {
      const setup = heldInTool();
      const result = await stream(setup.agent);
      await setup.held.reached;
      expect((await rejection(sendNdjson(result, ...args))).message).to.include(cause);
      await expectStopped(setup, result);
    }
    expect(res.headersSent).to.equal(false);
  });

  it("leaves alone a run that another adapter is reading, when it refuses it", async () => {
    const result = await start([[nextTurn, "a"]]);
    const events = toRunOutputEvents(result);
    await rejection(sendNdjson(result, {}));
    expect(typesOf(await collect(events))).to.deep.equal(["text_delta", "completed"]);
  });

  describe("with a log", () => {
    it("gives the client and the log each their own events, detail and map", async () => {
      const out = sink();
      const log = openRunLog(out, { map: (record) => ({ ...record, via: "log" }) });
      const { records } = await send(() => start([[call("f", "c1")], ["a"]], { tools: [makeTool("f")] }), {
        log,
        runId: "r1",
        meta: { user: 7 },
        map: (record) => ({ ...record, via: "http" }),
      });
      const sent = await records();
      expect(sent.map(({ type, via }) => `${type} ${via}`)).to.deep.equal([
        "text_delta http",
        "completed http",
      ]);
      expect(sent[1]).not.to.have.any.keys("history", "runId");
      expect(typesOf(out.records())).to.deep.equal([
        "started",
        "model_request",
        "tool_call",
        "tool_output",
        "model_request",
        "completed",
      ]);
      expect(out.records()[0]).to.deep.include({ runId: "r1", meta: { user: 7 }, via: "log" });
      expect(out.records().at(-1)).to.have.property("history");
    });

    it("shares the run with the log alone", async () => {
      const { result } = await send(() => stream(heldInTool().agent), { log: openRunLog(sink()) });
      expect(() => toRunOutputEvents(result)).to.throw(TypeError, "only once");
    });

    it("finishes the log and calls onEnd while the client is stalled, and loses the client nothing", async () => {
      const [out, ended] = [sink(), deferred()];
      const { records, res } = await send(() => start([flood]), {
        log: openRunLog(out),
        onEnd: ended.resolve,
      });
      await ended.promise;
      expect(typesOf(out.records())).to.deep.equal(["started", "model_request", "completed"]);
      expect(res.writableEnded).to.equal(false);
      expect(res.writableLength).to.be.below(200_000);
      expect(ofType(await records(), "text_delta")).to.have.length(flood.length);
    });

    it("records what had run when the client left", async () => {
      const [out, held] = [sink(), gate()];
      const tools = [makeTool("charge", () => "charged"), makeTool("slow", held.tool)];
      const scripts = [["so far", call("charge", "c1")], [call("slow", "c2")]];
      const { leave, outcome } = await send(() => start(scripts, { tools }), { log: openRunLog(out) });
      await held.reached;
      leave();
      expect(await outcome).to.include({ status: "disconnected" });
      const last = out.records().at(-1);
      expect(last).to.nested.include({ "error.code": "run_aborted", partialText: "so far" });
      expect(last.toolCalls.map(({ name, output }) => [name, output])).to.deep.equal([
        ["charge", "charged"],
        ["slow", undefined],
      ]);
    });

    it("lets the run finish after the client has left, with continueOnDisconnect", async () => {
      const [out, setup] = [sink(), heldInTool()];
      const options = {
        log: openRunLog(out, { textDeltas: true }),
        continueOnDisconnect: true,
        maxBufferedEvents: 1,
      };
      const { leave, outcome, res } = await send(() => stream(setup.agent), options);
      await setup.held.reached;
      leave();
      await until(() => res.destroyed);
      setup.held.open();
      expect((await outcome).event.finalOutput).to.equal("done");
      expect(textOf(out.records())).to.equal("workingdone");
    });

    for (const [state, open, cause] of [
      ["cannot be opened", () => openRunLog(tempPath("missing/runs.ndjson")), "ENOENT"],
      ["is closed", async () => ((log) => log.close().then(() => log))(openRunLog(sink())), "closed"],
    ]) {
      it(`stops the run and tells the client and onError when the log ${state}`, async () => {
        const { records, errors, result } = await send(() => stream(heldInTool().agent), {
          log: await open(),
        });
        expect((await records()).at(-1).error).to.deep.equal({
          code: "run_failed",
          message: "The run failed.",
        });
        expect(errors).to.have.length(1);
        expect(errors[0].message).to.include(cause);
        expect(result.cancelled).to.equal(true);
      });
    }

    it("does not report completed when the log refuses the last record", async () => {
      const boom = new Error("disk gone");
      const out = sink((chunk) => chunk.includes('"completed"') && Promise.reject(boom));
      const ended = deferred();
      const { records } = await send(() => start([["a"]]), { log: openRunLog(out), onEnd: ended.resolve });
      expect(typesOf(await records())).to.deep.equal(["text_delta", "error"]);
      expect(await ended.promise).to.include({ status: "failed", error: boom });
    });
  });
});
