import { cpSync } from "node:fs";
import { join } from "node:path";
import { expect } from "chai";
import { compile, scratch } from "../support/manual.js";
import { root } from "../support/resources.js";

describe("the events' types", () => {
  // manual.spec.js compiles the same file with @types/node 20.
  it("hold with @types/node 26", async () => {
    const folder = scratch();
    cpSync(join(root, "spec/types/events.ts"), join(folder, "events.ts"));
    // Every reference to the types of "node", also a dependency's, finds this copy first.
    cpSync(join(root, "node_modules/types-node-26"), join(folder, "types/node"), { recursive: true });
    const options = {
      noEmit: true,
      skipLibCheck: true,
      listFiles: true,
      typeRoots: ["types"],
      types: ["node"],
    };
    expect(await compile(folder, options))
      .to.include("types/node/stream.d.ts")
      .and.not.include("@types/node/");
  }).timeout(120_000);
});
