import { RunState, toolNamespace } from "@openai/agents";
import { expect } from "chai";
import { extractToolCalls, toSseResponse } from "run-output-stream";
import { browserTool } from "run-output-stream/chat";
import { reduceRun } from "run-output-stream/client";
import { z } from "zod";
import { withPageResults } from "../../dist/chat/browser-tool.js";
import { isBrowserCall } from "../../dist/sdk/tools/browser-calls.js";
import { openChats, text } from "../support/chats.js";
import { EVERYTHING, logged, ofType, rejection, sent } from "../support/observe.js";
import { response, startProvider } from "../support/provider.js";
import { ask, call, makeAgent, makeTool, start, stream, subAgent } from "../support/script.js";

const locate = (options) =>
  browserTool({
    name: "locate",
    description: "Finds the user.",
    parameters: z.object({ zoom: z.number() }),
    ...options,
  });
const locating = (callId = "c1") => call("locate", callId, { zoom: 2 });
const LOCATE = { callId: "c1", name: "locate", kind: "function", inBrowser: true };

/** A guardrail that gives these behaviours in turn, and keeps what it was asked. */
function guardrail(...behaviors) {
  const seen = [];
  return { name: "private", seen, run: async (data) => ({ behavior: behaviors[seen.push(data) - 1] }) };
}
const [ALLOW, REJECT] = [{ type: "allow" }, { type: "rejectContent", message: "Not here." }];

/** Runs an agent up to its pause, and returns the records and the result. */
async function pause(agent, options) {
  const result = await stream(agent, { context: { user: "ann" } });
  return { result, records: await sent(result, options) };
}

/** Goes on from a serialised state, as a chat does. */
async function answer(agent, { result: paused }, results, options) {
  const state = await RunState.fromString(agent, paused.state.toString());
  const asked = state.getInterruptions();
  for (const item of asked) {
    if (isBrowserCall(item) && results.some(({ callId }) => callId === item.rawItem.callId))
      state.approve(item);
  }
  const result = await withPageResults(results, () => stream(agent, { input: state }), asked);
  return { result, records: await sent(result, options) };
}

const toldTo = ({ model }) => extractToolCalls(model.requests.at(-1).input).map(({ output }) => output);
const viewOf = (records) => records.reduce(reduceRun, undefined);
const toolsIn = (parts) =>
  parts.filter(({ type }) => type === "tool").flatMap((part) => [part, ...toolsIn(part.parts ?? [])]);

