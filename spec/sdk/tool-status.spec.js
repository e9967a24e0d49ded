import { setTimeout as sleep } from "node:timers/promises";
import { applyPatchTool, computerTool, shellTool, tool, toolNamespace } from "@openai/agents";
import { expect } from "chai";
import { extractToolCalls, toRunOutputEvents } from "run-output-stream";
import { z } from "zod";
import { ALL, collect, EVERYTHING, logged, ofType, sent } from "../support/observe.js";
import { captureConsole } from "../support/resources.js";
import { call, fail, makeAgent, makeTool, start, stream } from "../support/script.js";

const boom = fail(new Error("postgres://SECRET"));
const rejects = [
  { name: "no", run: async () => ({ behavior: { type: "rejectContent", message: "Not now." } }) },
];
const shellCall = { type: "shell_call", callId: "c1", status: "completed", action: { commands: ["ls"] } };
const patchCall = {
  type: "apply_patch_call",
  callId: "c1",
  status: "completed",
  operation: { type: "delete_file", path: "a" },
};
const computerCall = { type: "computer_call", callId: "c1", status: "completed", action: { type: "wait" } };
const shell = (run, options) => shellTool({ shell: { run }, ...options });
const exits = (outcome) => async () => ({ output: [{ stdout: "", stderr: "", outcome }] });
const patch = (deleteFile, options) => applyPatchTool({ editor: { deleteFile }, ...options });
function computer(wait, options) {
  const actions = ["click", "doubleClick", "drag", "keypress", "move", "scroll", "type"].map((name) => [
    name,
    wait,
  ]);
  const screen = { environment: "browser", dimensions: [1, 1], screenshot: async () => "AAAA" };
  return computerTool({ computer: { ...Object.fromEntries(actions), wait, ...screen }, ...options });
}
const typed = tool({
  name: "f",
  description: "f",
  parameters: z.object({ n: z.number() }),
  execute: () => "ok",
});
const hosted = (fields) => ({
  type: "hosted_tool_call",
  id: "c1",
  name: "mcp_call",
  status: "completed",
  ...fields,
});
const approval = { needsApproval: true };

