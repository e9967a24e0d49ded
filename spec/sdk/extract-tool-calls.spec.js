import { applyPatchTool, computerTool, shellTool } from "@openai/agents";
import { expect } from "chai";
import { extractToolCalls, toRunOutputEvents } from "run-output-stream";
import { collect } from "../support/observe.js";
import { call, makeTool, message, start } from "../support/script.js";

const result = (callId, output) => ({
  type: "function_call_result",
  name: "f",
  callId,
  status: "completed",
  output,
});
const hosted = (name, providerData, fields) => ({
  type: "hosted_tool_call",
  id: "h1",
  name,
  providerData,
  ...fields,
});
const entry = (kind, callId, args, output, name = kind) => ({
  callId,
  name,
  kind,
  arguments: args,
  hasOutput: true,
  ...(output !== undefined && { output }),
  // A function's history item does not tell its own output from a rejection in the user's words.
  ...(kind !== "function" && { status: output?.error ? "failed" : "ok" }),
});

describe("extractToolCalls", () => {
  it("reads the same calls from a run's history, its items and its completed event", async () => {
    const action = { commands: ["ls"] };
    const listing = [{ stdout: "a", stderr: "", outcome: { type: "exit", exitCode: 0 } }];
    const operation = { type: "delete_file", path: "a" };
    const actions = ["click", "doubleClick", "drag", "keypress", "move", "scroll", "type", "wait"];
    const computer = {
      ...Object.fromEntries(actions.map((name) => [name, async () => {}])),
      environment: "browser",
      dimensions: [1, 1],
      screenshot: async () => "AAAA",
    };
    const tools = [
      makeTool("f"),
      shellTool({ shell: { run: async () => ({ output: listing }) } }),
      applyPatchTool({ editor: { deleteFile: async () => ({ output: "gone" }) } }),
      computerTool({ computer }),
    ];
    const calls = [
      call("f", "c1", { n: 1 }),
      { type: "shell_call", callId: "c2", status: "completed", action },
      { type: "apply_patch_call", callId: "c3", status: "completed", operation },
      { type: "computer_call", callId: "c4", status: "completed", action: { type: "wait" } },
    ];
    const run = await start([calls, ["ok"]], { tools });
    const { toolCalls } = (await collect(toRunOutputEvents(run))).at(-1);
    const inHistory = entry("function", "c1", { n: 1 }, "ok", "f");
    expect(toolCalls).to.deep.equal([
      { ...inHistory, status: "ok" },
      entry("shell", "c2", action, listing),
      entry("apply_patch", "c3", operation, "gone"),
      entry("computer", "c4", { type: "wait" }, "data:image/png;base64,AAAA"),
    ]);
    expect(extractToolCalls(run.history)).to.deep.equal(toolCalls.with(0, inHistory));
    expect(extractToolCalls(run.newItems)).to.deep.equal(toolCalls);
  });

  const parts = [{ type: "input_text", text: "a" }];
  const cases = {
    "pairs a reused id in sequence": [
      [call("f", "c", { n: 1 }), call("f", "c", { n: 2 }), result("c", "one"), result("c", parts)],
      [entry("function", "c", { n: 1 }, "one", "f"), entry("function", "c", { n: 2 }, parts, "f")],
    ],
    "keeps an output that has no call": [[result("c", "x")], [entry("function", "c", undefined, "x", "f")]],
    "keeps a call that has no output, and skips messages": [
      [{ role: "user", content: "hi" }, message("ok"), call("f", "c", "")],
      [{ callId: "c", name: "f", kind: "function", arguments: "", hasOutput: false }],
    ],
    "takes a patch's result without output as finished": [
      [
        { type: "apply_patch_call", callId: "c", operation: {} },
        { type: "apply_patch_call_output", callId: "c", status: "completed" },
      ],
      [entry("apply_patch", "c", {})],
    ],
    "prefers a computer call's batch of actions": [
      [
        { type: "computer_call", callId: "c", action: 1, actions: [1, 2] },
        { type: "computer_call_result", callId: "c", output: { data: "png" } },
      ],
      [entry("computer", "c", [1, 2], "png")],
    ],
    "reads a program": [
      [
        { type: "program", callId: "p", code: "1+1" },
        { type: "program_output", callId: "p", output: "2" },
      ],
      [entry("program", "p", "1+1", "2")],
    ],
    "takes a web search as finished though it has no output": [
      [hosted("web_search_call", { action: { query: "q" } }, { status: "completed" })],
      [entry("hosted", "h1", { query: "q" }, undefined, "web_search_call")],
    ],
    "reads a file search and a code interpreter from providerData": [
      [
        hosted("file_search_call", { queries: ["q"], results: [1] }),
        hosted("code", { code: "x", outputs: [2] }),
      ],
      [
        entry("hosted", "h1", { queries: ["q"] }, [1], "file_search_call"),
        entry("hosted", "h1", { code: "x" }, [2], "code"),
      ],
    ],
    "finishes a running hosted call when it comes again": [
      [hosted("image", undefined, { status: "generating" }), hosted("image", undefined, { output: "png" })],
      [entry("hosted", "h1", {}, "png", "image")],
    ],
    "gives an MCP call's error as its output": [
      [hosted("mcp_call", { type: "mcp_call", name: "buy", arguments: "{", error: "down" })],
      [entry("hosted", "h1", "{", { error: "down" }, "buy")],
    ],
    "pairs the server's tool searches by order": [
      [
        { type: "tool_search_call", id: "s1", arguments: { n: 1 }, providerData: { call_id: null } },
        { type: "tool_search_call", id: "s2", arguments: { n: 2 } },
        { type: "tool_search_output", id: "o1", tools: [1] },
        { type: "tool_search_output", tools: [2] },
      ],
      [entry("tool_search", "s1", { n: 1 }, [1]), entry("tool_search", "s2", { n: 2 }, [2])],
    ],
    "pairs the client's tool searches by call id": [
      [
        { type: "tool_search_call", id: "s1", arguments: {}, providerData: { call_id: "a" } },
        { type: "tool_search_call", id: "s2", arguments: {}, callId: "b" },
        { type: "tool_search_output", tools: [2], call_id: "b" },
        { type: "tool_search_output", tools: [1], providerData: { call_id: "a" } },
      ],
      [entry("tool_search", "a", {}, [1]), entry("tool_search", "b", {}, [2])],
    ],
  };
  for (const [name, [items, expected]] of Object.entries(cases)) {
    it(name, () => expect(extractToolCalls(items)).to.deep.equal(expected));
  }

  it("says what it takes when given something else", () => {
    expect(() => extractToolCalls("hi")).to.throw(TypeError, "result.history");
  });
});
