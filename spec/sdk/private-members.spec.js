import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "chai";
import { toRunOutputEvents } from "run-output-stream";
import { drain, expectStopped, logged } from "../support/observe.js";
import { root } from "../support/resources.js";
import { heldInTool, start, stream } from "../support/script.js";

const membersIn = (file) => [
  ...new Set(readFileSync(join(root, "lib", file), "utf8").match(/(?<=\.)_[a-z]\w+/g)),
];

/** The result as an SDK without `name` would give it. The SDK itself keeps the real one. */
function without(name, target, has = false) {
  return new Proxy(target, {
    has: (_, key) => (key !== name || has) && key in target,
    get(_, key) {
      if (key === name) return undefined;
      const value = target[key];
      if (key === "state") return without(name, value, has);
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
    it(`cancel the run with an error that names ${name} when it is missing`, async () => {
      const setup = heldInTool();
      const result = await stream(setup.agent);
      await setup.held.reached;
      const { outcome, last } = await logged(without(name, result));
      expect(outcome.error.message).to.include(name).and.include("0.19 and 0.20");
      expect(last.error.code).to.equal("run_failed");
      await expectStopped(setup, result);
    });
  }

  for (const name of ["_currentStep", "_completedToolInvocationEvidence"]) {
    it(`do not make a success an abort when ${name} is there but never set`, async () => {
      const { error } = await drain(toRunOutputEvents(without(name, await start([["a"]]), true)));
      expect(error.message).to.include(name);
    });
  }
});
