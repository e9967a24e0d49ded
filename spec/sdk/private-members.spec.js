import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "chai";
import { toNdjsonResponse } from "run-output-stream";
import installedSdk from "../../dist/sdk/installed-sdk.cjs";
import { isUntestedSdk, TESTED_VERSIONS } from "../../dist/sdk/versions.js";
import { ALL, expectStopped, logged, sent, textOf, typesOf } from "../support/observe.js";
import { captureWarnings } from "../support/patched-sdk.js";
import { root } from "../support/resources.js";
import { call, heldInTool, makeAgent, makeTool, passes, stream } from "../support/script.js";

const OPTIONAL = ["_preserveQueuedItemsOnError", "_getAbortSignal", "_trace"];
const readJson = (path) => JSON.parse(readFileSync(join(root, path), "utf8"));

/** `_destroy` and the like belong to the documented interface of Node's streams, and pipes are no part of the SDK. */
function membersIn(file) {
  const source = readFileSync(join(root, "lib", file), "utf8");
  const members = source.match(/(?<=\.)_(?!(?:destroy|read|write|readableState)\b)[a-z]\w+/g);
  return [...new Set(members)];
}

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

  for (const name of membersIn("sdk/private-members.ts").filter((member) => !OPTIONAL.includes(member))) {
    it(`include ${name}, without which a run is refused and cancelled`, async () => {
      const setup = heldInTool();
      const result = await stream(setup.agent);
      await setup.held.reached;
      const { version } = readJson("node_modules/@openai/agents/package.json");
      expect(() => toNdjsonResponse(without(name, result)))
        .to.throw(`@openai/agents ${version} has no ${name}, which`)
        .that.has.property("name", "UnsupportedSdkError");
      await expectStopped(setup, result);
    });
  }

  for (const name of OPTIONAL) {
    it(`include ${name}, without which a run completes, pauses, resumes and is stopped, with one warning`, async () => {
      const warnings = captureWarnings();
      const tools = [makeTool("pay", undefined, { needsApproval: true })];
      const agent = makeAgent([["a", call("pay", "c1")], ["b"]], { tools, inputGuardrails: passes });
      const first = await stream(agent);
      const paused = await sent(without(name, first), ALL);
      expect([textOf(paused), paused.at(-1).finishReason]).to.deep.equal(["a", "approval_required"]);
      first.state.approve(first.interruptions[0]);
      const resumed = await sent(without(name, await stream(agent, { input: first.state })), ALL);
      expect(typesOf(resumed)).to.deep.equal(["tool_output", "text_delta", "completed"]);
      expect(resumed.at(-1)).to.include({ finalOutput: "b", finishReason: "stop" });

      const setup = heldInTool();
      const controller = new AbortController();
      const result = await stream(setup.agent, { signal: controller.signal });
      setup.held.reached.then(() => controller.abort());
      expect((await logged(without(name, result))).last.error.code).to.equal("run_aborted");
      await expectStopped(setup, result);
      expect(warnings).to.have.length(1);
      expect(warnings[0]).to.include(`has no ${name}, so`);
    });
  }
});

describe("the tested versions of the SDK", () => {
  it("begin with the oldest that we accept, and end with the one that the tests install", () => {
    const { peerDependencies, devDependencies } = readJson("package.json");
    expect(peerDependencies["@openai/agents"]).to.equal(`>=${TESTED_VERSIONS[0]}.0`);
    expect(devDependencies["@openai/agents"]).to.include(`^${TESTED_VERSIONS.at(-1)}.`);
    expect(isUntestedSdk(), installedSdk.version()).to.equal(false);
  });
});
