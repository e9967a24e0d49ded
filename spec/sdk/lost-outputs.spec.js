import { expect } from "chai";
import { ALL, logged, ofType, sent } from "../support/observe.js";
import { call, deferred, fail, makeTool, nextTurn, start } from "../support/script.js";

/** Resolves after every sibling has ended that takes at most one turn of the event loop. */
const afterSiblings = () => nextTurn().then(nextTurn);

/** Cancels the run once `pay` has ended, beside a tool that outlasts the grace. */
function besideStuck(pay, calls = [call("pay", "c1")], others = []) {
  const controller = new AbortController();
  const stuck = makeTool("stuck", () => afterSiblings().then(() => new Promise(() => controller.abort())), {
    allowedCallers: pay.allowedCallers,
  });
  return start(
    [[...calls, call("stuck", "c9")]],
    { tools: [pay, stuck, ...others] },
    { signal: controller.signal },
  );
}

describe("a tool that ended in a step which broke off", () => {
  const endings = {
    ...Object.fromEntries(
      ["OK: refund issued", "ID: 4711", "Error: none", "AbortError", "aborted", "refunded"].map((text) => [
        `returned "${text}"`,
        [text, () => text],
      ]),
    ),
    "threw an Error": ["SECRET", fail(new Error("SECRET"))],
    "threw text": ["SECRET", fail("SECRET")],
  };
  for (const [name, [text, execute]] of Object.entries(endings)) {
    it(`is unknown, in the history and off the wire, where the SDK does not say that it ${name}`, async () => {
      const ended = deferred();
      const records = await sent(besideStuck(makeTool("pay", execute, { errorFunction: null })), {
        ...ALL,
        toolGraceMs: 1,
        onEnd: ended.resolve,
      });
      expect(ofType(records, "tool_output")).to.deep.equal([
        { type: "tool_output", item: { callId: "c1", name: "pay", kind: "function" }, status: "unknown" },
      ]);
      const { history } = await ended.promise;
      expect(history.slice(1).map(({ type, callId }) => `${type} ${callId}`)).to.deep.equal([
        "function_call c1",
        "function_call_result c1",
      ]);
      expect(history[2].output.text).to.include("may have had its effect").and.not.include(text);
    });
  }

  it("has its text where it returned an object after an abort whose reason cannot be made text", async () => {
    const controller = new AbortController();
    const pay = makeTool("pay", async () => {
      await afterSiblings();
      controller.abort(Object.create(null));
      await nextTurn();
      return { paid: 5 };
    });
    const result = start(
      [[call("pay", "c1"), call("stuck", "c2")]],
      { tools: [pay, makeTool("stuck", () => new Promise(() => {}))] },
      { signal: controller.signal },
    );
    expect((await logged(result, { toolGraceMs: 100 })).last.toolCalls[0]).to.include({ status: "ok" });
  });

  it("has its text where it returned an object, whatever the abort's reason", async () => {
    const controller = new AbortController();
    const stuck = makeTool("stuck", () =>
      afterSiblings().then(() => new Promise(() => controller.abort(Object.create(null)))),
    );
    const result = start(
      [[call("pay", "c1"), call("stuck", "c2")]],
      { tools: [makeTool("pay", () => ({ paid: 5 })), stuck] },
      { signal: controller.signal },
    );
    expect((await logged(result, { toolGraceMs: 1 })).last.toolCalls[0]).to.include({
      status: "ok",
      output: '{"paid":5}',
    });
  });

  it("has its text where a sibling that ended later shows that it did not throw", async () => {
    const result = besideStuck(
      makeTool("pay", () => "OK: refund issued"),
      [call("pay", "c1"), call("later", "c2")],
      [makeTool("later", nextTurn)],
    );
    expect((await logged(result, { toolGraceMs: 1 })).last.toolCalls[0]).to.include({
      status: "ok",
      output: "OK: refund issued",
    });
  });

  it("keeps its program and its caller, so that the next turn's model gets it", async () => {
    const caller = { type: "program", callerId: "p1" };
    const program = { type: "program", callId: "p1", code: "pay()", fingerprint: "f" };
    const pay = makeTool("pay", () => ({ paid: 5 }), { allowedCallers: ["programmatic", "direct"] });
    const hosted = {
      type: "hosted_tool",
      name: "programmatic_tool_calling",
      providerData: { type: "programmatic_tool_calling" },
    };
    const { outcome } = await logged(
      besideStuck(pay, [program, { ...call("pay", "c1"), caller }], [hosted]),
      { toolGraceMs: 1 },
    );
    const next = await start([["ok"]], { tools: [pay, hosted] }, { input: outcome.history });
    await sent(next);
    expect(next.lastAgent.model.requests[0].input.slice(1))
      .to.have.length(3)
      .and.containSubset([
        program,
        { type: "function_call", caller },
        { type: "function_call_result", caller },
      ]);
  });
});
