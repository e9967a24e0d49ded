import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "chai";
import { samples } from "../support/manual.js";
import { parseLines } from "../support/observe.js";
import { execute } from "../support/process.js";
import { root, tempPath } from "../support/resources.js";

const stored = readFileSync(join(root, "spec/log/format-1.ndjson"), "utf8");
const answers = {
  "One run's records": parseLines(stored).slice(5, 9),
  "The failed runs": [{ runId: "run-2", code: "run_failed", message: "Rate limit reached" }],
  "The calls to one tool": ["run-1", "run-2"].map((runId) => ({ runId, arguments: { orderId: "1042" } })),
  "Tokens by agent": [{ Orders: 15, Desk: 5 }],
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
});
