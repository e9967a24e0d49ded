import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "chai";
import { z } from "zod";
import { ALL, expectStopped, logged, sent, textOf, typesOf } from "../support/observe.js";
import { root } from "../support/resources.js";
import { call, heldInTool, makeAgent, makeTool, passes, start, stream } from "../support/script.js";

/** `_destroy` and `_write` belong to the documented interface of Node's streams. */
const membersIn = (file) => [
  ...new Set(readFileSync(join(root, "lib", file), "utf8").match(/(?<=\.)_(?!(?:destroy|write)\b)[a-z]\w+/g)),
];

/** The result as an SDK without `name` would give it. The SDK itself keeps the real one. */
function without(name, target) {
  return new Proxy(target, {
    has: (_, key) => key !== name && key in target,
    get(_, key) {
      if (key === name) return undefined;
      const value = target[key];
      if (key === "state") return without(name, value);
      return typeof value === "function" ? value.bind(target) : value;
    },
  });
}

describe("the SDK's private members", () => {
  it("are read in one file only", () => {
    const files = readdirSync(join(root, "lib"), { recursive: true }).filter((file) => file.endsWith(".ts"));
    expect(files.filter((file) => membersIn(file).length > 0)).to.deep.equal([
      join("sdk", "private-members.ts"),
    ]);
  });

  for (const name of membersIn("sdk/private-members.ts")) {
    it(`are done without when ${name} is missing: a run completes, pauses, resumes and is stopped`, async () => {
      const tools = [makeTool("pay", undefined, { needsApproval: true })];
      const agent = makeAgent([["a", call("pay", "c1")], ["b"]], { tools, inputGuardrails: passes });
      const first = await stream(agent);
      const paused = await sent(without(name, first), ALL);
      expect([textOf(paused), paused.at(-1).finishReason]).to.deep.equal(["a", "approval_required"]);
      first.state.approve(first.interruptions[0]);
      const resumed = await sent(without(name, await stream(agent, { input: first.state })), ALL);
      expect(typesOf(resumed)).to.deep.equal(["tool_output", "text_delta", "completed"]);
      expect(resumed.at(-1)).to.include({ finalOutput: "b", finishReason: "stop" });

      const [setup, controller] = [heldInTool(), new AbortController()];
      const result = await stream(setup.agent, { signal: controller.signal });
      setup.held.reached.then(() => controller.abort());
      expect((await logged(without(name, result))).last.error.code).to.equal("run_aborted");
      await expectStopped(setup, result);
    });
  }

  it("give structured output as JSON text without _currentStep", async () => {
    const result = await start([['{"n":1}']], { outputType: z.object({ n: z.number() }) });
    expect((await sent(without("_currentStep", result))).at(-1).finalOutput).to.equal('{"n":1}');
  });
});
