// Each test runs a chat on a copy of the SDK that has been changed in one way, as a later release might be.
import { RunState } from "@openai/agents";
import { Manifest, SandboxAgent, shell } from "@openai/agents/sandbox";
import { UnixLocalSandboxClient } from "@openai/agents/sandbox/local";
import { expect } from "chai";
import { browserTool, createChats } from "run-output-stream/chat";
import { z } from "zod";
import { blocks, decide, text } from "../support/chats.js";
import { setEnv } from "../support/environment.js";
import { ALL, collect, rejection, until } from "../support/observe.js";
import { patchedSdk, replaceForTest, useLaterVersion } from "../support/patched-sdk.js";
import { captureConsole, tempPath } from "../support/resources.js";
import { ask, call, gate, makeTool, ScriptModel } from "../support/script.js";

const VERSIONS = /@openai\/agents 0\.99\.0 .* is tested with 0\.19 and 0\.20/;
const INTERRUPTIONS = "interruptions.map(cloneInterruptionSnapshot)";

function chatOn(agent, runOptions) {
  const storage = new Map();
  const errors = [];
  const chats = createChats({ agent, storage, ...ALL, onError: (error) => errors.push(error.message) });
  const play = async (request) => collect(await chats.send("c", request, runOptions));
  return { play, errors, stored: () => [...storage].join() };
}

