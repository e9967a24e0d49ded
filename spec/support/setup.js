import { setTracingDisabled } from "@openai/agents";
import { expect } from "chai";
import { cleanUp } from "./resources.js";

process.env.OPENAI_AGENTS_DISABLE_TRACING = "1";
setTracingDisabled(true);

// A worker still writes its own coverage. The programs that its tests start would take half as long again to write theirs.
if (process.env.MOCHA_WORKER_ID) delete process.env.NODE_V8_COVERAGE;

const strays = [];
process.on("unhandledRejection", (reason) => strays.push(reason));
process.on("warning", (warning) => {
  if (warning.name === "MaxListenersExceededWarning") strays.push(warning);
});

export const mochaHooks = {
  async afterEach() {
    await cleanUp();
    await new Promise(setImmediate);
    expect(strays.splice(0), "unhandled rejections and listener warnings").to.deep.equal([]);
  },
};
