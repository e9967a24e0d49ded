import { expect } from "chai";
import { build } from "esbuild";
import { node } from "../support/process.js";
import { root, tempPath } from "../support/resources.js";

describe("error codes", () => {
  it("are the same in a minified bundle, where the SDK's classes have lost their names", async () => {
    const [entry, outfile] = ["spec/support/failing-runs.js", tempPath("bundle.cjs")];
    await build({
      absWorkingDir: root,
      entryPoints: [entry],
      outfile,
      bundle: true,
      minify: true,
      platform: "node",
      logLevel: "error",
    });
    const [plain, minified] = await Promise.all(
      [entry, outfile].map(async (file) => JSON.parse((await node([file])).stdout)),
    );
    expect(minified["max turns"].name).not.to.equal(plain["max turns"].name);
    for (const endings of [plain, minified]) {
      expect(Object.values(endings).map(({ code }) => code)).to.deep.equal([
        ...Array(4).fill("guardrail_tripped"),
        ...["run_failed", "max_turns", "refused", "run_aborted", "run_failed", undefined],
      ]);
    }
  }).timeout(120_000);
});