describe("a tool's status", () => {
  const f = call("f", "c1");
  /** The status in a run and from its history, the tool, and the call. A call that asks for approval is rejected. */
  const cases = {
    returns: ["ok", undefined, makeTool("f"), f],
    "returns the word aborted": ["ok", undefined, makeTool("f", () => "aborted"), f],
    throws: ["failed", "failed", makeTool("f", boom), f],
    "times out": ["failed", "failed", makeTool("f", () => sleep(50), { timeoutMs: 1 }), f],
    "has an errorFunction": ["ok", undefined, makeTool("f", boom, { errorFunction: () => "Later." }), f],
    "is rejected": ["not_run", "not_run", makeTool("f", undefined, approval), f],
    "is blocked by a guardrail": [
      "not_run",
      undefined,
      makeTool("f", undefined, { inputGuardrails: rejects }),
      f,
    ],
    "has its output replaced by a guardrail": [
      "ok",
      undefined,
      makeTool("f", undefined, { outputGuardrails: rejects }),
      f,
    ],
    "gets invalid JSON": ["not_run", "not_run", typed, call("f", "c1", "{")],
    "gets arguments that fail its schema": ["not_run", "failed", typed, call("f", "c1", { n: "x" })],
    "does not exist": ["not_run", undefined, typed, call("g", "c1")],
    "is a shell that exits with 1": ["ok", "ok", shell(exits({ type: "exit", exitCode: 1 })), shellCall],
    "is a shell that times out": ["failed", "failed", shell(exits({ type: "timeout" })), shellCall],
    "is a shell that throws": ["failed", undefined, shell(fail(new Error("x"))), shellCall],
    "is a shell that is rejected": ["not_run", undefined, shell(boom, approval), shellCall],
    "is a patch that fails": ["failed", "failed", patch(async () => ({ status: "failed" })), patchCall],
    "is a patch that is rejected": ["not_run", "not_run", patch(boom, approval), patchCall],
    "is a computer that throws": ["failed", "failed", computer(boom), computerCall],
    "is a computer that is rejected": ["not_run", "not_run", computer(boom, approval), computerCall],
    "is an MCP call that fails": ["failed", "failed", typed, hosted({ providerData: { status: "failed" } })],
  };
  for (const [name, [status, inHistory, made, asked]] of Object.entries(cases)) {
    it(`is ${status} when it ${name}`, async () => {
      captureConsole();
      const agent = makeAgent([[asked], ["ok"]], { tools: [made] });
      let result = await stream(agent, { toolNotFoundBehavior: "return_error_to_model" });
      let records = await sent(result, ALL);
      if (result.interruptions.length > 0) {
        result.state.reject(result.interruptions[0]);
        result = await stream(agent, { input: result.state });
        records = await sent(result, ALL);
      }
      expect(ofType(records, "tool_output").map((record) => record.status)).to.deep.equal([status]);
      expect(records.at(-1).toolCalls)
        .to.have.length(1)
        .and.to.containSubset([{ hasOutput: true, status }]);
      expect(extractToolCalls(result.history)[0].status).to.equal(inHistory);
      expect(JSON.stringify(records)).not.to.include("SECRET");
    });
  }

  it("is absent, with the output, for each kind of the SDK's placeholder", () => {
    const aborted = { callId: "c1", status: "incomplete" };
    const histories = [
      [f, { type: "function_call_result", name: "f", ...aborted, output: { type: "text", text: "aborted" } }],
      [
        shellCall,
        {
          type: "shell_call_output",
          ...aborted,
          output: [{ stderr: "aborted", outcome: { type: "timeout" } }],
        },
      ],
      [patchCall, { type: "apply_patch_call_output", callId: "c1", status: "failed", output: "aborted" }],
      [computerCall, { type: "computer_call_result", callId: "c1", output: {}, providerData: aborted }],
    ];
    for (const history of histories) {
      expect(extractToolCalls(history)).to.have.length(1);
      expect(extractToolCalls(history)[0])
        .to.include({ hasOutput: false })
        .and.not.have.any.keys("status", "output");
    }
  });

  it("comes with the output of a computer, a patch and a shell, when a later shell outlasts a cancel", async () => {
    const controller = new AbortController();
    const exit = exits({ type: "exit", exitCode: 0 });
    const run = ({ commands }) => (commands[0] === "ls" ? exit() : new Promise(() => controller.abort()));
    const calls = [computerCall, patchCall, shellCall, { ...shellCall, action: { commands: ["sleep"] } }];
    const tools = [computer(async () => {}), patch(async () => ({ output: "gone" })), shell(run)];
    const result = start(
      [calls.map((each, n) => ({ ...each, callId: `c${n}` }))],
      { tools },
      { signal: controller.signal },
    );
    expect(
      ofType(await sent(result, { ...ALL, toolGraceMs: 1 }), "tool_output").map(({ status, output }) => [
        status,
        output,
      ]),
    ).to.deep.equal([
      ["ok", "data:image/png;base64,AAAA"],
      ["unknown", undefined],
      ["ok", (await exit()).output],
    ]);
  });

  it("comes without a shell's or a patch's exception text on the wire, and with it in the log", async () => {
    captureConsole();
    const begin = () =>
      start([[shellCall, { ...patchCall, callId: "c2" }], ["ok"]], { tools: [shell(boom), patch(boom)] });
    const records = await sent(begin(), ALL);
    expect(ofType(records, "tool_output").map(({ status }) => status)).to.deep.equal(["failed", "failed"]);
    expect(JSON.stringify(records)).not.to.include("SECRET");
    for (const record of ofType((await logged(begin())).records, "tool_output"))
      expect(JSON.stringify(record.output)).to.include("SECRET");
  });

  it("is failed for an MCP result with isError, where the server's customDataExtractor passes the flag on", async () => {
    const server = {
      name: "crm",
      listTools: async () => [{ name: "find", inputSchema: { type: "object", properties: {} } }],
      callToolResult: async (_name, { isError }) => ({
        isError,
        content: [{ type: "text", text: "No such row." }],
      }),
      customDataExtractor: ({ isError }) => ({ isError }),
    };
    const calls = [true, false].map((isError) => call("find", `c${isError}`, { isError }));
    const records = await sent(start([calls, ["ok"]], { mcpServers: [server] }), ALL);
    expect(ofType(records, "tool_output").map(({ status }) => status)).to.deep.equal(["failed", "ok"]);
  });

  it("is not given to a second handoff, which the SDK answers like a tool", async () => {
    const handoffs = ["B", "C"].map((name) => makeAgent([["ok"]], { name }));
    const records = await sent(
      start([[call("transfer_to_B", "h1"), call("transfer_to_C", "h2")]], { handoffs }),
      ALL,
    );
    expect([ofType(records, "tool_output"), records.at(-1).toolCalls]).to.deep.equal([[], []]);
  });
});

describe("a call's namespace", () => {
  it("tells two tools of one name apart, wherever the name appears", async () => {
    const spaces = ["crm", "billing"];
    const tools = spaces.flatMap((name) =>
      toolNamespace({ name, description: name, tools: [makeTool("delete", undefined, approval)] }),
    );
    const calls = spaces.map((namespace, index) => ({ ...call("delete", `c${index}`), namespace }));
    const agent = makeAgent([calls, ["ok"]], { tools });
    const first = await stream(agent);
    const paused = await sent(first, ALL);
    const namespaces = (list) => list.map((entry) => (entry.item ?? entry).namespace);
    for (const list of [ofType(paused, "tool_call"), paused.at(-1).toolCalls, paused.at(-1).interruptions]) {
      expect(namespaces(list)).to.deep.equal(spaces);
    }
    for (const request of first.interruptions) first.state.approve(request);
    const events = await collect(toRunOutputEvents(await stream(agent, { input: first.state }), EVERYTHING));
    expect(namespaces(ofType(events, "tool_output"))).to.deep.equal(spaces);
    expect(namespaces(events.filter(({ stage }) => stage === "running"))).to.deep.equal(spaces);
  });
});
