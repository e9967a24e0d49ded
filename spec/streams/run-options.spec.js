import { pipeline } from "node:stream/promises";
import { expect } from "chai";
import {
  createNdjsonTransform,
  openRunLog,
  toNdjsonResponse,
  toRunOutputEvents,
  toRunOutputReadable,
} from "run-output-stream";
import { collect, drain, expectStopped, sink, textOf, typesOf, until } from "../support/observe.js";
import { captureConsole } from "../support/resources.js";
import {
  call,
  deferred,
  fail,
  gate,
  heldInTool,
  makeTool,
  nextTurn,
  start,
  stream,
} from "../support/script.js";

const boom = new Error("boom");

for (const read of [toRunOutputEvents, toRunOutputReadable]) {
  describe(`the options of ${read.name}`, () => {
    it("log the run and give onEnd the tool that ran, before the failure is thrown", async () => {
      const [out, outcomes, printed] = [sink(), [], captureConsole()];
      const result = await start([[call("pay", "c1")], ["a", fail(boom)]], { tools: [makeTool("pay")] });
      const options = {
        log: openRunLog(out),
        runId: "r1",
        meta: 7,
        onEnd: (outcome) => outcomes.push(outcome),
      };
      const { events, error } = await drain(read(result, options));
      expect([textOf(events), error, printed]).to.deep.equal(["a", boom, []]);
      expect(outcomes).to.containSubset([
        { status: "failed", runId: "r1", history: [{ type: "function_call_result" }] },
      ]);
      expect(typesOf(out.records())).to.deep.equal([
        "started",
        "model_request",
        "tool_call",
        "tool_output",
        "model_request",
        "error",
      ]);
      expect(out.records()[0]).to.include({ runId: "r1", meta: 7 });
    });

    it("end on an error event with emitErrors, also for what onEnd throws", async () => {
      const events = await collect(read(await start([["a"]]), { emitErrors: true, onEnd: fail(boom) }));
      expect(events.at(-1))
        .to.include({ type: "error", error: boom })
        .and.have.all.keys("type", "error", "usage");
    });

    it("print an error that the consumer cannot be given", async () => {
      const printed = captureConsole();
      for await (const _ of read(await stream(heldInTool().agent), { onEnd: fail(boom) })) break;
      await until(() => printed.includes(boom.stack));
    });

    it("cancel the run on signal, before or during the reading", async () => {
      const [setup, controller, ended] = [heldInTool(), new AbortController(), deferred()];
      const result = await stream(setup.agent);
      setup.held.reached.then(() => controller.abort(boom));
      const { error } = await drain(read(result, { signal: controller.signal, onEnd: ended.resolve }));
      expect(error).to.include({ name: "AbortError", cause: boom });
      expect(await ended.promise)
        .to.include({ status: "cancelled" })
        .and.not.have.any.keys("reason", "runId");
      await expectStopped(setup, result);
      expect((await drain(read(await start([["a"]]), { signal: controller.signal }))).error.name).to.equal(
        "AbortError",
      );
    });

    it("are refused by name, which cancels the run", async () => {
      for (const name of ["signal", "holdText", "log", "runId"]) {
        const result = await stream(heldInTool().agent);
        expect(() => read(result, { [name]: 1 })).to.throw(TypeError, name);
        await until(() => result.cancelled);
      }
    });
  });
}

describe("the default onError, with emitErrors", () => {
  const sources = { loop: toRunOutputEvents, Readable: toRunOutputReadable };
  async function* copies(events) {
    for await (const event of events) yield { ...event };
  }

  for (const [name, read] of Object.entries(sources)) {
    it(`prints the cause once when the ${name}'s error becomes a record, also behind a stage`, async () => {
      for (const stages of [[], [copies]]) {
        const [printed, out] = [captureConsole(), sink()];
        const events = read(await start([["a", nextTurn, fail(boom)]]), { emitErrors: true });
        await pipeline(events, ...stages, createNdjsonTransform(), out).then(nextTurn);
        expect([out.records().at(-1).error.message, printed]).to.deep.equal([
          "The run failed.",
          [boom.stack],
        ]);
      }
    });

    it(`prints nothing when the ${name} gives the event to the user's code`, async () => {
      const printed = captureConsole();
      await collect(read(await start([[fail(boom)]]), { emitErrors: true })).then(nextTurn);
      expect(printed).to.deep.equal([]);
    });
  }

  it("prints once for two Transforms that get the error long after the run", async () => {
    const printed = captureConsole();
    const events = await collect(toRunOutputEvents(await start([[fail(boom)]]), { emitErrors: true }));
    await nextTurn();
    for (const out of [sink(), sink()]) await pipeline(events, createNdjsonTransform(), out);
    expect(printed).to.deep.equal([boom.stack]);
  });

  it("gives way to the user's onError, and prints nothing for a run that its signal cancelled", async () => {
    const [printed, errors] = [captureConsole(), []];
    for (const options of [{ onError: (error) => errors.push(error) }, { signal: AbortSignal.abort() }]) {
      const events = toRunOutputReadable(await start([[nextTurn, fail(boom)]]), {
        emitErrors: true,
        ...options,
      });
      await pipeline(events, createNdjsonTransform(), sink()).then(nextTurn);
    }
    expect([printed, errors]).to.deep.equal([[], [boom]]);
  });
});

describe("a watched run", () => {
  it("lets a log join at any time, with all that it has missed, and never a second reader", async () => {
    const [held, out, wrapped] = [gate(), sink(), deferred()];
    const result = await start(
      [
        ["a", "b", call("f", "c1")],
        ["c", held.model, "d"],
      ],
      { tools: [makeTool("f")] },
    );
    const reading = collect(toRunOutputEvents(result, { log: { write: () => wrapped.promise } }));
    await held.reached;
    expect(() => toNdjsonResponse(result)).to.throw(TypeError, "only once");
    wrapped.resolve(openRunLog(out, { textDeltas: true }).write(result));
    held.open();
    expect(textOf(await reading)).to.equal("abcd");
    expect(out.records().map(({ type, delta }) => delta ?? type)).to.deep.equal([
      "started",
      "ab",
      "model_request",
      "tool_call",
      "tool_output",
      "c",
      "d",
      "model_request",
      "completed",
    ]);
  });
});
