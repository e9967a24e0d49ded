import { expect } from "chai";
import { createBrowserToolRunner, reduceRun } from "run-output-stream/client";

const asked = (callId, name = "locate", args = {}) => ({
  callId,
  name,
  kind: "function",
  inBrowser: true,
  arguments: args,
});
const pause = (view, ...interruptions) =>
  reduceRun(view, { type: "completed", finishReason: "approval_required", toolCalls: [], interruptions });

describe("createBrowserToolRunner", () => {
  it("runs a waiting call once, with its arguments, however many views have it", async () => {
    const seen = [];
    const run = createBrowserToolRunner({ locate: async (args) => seen.push(args) && "Oslo" });
    const approval = { callId: "c2", name: "locate", kind: "function", approvalId: "a" };
    const turn = { id: "t1", view: pause(undefined, asked("c1", "locate", { exact: true }), approval) };
    const results = await Promise.all([run(turn), run(structuredClone(turn))]);
    expect([results, seen]).to.deep.equal([[[{ callId: "c1", output: "Oslo" }], []], [{ exact: true }]]);
  });

  it("does not run a call before its turn has paused", async () => {
    const view = reduceRun(undefined, { type: "tool_call", item: asked("c1") });
    expect(await createBrowserToolRunner({ locate: () => "Oslo" })({ id: "t1", view })).to.deep.equal([]);
  });

  it("runs a call whose id the model has used before, in this turn or another", async () => {
    let runs = 0;
    const run = createBrowserToolRunner({ locate: () => ++runs });
    const first = pause(undefined, asked("c1"));
    const interruptions = [{ ...asked("c1"), approved: true, result: { output: "1" } }];
    const second = pause(reduceRun(first, { type: "paused", toolCalls: [], interruptions }), asked("c1"));
    const turns = [
      { id: "t1", view: first },
      { id: "t1", view: second },
      { id: "t2", view: first },
    ];
    expect((await Promise.all(turns.map(run))).flat().map(({ output }) => output)).to.deep.equal([
      "1",
      "2",
      "3",
    ]);
  });

  it("gives data as JSON, and an error's text for a tool that throws or that the page lacks", async () => {
    const tools = {
      data: () => ({ city: "Oslo" }),
      nothing() {},
      denied: () => Promise.reject({ code: 1, message: "User denied Geolocation" }),
      plain: () => Promise.reject("No."),
    };
    const view = pause(undefined, ...[...Object.keys(tools), "toString"].map((name) => asked(name, name)));
    expect(await createBrowserToolRunner(tools)({ id: "t1", view })).to.deep.equal([
      { callId: "data", output: '{"city":"Oslo"}' },
      { callId: "nothing", output: "" },
      { callId: "denied", error: "User denied Geolocation" },
      { callId: "plain", error: "No." },
      { callId: "toString", error: "The page has no tool named toString." },
    ]);
  });
});
