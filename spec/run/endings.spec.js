import { Agent, MemorySession, run } from "@openai/agents";
import { assistantMessage, ScriptedModel } from "@openai/agents/testing";
import { expect } from "chai";
import { toRunOutputEvents } from "run-output-stream";
import {
  ALL,
  collect,
  drain,
  expectStopped,
  ofType,
  rejection,
  textOf,
  typesOf,
} from "../support/observe.js";
import { response, startProvider } from "../support/provider.js";
import { captureConsole } from "../support/resources.js";
import {
  call,
  deferred,
  fail,
  gate,
  heldInTool,
  makeTool,
  nextTurn,
  numbered,
  start,
  stream,
} from "../support/script.js";

const hundredCalls = numbered(100).map((_, index) => call("find", `c${index}`));

describe("how a run ends", () => {
  describe("on a failure", () => {
    it("gives a reader that is slower than the run every delta, then the same error", async () => {
      const boom = new Error("boom");
      const result = await start([[...numbered(10), fail(boom)]]);
      const { events, error } = await drain(toRunOutputEvents(result), () =>
        result.completed.catch(nextTurn),
      );
      expect(events.map((event) => event.delta)).to.deep.equal(numbered(10));
      expect(error).to.equal(boom);
    });

    it("delivers 100 parallel outputs before a max-turns error", async () => {
      const result = await start([hundredCalls], { tools: [makeTool("find")] }, { maxTurns: 1 });
      const { events, error } = await drain(toRunOutputEvents(result, ALL));
      expect(ofType(events, "tool_output").map(({ item }) => item.callId)).to.deep.equal(
        hundredCalls.map(({ callId }) => callId),
      );
      expect(error.name).to.equal("MaxTurnsExceededError");
    });

    it("delivers text that was queued behind 100 outputs", async () => {
      const result = await start([hundredCalls, ["last words", fail(new Error("boom"))]], {
        tools: [makeTool("find")],
      });
      const { events } = await drain(toRunOutputEvents(result, ALL));
      expect(events).to.have.length(201);
      expect(events.at(-1).delta).to.equal("last words");
    });

    it("still delivers the tool events of a run that failed before it was adapted", async () => {
      const result = await start([[call("find", "c1")]], { tools: [makeTool("find")] }, { maxTurns: 1 });
      const thrown = await rejection(result.completed);
      const { events, error } = await drain(toRunOutputEvents(result, ALL));
      expect(typesOf(events)).to.deep.equal(["tool_call", "tool_output"]);
      expect(error).to.equal(thrown);
    });

    it("throws a tripped output guardrail after the text", async () => {
      const outputGuardrails = [{ name: "no", execute: async () => ({ tripwireTriggered: true }) }];
      const { events, error } = await drain(toRunOutputEvents(await start([["bad"]], { outputGuardrails })));
      expect(typesOf(events)).to.deep.equal(["text_delta"]);
      expect(error.name).to.equal("OutputGuardrailTripwireTriggered");
    });

    it("throws when the session cannot be saved", async () => {
      const boom = new Error("session down");
      const session = Object.assign(new MemorySession(), { addItems: fail(boom) });
      const { events, error } = await drain(toRunOutputEvents(await start([["hi"]], {}, { session })));
      expect(typesOf(events)).to.deep.equal(["text_delta"]);
      expect(error).to.equal(boom);
    });

    for (const thrown of [undefined, null, 0, "text", { code: 1 }]) {
      it(`wraps a thrown ${JSON.stringify(thrown)} in an Error`, async () => {
        const { error } = await drain(toRunOutputEvents(await start([["a", fail(thrown)]])));
        expect(error).to.be.instanceOf(Error).with.own.property("cause", thrown);
      });
    }
  });

  describe("on an abort", () => {
    it("throws an AbortError after the text so far", async () => {
      const [controller, held] = [new AbortController(), gate()];
      const result = await start([["a", held.model, "b"]], {}, { signal: controller.signal });
      const { events, error } = await drain(toRunOutputEvents(result), () => controller.abort("any reason"));
      expect(typesOf(events)).to.deep.equal(["text_delta"]);
      expect(error.name).to.equal("AbortError");
    });

    it("throws an AbortError when the signal had fired before the run", async () => {
      const { events, error } = await drain(
        toRunOutputEvents(await start([["a"]], {}, { signal: AbortSignal.abort() })),
      );
      expect(events).to.deep.equal([]);
      expect(error.name).to.equal("AbortError");
    });

    it("delivers the outputs that the SDK still had queued", async () => {
      const controller = new AbortController();
      const scripts = [hundredCalls, [() => controller.abort()]];
      const result = await start(scripts, { tools: [makeTool("find")] }, { signal: controller.signal });
      const { events, error } = await drain(toRunOutputEvents(result, ALL));
      expect(ofType(events, "tool_output")).to.have.length(100);
      expect(error.name).to.equal("AbortError");
    });

    it("throws an AbortError, printing nothing, when the model aborts by itself", async () => {
      const printed = captureConsole();
      const result = await start([["a", fail(new DOMException("gone", "AbortError"))]]);
      const { events, error } = await drain(toRunOutputEvents(result));
      expect(typesOf(events)).to.deep.equal(["text_delta"]);
      expect(error.name).to.equal("AbortError");
      expect(printed).to.deep.equal([]);
    });
  });

  describe("when the consumer leaves", () => {
    it("cancels the run on break", async () => {
      const setup = heldInTool();
      const result = await stream(setup.agent);
      for await (const _ of toRunOutputEvents(result)) {
        await setup.held.reached;
        break;
      }
      await expectStopped(setup, result);
    });

    for (const method of ["return", "throw"]) {
      for (const pending of [false, true]) {
        it(`cancels the run on ${method}() ${pending ? "during a read" : "before the first read"}`, async () => {
          const setup = heldInTool();
          const result = await stream(setup.agent);
          const events = toRunOutputEvents(result);
          await setup.held.reached;
          const read = pending && events.next().then(() => events.next());
          await nextTurn();

          const boom = new Error("boom");
          const left = events[method](boom).catch((error) => ({ thrown: error }));
          expect(result.cancelled).to.equal(true);
          expect(await left).to.deep.equal(
            method === "throw" ? { thrown: boom } : { done: true, value: boom },
          );
          if (pending) expect(await read).to.deep.equal({ done: true, value: undefined });
          await expectStopped(setup, result);
        });
      }
    }

    it("does not wait for a tool that ignores its signal", async () => {
      const [entered, finish] = [deferred(), deferred()];
      const tools = [makeTool("deaf", () => entered.resolve() ?? finish.promise)];
      const events = toRunOutputEvents(await start([[call("deaf", "c1")]], { tools }));
      await entered.promise;
      expect(await events.return()).to.include({ done: true });
      finish.resolve();
    });

    it("closes the real client's request to the provider", async () => {
      const closed = deferred();
      const hold = (res) => new Promise((resolve) => res.on("close", () => resolve(closed.resolve(res))));
      const provider = await startProvider([response("a").toSpliced(2, 0, hold)]);
      for await (const _ of toRunOutputEvents(await start([], { model: provider.responses }))) break;
      await closed.promise;
      expect(provider.requests).to.have.length(1);
    });
  });

  describe("when the consumer falls behind", () => {
    it("cancels the run past maxBufferedEvents, and says so after the unread events", async () => {
      const held = gate();
      const result = await start([[...numbered(20), held.model]]);
      const unread = toRunOutputEvents(result, { maxBufferedEvents: 5 });
      await result.completed;
      const { events, error } = await drain(unread);
      expect(textOf(events)).to.equal(numbered(6).join(""));
      expect(error).to.include({ name: "ConsumerTooSlowError" });
      expect(error.message).to.include("maxBufferedEvents");
      expect(result.cancelled).to.equal(true);
    });

    it("counts only unread events against the limit", async () => {
      const events = await collect(
        toRunOutputEvents(await start([numbered(1000)]), { maxBufferedEvents: 5 }),
      );
      expect(events).to.have.length(1001);
    });
  });

  describe("on bad input", () => {
    it("names a missing await", () => {
      expect(() => toRunOutputEvents(start([["a"]]))).to.throw(TypeError, "`await`");
    });

    it("names a missing { stream: true }", async () => {
      const plain = await run(
        new Agent({ name: "A", model: new ScriptedModel([[assistantMessage("a")]]) }),
        "hi",
      );
      for (const bad of [plain, undefined, null, "text"]) {
        expect(() => toRunOutputEvents(bad)).to.throw(TypeError, "{ stream: true }");
      }
    });

    it("refuses a run that was adapted, is locked or was consumed", async () => {
      const uses = [
        (result) => collect(toRunOutputEvents(result)),
        (result) => result.toStream().getReader(),
        (result) => collect(result),
      ];
      for (const use of uses) {
        const result = await start([["a"]]);
        await use(result);
        expect(() => toRunOutputEvents(result)).to.throw(TypeError, "only once");
      }
    });

    it("refuses a bad limit and cancels the run", async () => {
      for (const maxBufferedEvents of [0, -1, Number.NaN, "5"]) {
        const result = await stream(heldInTool().agent);
        expect(() => toRunOutputEvents(result, { maxBufferedEvents })).to.throw(
          RangeError,
          "maxBufferedEvents",
        );
        expect(result.cancelled).to.equal(true);
      }
    });
  });
});