describe("a chat on a newer SDK", () => {
  beforeEach(useLaterVersion);

  for (const [what, patch] of Object.entries({
    _currentStep: ["_currentStep", "_step"],
    _initialInputGuardrailsCompleted: ["_initialInputGuardrailsCompleted", "_isInputChecked"],
    pendingAgentToolRuns: [/\bpendingAgentToolRuns\b/g, "subAgentStates"],
    sandbox: [/\bsandbox: (?=this\._sandbox|sandboxStateSchema)/g, "workspace: "],
  })) {
    it(`refuses a message before it stores anything or asks the model, if ${what} has been renamed`, async () => {
      const agent = patchedSdk(patch).makeAgent([["Hello."]]);
      const { play, stored } = chatOn(agent);
      const error = await rejection(play(text("hi")));
      expect(error.message).to.match(VERSIONS).and.include(what);
      expect([stored(), agent.model.requests]).to.deep.equal(["", []]);
    });
  }

  it("stores a running payment, if the SDK is then at a step that we do not know", async () => {
    const { makeAgent, makeTool } = patchedSdk(["next_step_run_again", "next_step_work"]);
    const held = gate();
    const agent = makeAgent([[call("pay", "c1")], ["Paid."]], { tools: [makeTool("pay", held.tool)] });
    const { play, stored } = chatOn(agent);
    const playing = play(text("hi"));
    await until(() => stored().includes("function_call"));
    held.open();
    expect((await playing).at(-1).finalOutput).to.equal("Paid.");
  });

  it("keeps an answer that a guardrail has blocked out of the history, if the last step has another name", async () => {
    const { makeAgent } = patchedSdk(["next_step_final_output", "next_step_answer"]);
    const agent = makeAgent([["BLOCKED"], ["Fine."]], { outputGuardrails: blocks("BLOCKED") });
    const { play, stored } = chatOn(agent);
    expect((await play(text("hi"))).at(-1).error.code).to.equal("guardrail_tripped");
    expect(stored()).not.to.include("BLOCKED");
  });

  describe("with a browser tool that is given bad arguments", () => {
    function chatWithBadCall({ makeAgent }) {
      const locate = browserTool({ name: "locate", description: "", parameters: z.object({}) });
      return chatOn(makeAgent([[call("locate", "c1", "{")], ["Sorry."]], { tools: [locate] }));
    }

    for (const [where, line] of Object.entries({
      first: "const needsApproval = typeof options.needsApproval",
      last: "functionToolInputParsers.set(",
    })) {
      it(`goes on without a pause, if the SDK reads needsApproval once more, ${where}`, async () => {
        const { play } = chatWithBadCall(patchedSdk([line, `options.needsApproval; ${line}`]));
        const last = (await play(text("hi"))).at(-1);
        expect([last.finalOutput, last.toolCalls[0].status]).to.deep.equal(["Sorry.", "not_run"]);
      });
    }

    it("fails the turn, and does not ask the page to run the call, if the SDK pauses for it", async () => {
      const patch = ["STATIC_FUNCTION_TOOL_APPROVAL_POLICIES.add(needsApproval)", ""];
      const { play, errors } = chatWithBadCall(patchedSdk(patch));
      const records = await play(text("hi"));
      expect(records.at(-1).type).to.equal("error");
      expect(JSON.stringify(records)).not.to.include("interruptions");
      expect(errors.join()).to.match(VERSIONS).and.include("browser tool");
    });
  });

  describe("that restores a pause's calls", () => {
    /** Returns a copy of the SDK that changes the list of interruptions once `isRestoring` has been set. */
    function changingSdk(change) {
      const changed = `(this._context.context.isRestoring ? ${INTERRUPTIONS}${change} : ${INTERRUPTIONS})`;
      return patchedSdk([INTERRUPTIONS, changed]);
    }

    /** Pauses on two payments, approves only that to Ann, and returns who has been paid. */
    async function approveOne(sdk, makeAgentWith) {
      const paid = [];
      const pay = sdk.makeTool("pay", ({ to }) => paid.push(to), { needsApproval: true });
      const context = {};
      const { play, errors } = chatOn(makeAgentWith(pay), { context });
      const { interruptions } = (await play(text("hi"))).at(-1);
      expect(interruptions, errors.join()).to.have.length(2);
      context.isRestoring = true;
      const decisions = interruptions.map(({ approvalId, arguments: { to } }) => ({
        approvalId,
        approved: to === "Ann",
      }));
      await play({ decisions });
      return { paid, errors };
    }

    const payTo = (to, callId) => call("pay", callId, { to });
    const twoCalls = (sdk) => (pay) =>
      sdk.makeAgent([[payTo("Ann", "c1"), payTo("Bob", "c2")], ["ok"]], { tools: [pay] });

    it("in another order gives each decision to its own call", async () => {
      const sdk = changingSdk(".reverse()");
      expect(await approveOne(sdk, twoCalls(sdk))).to.deep.equal({ paid: ["Ann"], errors: [] });
    });

    it("in another order tells apart two sub-agents' calls that have the same id", async () => {
      const sdk = changingSdk(".reverse()");
      const printed = captureConsole();
      function twoSubAgents(pay) {
        const tools = ["Ann", "Bob"].map((name) =>
          sdk
            .makeAgent([[payTo(name, "same")], ["ok"]], { name, tools: [pay] })
            .asTool({ toolName: name, onStream() {} }),
        );
        return sdk.makeAgent([[ask("Ann", "a1"), ask("Bob", "a2")], ["ok"]], { tools });
      }
      expect(await approveOne(sdk, twoSubAgents)).to.deep.equal({ paid: ["Ann"], errors: [] });
      // The SDK prints a warning if it is asked for a decision in a way that fits both calls.
      expect(printed).to.deep.equal([]);
    });

    it("without one of them runs no tool, and says why", async () => {
      const sdk = changingSdk(".slice(1)");
      const { paid, errors } = await approveOne(sdk, twoCalls(sdk));
      expect(paid).to.deep.equal([]);
      expect(errors.join()).to.match(VERSIONS).and.include("without one of its calls");
    });
  });

  describe("with a sandbox", () => {
    const SECRET = "s3cret-t0ken";
    beforeEach(() => setEnv({ OPENAI_AGENTS_SANDBOX_SNAPSHOT_DIR: tempPath(), TMPDIR: tempPath() }));

    /** Returns a chat that pauses with a live sandbox. `change` is given each session's state as the SDK saves it. */
    function sandboxChat(environment, change = () => {}) {
      const agent = new SandboxAgent({
        name: "S",
        model: new ScriptModel([[call("deploy", "c1")], ["Done."]]),
        tools: [makeTool("deploy", undefined, { needsApproval: true })],
        capabilities: [shell()],
        defaultManifest: new Manifest({ environment }),
      });
      const serialise = RunState.prototype.toString;
      replaceForTest(RunState.prototype, "toString", function () {
        return JSON.stringify(JSON.parse(serialise.call(this)), (key, value) => {
          if (key === "sessionState") change(value);
          return value;
        });
      });
      return chatOn(agent, { sandbox: { client: new UnixLocalSandboxClient() } });
    }

    it("that has no environment pauses and goes on", async () => {
      const { play } = sandboxChat(undefined);
      const paused = await play(text("hi"));
      expect((await play(decide(paused, true))).at(-1).finalOutput).to.equal("Done.");
    });

    for (const part of ["manifest", "providerState"]) {
      it(`stores no pause if the ${part} has its environment under another name`, async () => {
        const { play, errors, stored } = sandboxChat({ TOKEN: SECRET }, (session) => {
          const { environment, ...rest } = session[part];
          session[part] = { ...rest, env: environment };
        });
        expect((await play(text("hi"))).at(-1).type).to.equal("error");
        expect(errors.join()).to.match(VERSIONS).and.include("environment");
        expect(stored()).not.to.include(SECRET);
      });
    }
  });
});
