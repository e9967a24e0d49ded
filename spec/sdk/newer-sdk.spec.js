// Each test runs a copy of the SDK that has been changed in one way, as a later release might be.
import { getCurrentSpan, withCustomSpan, withTrace } from "@openai/agents";
import { expect } from "chai";
import { reportSubAgent } from "run-output-stream";
import installedSdk from "../../dist/sdk/installed-sdk.cjs";
import { EVERYTHING, logged, ofType, rejection, sent, textOf } from "../support/observe.js";
import { captureWarnings, patchedSdk, replaceForTest, useLaterVersion } from "../support/patched-sdk.js";
import { ask, call, fail, gate, makeTool, nextTurn, passes, start, tripwire } from "../support/script.js";

const VERSIONS = /@openai\/agents 0\.99\.0 .* is tested with 0\.19 and 0\.20/;
const NEW_ERROR = ["An error occurred while running the tool. Please try again.", "The tool has failed."];
const NEW_ABORT = ['"aborted"', '"cancelled"'];
const statuses = (records) =>
  ofType(records, "tool_output").map(({ item, status }) => `${item.name} ${status}`);

const eventsInside = (records) => records.flatMap(({ event }) => event ?? []);

/** Returns the status of a tool that has ended when a parallel one throws. */
async function playBeforeThrow({ makeAgent, makeTool, stream }, execute) {
  const tools = [
    makeTool("first", execute),
    makeTool("throws", () => nextTurn().then(fail("down")), { errorFunction: null }),
  ];
  const { records } = await logged(
    stream(makeAgent([[call("first", "c1"), call("throws", "c2")]], { tools })),
  );
  return statuses(records)[0];
}

/** Returns the text that is sent of a sub-agent that passes its output guardrail, and of one that trips it. */
async function playGuardedSubAgents({ makeAgent, stream }) {
  function guarded(name, outputGuardrails) {
    const agent = makeAgent([[`${name} text`]], { name, outputGuardrails });
    return agent.asTool({ toolName: name, onStream: reportSubAgent });
  }
  const tools = [guarded("passed", passes), guarded("blocked", tripwire)];
  const agent = makeAgent([[ask("passed", "c1"), ask("blocked", "c2")], ["ok"]], { tools });
  return textOf(eventsInside(await sent(stream(agent), EVERYTHING)));
}

