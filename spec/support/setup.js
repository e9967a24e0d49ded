import { setTracingDisabled } from "@openai/agents";
import { expect } from "chai";
import { cleanUp } from "./resources.js";

process.env.OPENAI_AGENTS_DISABLE_TRACING = "1";
setTracingDisabled(true);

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
