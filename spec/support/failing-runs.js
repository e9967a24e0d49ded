// Prints the error code of each kind of failed run. error-codes.spec.js runs it as a minified bundle.
import { setTracingDisabled } from "@openai/agents";
import { toNdjsonResponse } from "run-output-stream";
import { ask, call, fail, makeTool, start, subAgent, tripwire } from "./script.js";

setTracingDisabled(true);
const trips = [{ name: "no", run: async () => ({ behavior: { type: "throwException" } }) }];
const callF = (options, runOptions) =>
  start([[call("f", "c1")]], { tools: [makeTool("f", undefined, options)] }, runOptions);
const refusal = {
  type: "message",
  role: "assistant",
  status: "completed",
  content: [{ type: "refusal", refusal: "No." }],
};
const runs = {
  "an input guardrail": () => start([["a"]], { inputGuardrails: tripwire }),
  "an output guardrail": () => start([["a"]], { outputGuardrails: tripwire }),
  "a tool's input guardrail": () => callF({ inputGuardrails: trips }),
  "a tool's output guardrail": () => callF({ outputGuardrails: trips }),
  "a guardrail that throws": () =>
    start([["a"]], { outputGuardrails: [{ name: "no", execute: fail(new Error("x")) }] }),
  "max turns": () => callF({}, { maxTurns: 1 }),
  "a refusal": () => start([[refusal]]),
  "an abort": () => start([["a"]], {}, { signal: AbortSignal.abort() }),
  "a model error": () => start([[fail(new Error("Max turns (1) exceeded"))]]),
  "a sub-agent's own guardrail": () =>
    start([[ask("inner", "c1")], ["ok"]], {
      tools: [subAgent("inner", [["a"]], { outputGuardrails: tripwire })],
    }),
};

(async () => {
  const codes = {};
  for (const [name, begin] of Object.entries(runs)) {
    const lines = await toNdjsonResponse(await begin(), { detail: "full", onError() {} }).text();
    const { error } = JSON.parse(lines.split("\n").at(-2));
    codes[name] = { code: error?.code, name: error?.name };
  }
  console.log(JSON.stringify(codes));
})();