describe("browserTool", () => {
  it("pauses the run, and gives the model the page's text", async () => {
    const agent = makeAgent([[locating()], ["Oslo it is."]], { tools: [locate()] });
    const paused = await pause(agent);
    expect(agent.model.requests[0].tools[0]).to.deep.include({
      name: "locate",
      description: "Finds the user.",
      strict: true,
    });
    expect(agent.model.requests[0].tools[0].parameters.properties).to.deep.equal({
      zoom: { type: "number" },
    });
    expect(paused.records.at(-1)).to.deep.include({
      finishReason: "approval_required",
      interruptions: [{ ...LOCATE, arguments: { zoom: 2 } }],
    });
    const text = '[{"type":"image","image":"http://example.invalid/a.png"}]';
    const { records } = await answer(agent, paused, [{ callId: "c1", output: text }]);
    expect(toldTo(agent)).to.deep.equal([text]);
    expect(records.at(-1).toolCalls).to.deep.equal([{ ...LOCATE, hasOutput: true, status: "ok" }]);
  });

  it("makes the page's error a failed call, whose text the model is told", async () => {
    const agent = makeAgent([[locating()], ["Sorry."]], { tools: [locate()] });
    const { records } = await answer(
      agent,
      await pause(agent),
      [{ callId: "c1", error: "Denied." }],
      EVERYTHING,
    );
    expect(ofType(records, "tool_output")).to.deep.equal([
      { type: "tool_output", item: LOCATE, output: "Denied.", status: "failed" },
    ]);
    expect(toldTo(agent)).to.deep.equal(["Denied."]);
  });

  it("keeps the results of two runs at once apart", async () => {
    const tools = [locate()];
    const agents = ["a", "b"].map(() => makeAgent([[locating()], ["ok"]], { tools }));
    const pauses = await Promise.all(agents.map((agent) => pause(agent)));
    await Promise.all(
      agents.map((agent, n) => answer(agent, pauses[n], [{ callId: "c1", output: `town ${n}` }])),
    );
    expect(agents.map(toldTo)).to.deep.equal([["town 0"], ["town 1"]]);
  });

  it("marks every record that names the call, and none of a server's call", async () => {
    const item = { type: "function_call", id: "fc", call_id: "c1", name: "locate", arguments: '{"zoom":2}' };
    const [created, ...rest] = response(item, { ...item, id: "fd", call_id: "c2", name: "look" });
    const added = { type: "response.output_item.added", output_index: 0, item };
    const provider = await startProvider([[created, added, ...rest], response("ok")]);
    const agent = makeAgent([], { model: provider.responses, tools: [locate(), makeTool("look")] });
    const paused = await pause(agent, EVERYTHING);
    const { records } = await answer(agent, paused, [{ callId: "c1", output: "Oslo" }], EVERYTHING);
    const all = [...paused.records, ...records];
    const names = all.flatMap(
      ({ item, toolCalls = [], interruptions = [] }) => item ?? [...toolCalls, ...interruptions],
    );
    expect(all.filter(({ item }) => item?.inBrowser).map(({ type, stage }) => stage ?? type)).to.deep.equal([
      ...["preparing", "tool_call", "running", "finished", "tool_output"],
    ]);
    expect(new Set(names.map(({ name, inBrowser }) => `${name} ${inBrowser}`))).to.have.keys(
      "locate true",
      "look undefined",
    );
  });

  it("marks the call in a log", async () => {
    const { records, last } = await logged(start([[locating()]], { tools: [locate()] }));
    expect(
      [ofType(records, "tool_call")[0].item, last.interruptions[0]].map(({ inBrowser }) => inBrowser),
    ).to.deep.equal([true, true]);
  });

  it("works inside a sub-agent, and after a handoff", async () => {
    const inner = subAgent("guide", [[locating()], ["Oslo."]], { tools: [locate()] });
    const second = makeAgent([[ask("guide", "g1")], ["done"]], { name: "B", tools: [inner] });
    const agent = makeAgent([[call("transfer_to_B", "h1")]], { handoffs: [second] });
    const paused = await pause(agent);
    expect(paused.records.at(-1).interruptions).to.deep.equal([{ ...LOCATE, arguments: { zoom: 2 } }]);
    const { records } = await answer(agent, paused, [{ callId: "c1", error: "Denied." }], EVERYTHING);
    expect(records.find(({ event }) => event?.type === "tool_output").event).to.deep.include({
      item: LOCATE,
      output: "Denied.",
      status: "failed",
    });
    expect(records.at(-1).finalOutput).to.equal("done");
  });

  it("is told from a server's tool of the same name in another namespace", async () => {
    const group = (name, tool) => toolNamespace({ name, description: name, tools: [tool] });
    const tools = [
      ...group("page", locate()),
      ...group("db", makeTool("locate", undefined, { needsApproval: true })),
    ];
    const agent = makeAgent(
      [
        [
          { ...locating(), namespace: "page" },
          { ...locating("c2"), namespace: "db" },
        ],
      ],
      { tools },
    );
    const paused = await pause(agent);
    expect(paused.result.interruptions.map(isBrowserCall)).to.deep.equal([true, false]);
    const { records } = await answer(agent, paused, [{ callId: "c1", output: "Oslo" }]);
    expect(records.at(-1).toolCalls.map(({ status }) => status)).to.deep.equal(["ok", undefined]);
  });

  it("does not turn the approval of a server's tool with the same name into a browser call", async () => {
    const tools = [locate({ isEnabled: false }), makeTool("locate", undefined, { needsApproval: true })];
    const { result } = await pause(makeAgent([[locating()]], { tools }));
    expect(result.interruptions.map(isBrowserCall)).to.deep.equal([false]);
  });

  it("has the name that the SDK would give it, and heeds isEnabled", async () => {
    const isEnabled = ({ runContext }) => runContext.context.user === "bob";
    const agent = makeAgent([[call("get_place", "c1", { zoom: 1 })]], {
      tools: [locate({ name: "get-place" }), locate({ isEnabled })],
    });
    const { records } = await pause(agent);
    expect(agent.model.requests[0].tools.map(({ name }) => name)).to.deep.equal(["get_place"]);
    expect(records.at(-1).interruptions[0]).to.include({ name: "get_place", inBrowser: true });
  });

  for (const args of ['{"zoom":', '{"zoom":"near"}', "null", "[]", ""]) {
    it(`does not pause for the arguments '${args}', and tells the model what the SDK would`, async () => {
      const check = guardrail();
      const parameters = z.object({ zoom: z.number() });
      const [ours, usual] = [
        locate({ inputGuardrails: [check] }),
        makeTool("locate", undefined, { parameters, strict: true }),
      ].map((tool) => makeAgent([[call("locate", "c1", args)], ["Sorry."]], { tools: [tool] }));
      const [{ records }] = await Promise.all([pause(ours), pause(usual)]);
      expect(records.at(-1)).to.deep.include({
        finalOutput: "Sorry.",
        toolCalls: [{ ...LOCATE, hasOutput: true, status: "not_run" }],
      });
      expect(toldTo(ours)).to.deep.equal(toldTo(usual));
      expect(check.seen).to.have.length(0);
    });
  }

  it("takes only an object for a JSON Schema, which the SDK does not check", async () => {
    const parameters = { type: "object", properties: {}, required: [], additionalProperties: true };
    const { records } = await pause(
      makeAgent([[call("locate", "c1", "5"), call("locate", "c2")]], {
        tools: [locate({ parameters, strict: false })],
      }),
    );
    expect(records.at(-1).interruptions.map(({ callId }) => callId)).to.deep.equal(["c2"]);
  });

  it("does not pause for a call that a guardrail rejects, and asks each guardrail once", async () => {
    const [first, second, third] = [guardrail(undefined), guardrail(REJECT), guardrail(ALLOW)];
    const agent = makeAgent([[locating()], ["Sorry."]], {
      tools: [locate({ inputGuardrails: [first, second, third] })],
    });
    const { records, result } = await pause(agent);
    expect(records.at(-1).toolCalls).to.deep.equal([{ ...LOCATE, hasOutput: true, status: "not_run" }]);
    expect(toldTo(agent)).to.deep.equal(["Not here."]);
    expect([first, second, third].map(({ seen }) => seen.length)).to.deep.equal([1, 1, 0]);
    expect(second.seen[0].agent).to.equal(agent);
    expect(second.seen[0].context.context).to.deep.equal({ user: "ann" });
    expect(second.seen[0].toolCall).to.include({ callId: "c1", name: "locate", arguments: '{"zoom":2}' });
    expect(result.toolInputGuardrailResults.map(({ output }) => output.behavior)).to.deep.equal([
      ALLOW,
      ALLOW,
      REJECT,
    ]);
  });

  it("does not hold a refusal against a later call with the same id", async () => {
    const tools = [locate({ inputGuardrails: [guardrail(REJECT, ALLOW)] })];
    const second = makeAgent([[locating()], ["ok"]], { name: "B", tools });
    const agent = makeAgent([[locating()], [call("transfer_to_B", "h1")]], { tools, handoffs: [second] });
    const { result } = await pause(agent);
    result.state.approve(result.interruptions[0]);
    const records = await sent(
      withPageResults([{ callId: "c1", output: "Oslo" }], () => stream(agent, { input: result.state })),
      EVERYTHING,
    );
    expect(ofType(records, "tool_output")[0]).to.include({ output: "Oslo", status: "ok" });
  });

  it("ends the run when a guardrail trips, with no call for the page", async () => {
    const records = await sent(
      start([[locating()]], {
        tools: [locate({ inputGuardrails: [guardrail({ type: "throwException" })] })],
      }),
    );
    expect(records.map(({ error }) => error.code)).to.deep.equal(["guardrail_tripped"]);
  });

  it("runs no guardrail again for a call that the page has, whether its result has come or not", async () => {
    const check = guardrail(ALLOW, ALLOW, REJECT, REJECT);
    const agent = makeAgent([[locating(), locating("c2")], ["ok"]], {
      tools: [locate({ inputGuardrails: [check] })],
    });
    const undecided = await answer(agent, await pause(agent), []);
    const half = await answer(agent, undecided, [{ callId: "c2", output: "two" }]);
    expect(half.records.at(-1).interruptions.map(({ callId }) => callId)).to.deep.equal(["c1"]);
    await answer(agent, half, [{ callId: "c1", output: "one" }]);
    expect(toldTo(agent)).to.deep.equal(["one", "two"]);
    expect(check.seen).to.have.length(2);
  });

  it("runs no guardrail again for a call that the page has, with an integer that a double cannot hold", async () => {
    const check = guardrail(ALLOW, REJECT);
    const agent = makeAgent([[call("locate", "c1", '{ "zoom": 12345678901234567891 }')]], {
      tools: [locate({ inputGuardrails: [check] })],
    });
    const { records } = await answer(agent, await pause(agent), []);
    expect([records.at(-1).interruptions.length, check.seen.length]).to.deep.equal([1, 1]);
  });

  for (const [what, later] of Object.entries({
    arguments: call("locate", "c1", { zoom: 9 }),
    id: locating("c2"),
    tool: call("other", "c1", { zoom: 2 }),
  })) {
    it(`checks a resumed run's new call that differs from the answered one only in its ${what}`, async () => {
      const inputGuardrails = [guardrail(ALLOW, REJECT)];
      const tools = [locate({ inputGuardrails }), locate({ name: "other", inputGuardrails })];
      const second = makeAgent([[later], ["ok"]], { name: "B", tools });
      const agent = makeAgent([[locating()], [call("transfer_to_B", "h1")]], { tools, handoffs: [second] });
      const { records } = await answer(agent, await pause(agent), [{ callId: "c1", output: "Oslo" }]);
      expect(records.at(-1).toolCalls.map(({ status }) => status)).to.deep.equal(["ok", "not_run"]);
    });
  }

  it("gives each call of a chat's pause its own result, and shows both after a reload", async () => {
    const { play, input, chats } = openChats([[locating(), locating("c2")], ["ok"]], { tools: [locate()] });
    await play(text("hi"));
    await play({
      results: [
        { callId: "c2", error: "two" },
        { callId: "c1", output: "one" },
      ],
    });
    expect(input().slice(-2)).to.deep.equal(["result one", "result two"]);
    const [{ view }] = await chats.turns("c");
    expect(toolsIn(view.parts).map(({ state, output }) => `${state} ${output}`)).to.deep.equal([
      "ok one",
      "failed two",
    ]);
  });

  it("marks the call in the boundary that a protocol gets on a resume", async () => {
    const agent = makeAgent([[locating()], ["ok"]], { tools: [locate()] });
    const { state, interruptions } = (await pause(agent)).result;
    state.approve(interruptions[0]);
    const result = await withPageResults([{ callId: "c1", output: "Oslo" }], () =>
      stream(agent, { input: state }),
    );
    const seen = [];
    await toSseResponse(result, { protocol: { start: () => (record) => seen.push(record) } }).text();
    expect(seen[0].interruptions).to.deep.equal([{ ...LOCATE, arguments: { zoom: 2 }, approved: true }]);
  });

  it("marks neither a hosted call with its name, nor a call to a tool that the agent has from elsewhere", async () => {
    const hosted = { type: "hosted_tool_call", id: "h1", name: "locate", status: "completed" };
    const records = await sent(
      start(
        [[hosted, call("fromMcp", "c2")], ["ok"]],
        { tools: [locate()] },
        { toolNotFoundBehavior: "return_error_to_model" },
      ),
    );
    expect(records.at(-1).toolCalls.map(({ inBrowser }) => inBrowser)).to.deep.equal([undefined, undefined]);
  });

  it("leaves another tool's guardrails to run after its approval", async () => {
    const check = guardrail(ALLOW);
    const pay = makeTool("pay", undefined, { needsApproval: true, inputGuardrails: [check] });
    const { result } = await pause(makeAgent([[locating(), call("pay", "c2")]], { tools: [locate(), pay] }));
    expect([result.interruptions.length, check.seen.length]).to.deep.equal([2, 0]);
  });

  it("fails the run with a clear error if its call is approved outside a chat", async () => {
    const agent = makeAgent([[locating()], ["ok"]], { tools: [locate()] });
    const { result } = await pause(agent);
    result.state.approve(result.interruptions[0]);
    const error = await rejection((await stream(agent, { input: result.state })).completed);
    expect(error.message).to.include("locate is a browser tool, so it cannot be approved");
  });

  it("refuses options that it cannot honour", () => {
    for (const key of ["execute", "needsApproval", "outputGuardrails", "timeoutMs"]) {
      expect(() => locate({ [key]: false })).to.throw(TypeError, `cannot take ${key}`);
    }
    expect(() => locate({ execute: undefined })).not.to.throw();
    for (const options of [undefined, {}, { name: "" }])
      expect(() => browserTool(options)).to.throw(TypeError, "needs a name");
  });

  describe("in a view", () => {
    const modes = {
      "no option": {},
      emitToolOutputs: { emitToolOutputs: true },
      emitToolProgress: { emitToolProgress: true },
      "every option": EVERYTHING,
    };
    const agents = {
      "an agent's": () => makeAgent([[locating()], ["ok"]], { tools: [locate()] }),
      "a sub-agent's": () =>
        makeAgent([[ask("guide", "g1")], ["ok"]], {
          tools: [subAgent("guide", [[locating()], ["Oslo."]], { tools: [locate()] })],
        }),
    };
    const partsOf = (records) => toolsIn(viewOf(records).parts).filter(({ name }) => name === "locate");
    /** Returns a pause's records as a chat's turn has them once it has gone on. */
    const goneOn = (records, fields) => {
      const { toolCalls, interruptions } = records.at(-1);
      return [
        ...records.slice(0, -1),
        { type: "paused", toolCalls, interruptions: [{ ...interruptions[0], ...fields }] },
      ];
    };

    for (const [whose, make] of Object.entries(agents)) {
      for (const [mode, options] of Object.entries(modes)) {
        it(`shows ${whose} call once, first waiting and then with its result, with ${mode}`, async () => {
          for (const [result, state] of [
            [{ output: "text" }, "ok"],
            [{ error: "text" }, "failed"],
          ]) {
            const agent = make();
            const paused = await pause(agent, options);
            const part = { type: "tool", ...LOCATE, arguments: { zoom: 2 } };
            expect(partsOf(paused.records)).to.deep.equal([{ ...part, state: "awaiting_result" }]);
            const { records } = await answer(agent, paused, [{ callId: "c1", ...result }], options);
            expect(
              partsOf([...goneOn(paused.records, { approved: true, result }), ...records]),
            ).to.deep.equal([{ ...part, state, output: "text" }]);
            // The reply to the page's own request has no `paused` record.
            const [own, ...others] = partsOf([...paused.records, ...records]);
            expect(own.state).not.to.equal("awaiting_result");
            expect(others).to.deep.equal([]);
          }
        });
      }
    }

    it("asks for a result only while the pause is the latest, and never says that the call did not run", async () => {
      const { records } = await pause(agents["an agent's"]());
      const error = { type: "error", error: { code: "run_aborted", message: "" } };
      const endings = [
        goneOn(records),
        [...goneOn(records), ...records],
        goneOn(records, { approved: false }),
        [...records, error],
      ];
      expect(
        endings.map((ending) =>
          partsOf(ending)
            .map(({ state }) => state)
            .join(),
        ),
      ).to.deep.equal(["running", "awaiting_result", "unknown", "unknown"]);
    });

    it("still gives each output of a server's tool a part, if its calls share an id", () => {
      const output = { type: "tool_output", item: { ...LOCATE, inBrowser: undefined }, status: "ok" };
      expect(partsOf([output, output])).to.have.length(2);
    });

    it("gives a later call with the same id a part of its own", async () => {
      const { records } = await pause(agents["an agent's"]());
      const answered = goneOn(records, { approved: true, result: { output: "Oslo" } });
      const later = [
        { type: "tool_progress", item: LOCATE, stage: "preparing" },
        { type: "tool_output", item: LOCATE, status: "not_run" },
      ];
      expect(
        later.map((record) =>
          partsOf([...answered, record])
            .map(({ state }) => state)
            .join(),
        ),
      ).to.deep.equal(["ok,preparing", "ok,not_run"]);
    });
  });
});