describe("a newer SDK", () => {
  let warnings;
  beforeEach(() => {
    useLaterVersion();
    warnings = captureWarnings();
  });

  /** Plays a guarded agent whose model fails in mid-answer, and whose error handler answers instead. */
  function fallBack({ makeAgent, stream }) {
    const refusal = { type: "refusal", refusal: "No." };
    const refused = { type: "message", role: "assistant", status: "completed", content: [refusal] };
    const unread = { emit: { type: "output_text_delta", delta: "UNREAD" } };
    const agent = makeAgent([[unread, refused]], { outputGuardrails: passes });
    return stream(agent, { errorHandlers: { modelRefusal: () => ({ finalOutput: "Sorry." }) } });
  }

  it("works without a warning if it has changed nothing that we use", async () => {
    const records = await sent(fallBack(patchedSdk()));
    expect([textOf(records), records.at(-1).finishReason]).to.deep.equal(["Sorry.", "fallback"]);
    expect(warnings).to.deep.equal([]);
  });

  it("is refused if it has renamed a member that we need, and the error names the versions", async () => {
    const error = await rejection(sent(fallBack(patchedSdk(["_finalOutputSource", "_answerSource"]))));
    expect(error.message).to.match(VERSIONS).and.include("_finalOutputSource");
  });

  for (const [what, patch] of Object.entries({
    "a fallback's source": ['"error_handler"', '"recovery"'],
    "the last step": ["next_step_final_output", "next_step_answer"],
  })) {
    it(`fails the run, and sends no unread text, if it has another name for ${what}`, async () => {
      const errors = [];
      const records = await sent(fallBack(patchedSdk(patch)), { onError: (error) => errors.push(error) });
      expect(records.map(({ error }) => error?.code)).to.deep.equal(["run_failed"]);
      expect(errors[0].message).to.match(VERSIONS);
    });
  }

  it("fails the run if it keeps a response's calls under another name", async () => {
    const { makeAgent, stream } = patchedSdk([/\bfunctions\b/g, "functionRuns"]);
    const { last } = await logged(stream(makeAgent([["Hello."]])));
    expect(last.error.message).to.match(VERSIONS).and.include("calls");
  });

  /** Returns the statuses of tools that return text, return an object, throw, and are turned down. */
  async function playTools({ makeAgent, makeTool, stream }) {
    const reject = { name: "no", run: async () => ({ behavior: { type: "rejectContent", message: "No." } }) };
    const tools = [
      makeTool("text"),
      makeTool("object", () => ({ paid: 5 })),
      makeTool("throws", fail(new Error("down"))),
      makeTool("blocked", undefined, { inputGuardrails: [reject] }),
    ];
    const calls = tools.map(({ name }) => call(name, name));
    return statuses(await sent(stream(makeAgent([calls, ["ok"]], { tools })), EVERYTHING));
  }

  it("leaves a tool's status unknown, and warns, if it does not say whether the tool has run", async () => {
    const sdk = patchedSdk(["executionStatus", "runStatus"]);
    expect(await playTools(sdk)).to.deep.equal([
      "text unknown",
      "object ok",
      "throws failed",
      "blocked unknown",
    ]);
    expect(warnings.join()).to.match(VERSIONS).and.include("whether a tool has run");
  });

  it("leaves a tool's status unknown if it has another word for a tool that has run", async () => {
    const sdk = patchedSdk(['"executed"', '"ran"']);
    expect(await playTools(sdk)).to.deep.equal([
      "text unknown",
      "object ok",
      "throws failed",
      "blocked not_run",
    ]);
  });

  it("leaves a tool's status unknown, and warns, if it has reworded its message for a tool that threw", async () => {
    const sdk = patchedSdk(NEW_ERROR);
    expect(await playTools(sdk)).to.deep.equal([
      "text unknown",
      "object ok",
      "throws unknown",
      "blocked not_run",
    ]);
    expect(warnings.join()).to.match(VERSIONS).and.include("a tool that threw");
  });

  it("is asked for that message before a finished run is read, and outside the user's tracing span", async () => {
    const { makeAgent, makeTool, stream } = patchedSdk(NEW_ERROR);
    const tools = [makeTool("throws", fail(new Error("down")))];
    const result = await stream(makeAgent([[call("throws", "c1")], ["ok"]], { tools }));
    await result.completed;
    async function readInSpan() {
      const span = getCurrentSpan();
      const marks = [];
      span.setError = (error) => marks.push(error);
      expect(statuses(await sent(result, EVERYTHING))).to.deep.equal(["throws unknown"]);
      expect(marks).to.deep.equal([]);
    }
    await withTrace("user", () => withCustomSpan(readInSpan, { data: { name: "user", data: {} } }));
  });

  it("leaves the status unknown of a tool that took as long as its timeout, if it has reworded that", async () => {
    const { makeAgent, makeTool, stream } = patchedSdk(["timed out after", "gave no answer in"]);
    const stuck = () => new Promise(() => {});
    const tools = [
      makeTool("slow", stuck, { timeoutMs: 20 }),
      makeTool("answers", stuck, { timeoutMs: 20, timeoutErrorFunction: () => "Later." }),
      makeTool("quick", undefined, { timeoutMs: 60_000 }),
    ];
    const agent = makeAgent([tools.map(({ name }) => call(name, name)), ["ok"]], { tools });
    expect(statuses(await sent(stream(agent), EVERYTHING))).to.deep.equal([
      "slow unknown",
      "answers ok",
      "quick ok",
    ]);
  });

  it("does not have a cancelled tool count as not run, if it has reworded its placeholder", async () => {
    const { makeAgent, makeTool, stream } = patchedSdk(NEW_ABORT);
    const controller = new AbortController();
    async function pay(_input, _context, { signal }) {
      await nextTurn();
      controller.abort();
      signal.throwIfAborted();
    }
    const agent = makeAgent([[call("pay", "c1")]], { tools: [makeTool("pay", pay)] });
    const { records } = await logged(stream(agent, { signal: controller.signal }));
    expect(statuses(records)).to.deep.equal(["pay unknown"]);
  });

  it("does not have an exception's text count as a result, if it has reworded its placeholder", async () => {
    const { makeAgent, makeTool, stream } = patchedSdk(NEW_ABORT);
    const tools = [
      makeTool("throws", () => nextTurn().then(fail("SECRET")), { errorFunction: null }),
      makeTool("sibling", () => nextTurn().then(nextTurn).then(nextTurn)),
    ];
    const inner = makeAgent([[call("throws", "c1"), call("sibling", "c2")]], { name: "B", tools });
    const agent = makeAgent([[ask("inner", "a1")], ["ok"]], {
      tools: [inner.asTool({ toolName: "inner", onStream: reportSubAgent })],
    });
    const records = await sent(stream(agent), EVERYTHING);
    expect(statuses(eventsInside(records))).to.include("throws unknown");
    expect(JSON.stringify(records)).not.to.include("SECRET");
  });

  it("does not have a tool count as returned because it ended before one that threw", async () => {
    expect(await playBeforeThrow(patchedSdk(), () => "ok")).to.equal("first unknown");
  });

  it("leaves the status unknown of a tool that ended the run, since it may be a guardrail that tripped", async () => {
    const tools = [makeTool("throws", fail(new Error("down")), { errorFunction: null })];
    const { records } = await logged(start([[call("throws", "c1")]], { tools }));
    expect(statuses(records)).to.deep.equal(["throws unknown"]);
  });

  it("sends a guarded sub-agent's text only if that is what the sub-agent has returned", async () => {
    expect(await playGuardedSubAgents(patchedSdk(NEW_ERROR))).to.equal("passed text");
  });

  it("sends no text that a guardrail has not read, if it has reworded the end of a cancelled sub-agent", async () => {
    const { makeAgent, makeTool, stream } = patchedSdk(NEW_ABORT);
    const held = gate();
    const inner = makeAgent([["UNREAD", held.model]], { name: "B", outputGuardrails: passes });
    const tools = [
      inner.asTool({ toolName: "inner", onStream: reportSubAgent }),
      makeTool("throws", () => held.reached.then(nextTurn).then(fail("down")), { errorFunction: null }),
    ];
    const records = await sent(
      stream(makeAgent([[ask("inner", "a1"), call("throws", "c1")]], { tools })),
      EVERYTHING,
    );
    expect([records.at(-1).type, textOf(eventsInside(records))]).to.deep.equal(["error", ""]);
  });
});

describe("an SDK of unknown version, as in a bundle, that has reworded its message for a tool that threw", () => {
  beforeEach(() => {
    replaceForTest(installedSdk, "version", () => undefined);
    captureWarnings();
  });

  it("does not have that message count as a result in a step that broke off", async () => {
    expect(await playBeforeThrow(patchedSdk(NEW_ERROR), fail(new Error("down")))).to.equal("first unknown");
  });

  it("sends no text of a sub-agent that a guardrail has blocked", async () => {
    expect(await playGuardedSubAgents(patchedSdk(NEW_ERROR))).to.equal("passed text");
  });
});

describe("a tested SDK", () => {
  it("has a tool count as ok that has returned text, but blocked its timeout from firing", async () => {
    function blocks() {
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 5);
      return "done";
    }
    const tools = [makeTool("blocks", blocks, { timeoutMs: 1 })];
    const records = await sent(start([[call("blocks", "c1")], ["ok"]], { tools }), EVERYTHING);
    expect(statuses(records)).to.deep.equal(["blocks ok"]);
  });
});
