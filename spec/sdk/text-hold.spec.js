import { Runner } from "@openai/agents";
import { expect } from "chai";
import { createRunStore, openRunLog, toRunOutputEvents, toRunOutputReadable } from "run-output-stream";
import {
  collect,
  drain,
  EVERYTHING,
  ofType,
  sent,
  sink,
  textOf,
  typesOf,
  until,
} from "../support/observe.js";
import {
  ask,
  call,
  deferred,
  emit,
  fail,
  gate,
  makeAgent,
  makeTool,
  nextTurn,
  passes,
  slowGuardrail,
  start,
  stream,
  subAgent,
  tripwire,
} from "../support/script.js";
import { send } from "../support/servers.js";

const think = (delta) => emit({ type: "model", event: { type: "response.reasoning_text.delta", delta } });
const cite = emit({ type: "model", event: { type: "source", url: "https://example.com/SECRET" } });
const secret = [think("SECRET"), "SECRET", cite, nextTurn];
const wire = async (result, options) => JSON.stringify(await sent(result, { ...EVERYTHING, ...options }));

/** Reads a Readable in the background. */
function watch(result, options) {
  const seen = [];
  return { seen, done: drain(toRunOutputReadable(result, options), (event) => void seen.push(event)) };
}

describe("holdText", () => {
  it("never sends what an output guardrail blocks, from a sender, a Readable or a store, and still logs it", async () => {
    const begin = () => start([secret], { outputGuardrails: tripwire });
    const [out, ended] = [sink(), deferred()];
    expect(
      await wire(begin(), { log: openRunLog(out, { textDeltas: true }), onEnd: ended.resolve }),
    ).not.to.include("SECRET");
    expect([textOf(out.records()), (await ended.promise).partialText]).to.deep.equal(["SECRET", "SECRET"]);
    expect((await drain(toRunOutputReadable(await begin(), EVERYTHING))).events).to.deep.equal([]);
    expect(
      typesOf(await collect(await createRunStore().start(begin, { ...EVERYTHING, onError() {} }))),
    ).to.deep.equal(["error"]);
  });

  it("holds nothing in toRunOutputEvents unless asked, or anywhere with false", async () => {
    const begin = () => start([secret], { outputGuardrails: tripwire });
    expect(textOf((await drain(toRunOutputEvents(await begin()))).events)).to.equal("SECRET");
    expect((await drain(toRunOutputEvents(await begin(), { holdText: true }))).events).to.deep.equal([]);
    expect(textOf(await sent(begin(), { holdText: false }))).to.equal("SECRET");
  });

  it("gives the same events in the same order once the guardrails pass", async () => {
    const begin = (config) =>
      start(
        [
          [think("Hm."), "Wait.", cite, call("f", "c1")],
          [think("So."), "Done."],
        ],
        { tools: [makeTool("f")], ...config },
      );
    expect(await wire(begin({ inputGuardrails: passes, outputGuardrails: passes }))).to.equal(
      await wire(begin()),
    );
  });

  it("releases a response once it proves not to be the answer, while its tool still runs", async () => {
    const held = gate();
    const { seen, done } = watch(
      await start([["Wait.", call("f", "c1")], secret], {
        tools: [makeTool("f", held.tool)],
        outputGuardrails: tripwire,
      }),
    );
    await until(() => textOf(seen) === "Wait.");
    held.open();
    expect(textOf((await done).events)).to.equal("Wait.");
  });

  it("goes by the agent that speaks", async () => {
    const held = gate();
    const handOff = (config, first) =>
      start([["One.", call("transfer_to_B", "h1")]], {
        ...first,
        handoffs: [makeAgent([["Two.", held.model]], { name: "B", ...config })],
      });
    const { seen, done } = watch(await handOff({}, { outputGuardrails: tripwire }));
    await until(() => textOf(seen) === "One.Two.");
    held.open();
    await done;
    expect(textOf(await sent(handOff({ outputGuardrails: tripwire })))).to.equal("One.");
  });

  const owners = {
    "an agent's": (scripts, inputGuardrails) => start(scripts, { inputGuardrails }),
    "a Runner's": (scripts, inputGuardrails) =>
      new Runner({ inputGuardrails }).run(makeAgent(scripts), "hi", { stream: true }),
  };
  for (const [owner, begin] of Object.entries(owners)) {
    for (const trips of [false, true]) {
      it(`waits for ${owner} input guardrail that ${trips ? "trips" : "passes"} while the model is silent, and no longer`, async () => {
        const [guardrail, first, second] = [slowGuardrail(), gate(), gate()];
        const { seen, done } = watch(await begin([["a", first.model, "b", second.model]], guardrail.list));
        await first.reached.then(nextTurn);
        expect(seen).to.deep.equal([]);
        guardrail.decide(trips);
        await (trips ? nextTurn() : until(() => textOf(seen) === "a"));
        first.open();
        if (!trips) await until(() => textOf(seen) === "ab");
        second.open();
        expect(textOf((await done).events)).to.equal(trips ? "" : "ab");
      });
    }
  }

  it("holds nothing without guardrails: not in a sub-agent, nor after input was added at a pause", async () => {
    const [inner, outer] = [gate(), gate()];
    const agent = makeAgent([[call("f", "c1")], ["a", outer.model, ask("inner", "c2")], ["ok"]], {
      tools: [makeTool("f", undefined, { needsApproval: true }), subAgent("inner", [["INNER", inner.model]])],
    });
    const first = await stream(agent);
    await sent(first);
    first.state.approve(first.interruptions[0]);
    first.state.addInput("more");
    const { seen, done } = watch(await stream(agent, { input: first.state }), EVERYTHING);
    await until(() => textOf(seen) === "a");
    outer.open();
    await until(() => seen.some(({ event }) => event?.delta === "INNER"));
    inner.open();
    expect((await done).error).to.equal(undefined);
  });

  it("sends nothing of a run that ends before the check", async () => {
    expect(
      await wire(start([[...secret, fail(new Error("boom"))]], { outputGuardrails: passes })),
    ).not.to.include("SECRET");
    const [store, guardrail] = [createRunStore(), slowGuardrail()];
    const stored = await store.start(() => start([secret], { outputGuardrails: guardrail.list }), {
      toolGraceMs: 5,
    });
    await guardrail.reached;
    await store.cancel(stored.runId);
    expect(typesOf(await collect(stored))).to.deep.equal(["error"]);
  });

  it("sends a fallback, and not the unchecked response that it replaces", async () => {
    const refusal = {
      type: "message",
      role: "assistant",
      status: "completed",
      content: [{ type: "refusal", refusal: "No." }],
    };
    const errorHandlers = { default: () => ({ finalOutput: "Sorry." }) };
    expect(
      textOf(
        await sent(
          start(
            [[think("SECRET"), emit({ type: "output_text_delta", delta: "SECRET" }), refusal]],
            { outputGuardrails: passes },
            { errorHandlers },
          ),
        ),
      ),
    ).to.equal("Sorry.");
  });

  it("covers a Runner's guardrails with true", async () => {
    for (const side of ["inputGuardrails", "outputGuardrails"]) {
      const execute = () => nextTurn().then(() => ({ tripwireTriggered: true }));
      const result = new Runner({ [side]: [{ name: "no", execute }] }).run(makeAgent([secret]), "hi", {
        stream: true,
      });
      expect(await wire(result, { holdText: true }))
        .to.include("guardrail_tripped")
        .and.not.include("SECRET");
    }
  });

  it("holds a sub-agent's text under its own guardrails, and logs its tools", async () => {
    const begin = (config) =>
      start([[ask("inner", "c1")], ["ok"]], { tools: [subAgent("inner", [secret], config)] });
    const late = [
      {
        name: "no",
        execute: () =>
          nextTurn()
            .then(nextTurn)
            .then(() => ({ tripwireTriggered: true })),
      },
    ];
    for (const config of [{ outputGuardrails: tripwire }, { inputGuardrails: late }])
      expect(await wire(begin(config))).not.to.include("SECRET");
    expect(await wire(begin({ inputGuardrails: passes, outputGuardrails: passes }))).to.equal(
      await wire(begin()),
    );
  });

  for (const toolUseBehavior of ["stop_on_first_tool", { stopAtToolNames: ["f"] }]) {
    it(`holds a tool's output that is the answer under ${JSON.stringify(toolUseBehavior)}, and says that the tool ran`, async () => {
      for (const tool of [() => makeTool("f", () => "SECRET"), () => subAgent("f", [secret])]) {
        const begin = (outputGuardrails) =>
          start([[ask("f", "c1")]], { tools: [tool()], toolUseBehavior, outputGuardrails });
        const blocked = await sent(begin(tripwire), EVERYTHING);
        expect(JSON.stringify(blocked)).not.to.include("SECRET");
        expect(ofType(blocked, "tool_output")).to.containSubset([{ status: "ok" }]);
        expect(ofType(await sent(begin(passes), EVERYTHING), "tool_output")[0].output).to.equal("SECRET");
      }
    });
  }

  it("sends nothing blocked of a run that was cancelled before it was read", async () => {
    const [guardrail, controller] = [slowGuardrail(), new AbortController()];
    const result = await start(
      [["Wait.", call("f", "c1")], secret],
      { tools: [makeTool("f")], outputGuardrails: guardrail.list },
      { signal: controller.signal },
    );
    await guardrail.reached.then(() => controller.abort());
    expect(textOf(await sent(result, { toolGraceMs: 1 }))).to.equal("Wait.");
  });
});

describe("a Runner's guardrail that trips after a disconnect", () => {
  for (const side of ["inputGuardrails", "outputGuardrails"]) {
    it(`makes the outcome a failure, for ${side}`, async () => {
      const guardrail = slowGuardrail();
      const { leave, outcome, result } = await send(() =>
        new Runner({ [side]: guardrail.list }).run(makeAgent([["a"]]), "hi", { stream: true }),
      );
      await guardrail.reached;
      leave();
      await until(() => result.cancelled);
      guardrail.decide(true);
      expect(await outcome).to.include({ status: "failed", code: "guardrail_tripped" });
    });
  }

  it("is waited for also when it checks input that was added at a pause", async () => {
    const guardrail = slowGuardrail();
    const agent = makeAgent([[call("f", "c1")], secret], {
      tools: [makeTool("f", undefined, { needsApproval: true })],
    });
    const first = await stream(agent);
    await sent(first);
    first.state.approve(first.interruptions[0]);
    first.state.addInput("more");
    agent.inputGuardrails = guardrail.list;
    guardrail.reached
      .then(nextTurn)
      .then(nextTurn)
      .then(() => guardrail.decide(true));
    expect(await wire(stream(agent, { input: first.state }))).not.to.include("SECRET");
  });
});
