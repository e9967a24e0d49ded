import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "chai";
import { openRunLog } from "run-output-stream";
import { samples, sampleWith } from "../support/manual.js";
import { parseLines } from "../support/observe.js";
import { execute } from "../support/process.js";
import { root, tempPath } from "../support/resources.js";
import { call, fail, makeAgent, makeTool, stream } from "../support/script.js";

const stored = readFileSync(join(root, "spec/log/format-1.ndjson"), "utf8");
const answers = {
  "One run's records": parseLines(stored).slice(5, 9),
  "The failed runs": [{ runId: "run-2", code: "run_failed", message: "Rate limit reached" }],
  "The calls to one tool": ["run-1", "run-2"].map((runId) => ({ runId, arguments: { orderId: "1042" } })),
  "All tokens": [20],
};

describe("the manual's jq recipes, on a log with a torn line", () => {
  for (const { code } of samples.filter((sample) => sample.code.includes("\njq "))) {
    const [title] = code.match(/(?<=^# ).*/);
    it(title, async () => {
      const cwd = tempPath();
      writeFileSync(join(cwd, "runs.ndjson"), `{"type":"comple\n${stored}`);
      const { stdout, stderr } = await execute("sh", ["-c", code], { cwd });
      expect(parseLines(stdout), stderr).to.deep.equal(answers[title]);
    });
  }

  it("counts the tokens of failed and paused runs once", async () => {
    const cwd = tempPath();
    const log = openRunLog(join(cwd, "runs.ndjson"));
    const agent = makeAgent([[call("f", "c1")], [call("g", "c2")], [fail(new Error("boom"))]], {
      tools: [makeTool("f", undefined, { needsApproval: true }), makeTool("g")],
    });
    const first = await stream(agent);
    first.state.approve((await log.write(first)).event.interruptions[0]);
    await log.write(await stream(agent, { input: first.state }));
    await log.close();
    expect((await execute("sh", ["-c", sampleWith("# All tokens")], { cwd })).stdout).to.equal("10\n");
  });

  it("counts a run whose tool returned half an emoji", async () => {
    const cwd = tempPath();
    const log = openRunLog(join(cwd, "runs.ndjson"));
    const tools = [makeTool("f", () => "ok 🎉".slice(0, 4))];
    await log.write(await stream(makeAgent([[call("f", "c1")], ["a"]], { tools })));
    await log.close();
    expect((await execute("sh", ["-c", sampleWith("# All tokens")], { cwd })).stdout).to.equal("10\n");
  });
});
