import { RunState } from "@openai/agents";
import { expect } from "chai";
import { reportProgress } from "run-output-stream";
import { ALL, brief, EVERYTHING, logged, ofType, sent } from "../support/observe.js";
import {
  ask,
  call,
  deferred,
  fail,
  gate,
  makeAgent,
  makeTool,
  nextTurn,
  start,
  stream,
  subAgent,
} from "../support/script.js";

const PROGRESS = { ...ALL, emitToolProgress: true };
const isModelRequest = ({ type, event }) => (event ? isModelRequest(event) : type === "model_request");
const aboutTools = (records) => records.filter((record) => record.item && !isModelRequest(record));
const lines = (records) => aboutTools(records).map(brief);
const refund = (options) =>
  makeTool(
    "refund",
    (_args, _context, details) => reportProgress(details, "SECRET_DATA") ?? "SECRET_OUTPUT",
    options,
  );
const clerk = (callId = "r1", options) =>
  subAgent("clerk", [[call("refund", callId, { card: "SECRET_ARGUMENT" })], ["Done."]], {
    tools: [refund(options)],
  });
const desk = (tool, callId = "c1") => makeAgent([[ask(tool.name, callId)], ["ok"]], { tools: [tool] });

describe("reportSubAgent", () => {
  it("keeps two parallel sub-agents apart, each between its call and its output", async () => {
    const second = deferred();
    const tools = [
      subAgent("one", [["1a", () => second.promise, "1b"]]),
      subAgent("two", [["2a", nextTurn, second.resolve, "2b"]]),
    ];
    const records = await sent(start([[ask("one", "c1"), ask("two", "c2")], ["ok"]], { tools }), PROGRESS);
    for (const [name, n] of [
      ["one", 1],
      ["two", 2],
    ]) {
      expect(lines(records).filter((line) => line.startsWith(name))).to.deep.equal(
        ["tool_call", "running", `> text_delta ${n}a`, `> text_delta ${n}b`, "finished", "ok"].map(
          (line) => `${name} ${line}`,
        ),
      );
    }
    expect(ofType(records, "text_delta")).to.have.length(1);
    expect(records.at(-1).toolCalls.map(({ name }) => name)).to.deep.equal(["one", "two"]);
  });

  it("nests one inside another, and logs only their calls and outputs", async () => {
    const manager = () => subAgent("manager", [[ask("clerk", "m1")], ["Fine."]], { tools: [clerk()] });
    expect(
      lines(await sent(stream(desk(manager())), PROGRESS)).filter((line) => line.includes("clerk >")),
    ).to.deep.equal(
      [
        "refund tool_call",
        "refund running",
        "refund running SECRET_DATA",
        "refund finished",
        "refund ok",
        "text_delta Done.",
      ].map((line) => `manager > clerk > ${line}`),
    );
    const { records } = await logged(stream(desk(manager())), { textDeltas: true });
    expect(lines(records)).to.deep.equal([
      ...["manager tool_call", "manager > clerk tool_call", "manager > clerk > refund tool_call"],
      ...["manager > clerk > refund ok", "manager > clerk ok", "manager ok"],
    ]);
    expect(aboutTools(records)[3].event.event)
      .to.include({ output: "SECRET_OUTPUT" })
      .and.have.property("durationMs");
  });

  const allowed = [
    [{}, []],
    [ALL, []],
    [{ emitToolProgress: true }, ["DATA"]],
    [{ emitToolProgress: true, emitToolCalls: true }, ["ARGUMENT", "DATA"]],
    [{ emitToolProgress: true, emitToolOutputs: true }, ["DATA", "OUTPUT"]],
    [{ detail: "full" }, []],
  ];
  for (const [options, secrets] of allowed) {
    it(`shows ${secrets.join(" and ") || "nothing"} of a sub-agent's tool with ${JSON.stringify(options)}`, async () => {
      const text = JSON.stringify(await sent(stream(desk(clerk())), options));
      expect([...new Set(text.match(/(?<=SECRET_)[A-Z]+/g))].sort()).to.deep.equal(secrets);
    });
  }

  it("writes a sub-agent's handoff without the agent's configuration, and follows its tools", async () => {
    const next = makeAgent([[call("refund", "r1")], ["Done."]], {
      name: "B",
      instructions: "SECRET_PROMPT",
      tools: [refund()],
    });
    const records = await sent(
      stream(desk(subAgent("clerk", [[call("transfer_to_B", "h1")]], { handoffs: [next] }))),
      EVERYTHING,
    );
    expect(records.find(({ event }) => event).event).to.deep.equal({
      type: "agent_updated",
      agent: { name: "B" },
    });
    expect(lines(records)).to.include("clerk > refund finished");
    expect(JSON.stringify(records)).not.to.match(/SECRET_PROMPT|rawItem|durationMs/);
  });

  it("does not log a sub-agent's handoff", async () => {
    const handoffs = [makeAgent([["Done."]], { name: "B" })];
    const { records } = await logged(
      stream(desk(subAgent("clerk", [[call("transfer_to_B", "h1")]], { handoffs }))),
    );
    expect(lines(records)).to.deep.equal(["clerk tool_call", "clerk ok"]);
  });

  it("logs what a sub-agent did before it failed, beside a tool that threw", async () => {
    const tools = [
      refund(),
      makeTool("breaks", () => nextTurn().then(fail(new Error("SECRET_ERROR"))), { errorFunction: null }),
    ];
    const { records, text } = await logged(
      stream(desk(subAgent("clerk", [[call("refund", "r1"), call("breaks", "r2")]], { tools }))),
    );
    expect(lines(records).slice(3)).to.deep.equal([
      "clerk > refund ok",
      "clerk > breaks unknown",
      "clerk failed",
    ]);
    expect(text).not.to.include("SECRET_ERROR");
  });

  it("logs what a sub-agent did before the run was cancelled", async () => {
    const [held, controller] = [gate(), new AbortController()];
    const tool = subAgent("clerk", [[call("refund", "r1"), call("slow", "r2")]], {
      tools: [refund(), makeTool("slow", held.tool)],
    });
    held.reached.then(nextTurn).then(() => controller.abort());
    const { records } = await logged(stream(desk(tool), { signal: controller.signal }));
    expect(lines(records).slice(3)).to.deep.equal(["clerk > refund ok"]);
  });

  async function pause(agent) {
    const first = await stream(agent);
    const records = await sent(first, PROGRESS);
    const state = await RunState.fromString(agent, first.state.toString());
    state.approve(state.getInterruptions()[0]);
    return { records, resume: () => stream(agent, { input: state }) };
  }

  it("pauses for an approval inside, and goes on from a serialised state", async () => {
    const { records, resume } = await pause(desk(clerk("r1", { needsApproval: true })));
    expect(lines(records)).to.deep.equal(["clerk tool_call", "clerk running", "clerk > refund tool_call"]);
    expect(records.at(-1).interruptions.map(({ callId }) => callId)).to.deep.equal(["r1"]);
    expect(lines(await sent(resume(), PROGRESS))).to.deep.equal([
      "clerk running",
      "clerk > refund finished",
      "clerk > refund ok",
      "clerk > text_delta Done.",
      "clerk finished",
      "clerk ok",
    ]);
  });

  it("logs the outputs that it can identify after an approval two sub-agents deep", async () => {
    const manager = subAgent("manager", [[ask("clerk", "m1")], ["Fine."]], {
      tools: [clerk("r1", { needsApproval: true })],
    });
    const { records } = await logged((await pause(desk(manager))).resume());
    expect(lines(records)).to.deep.equal(["manager > clerk ok", "manager ok"]);
  });

  it("never gives a resumed run the reports of another user's call with the same id and arguments", async () => {
    const [callId, bobWaits] = ["functions.export_account:0", gate()];
    const exports = (needsApproval) =>
      makeTool(
        "export_account",
        async (args, { context }, details) => {
          reportProgress(details, context.user);
          return needsApproval ? bobWaits.tool(args, context, details) : "ok";
        },
        { needsApproval },
      );
    const agentFor = (needsApproval) =>
      desk(
        subAgent("clerk", [[call("export_account", callId)], ["Done."]], { tools: [exports(needsApproval)] }),
      );
    const bob = sent((await pause(agentFor(true))).resume(), PROGRESS);
    await bobWaits.reached;
    const alice = await sent(stream(agentFor(false), { context: { user: "ALICE" } }), PROGRESS);
    bobWaits.open();
    expect(lines(alice)).to.include("clerk > export_account running ALICE");
    expect(JSON.stringify(await bob))
      .to.include("export_account")
      .and.not.include("ALICE");
  });
});
