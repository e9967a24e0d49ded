// The SDK sets no flag for these outcomes, so lib/sdk goes by its English. A new SDK that rewords one fails here.
import { expect } from "chai";
import { drain } from "../support/observe.js";
import { call, fail, gate, makeAgent, makeTool, stream } from "../support/script.js";

/** Returns the SDK's own words for how one call went: its output, or else the run's error. */
async function wordsFor(execute, options, { args, between, ...runOptions } = {}) {
  const agent = makeAgent([[call("f", "c1", args)], ["ok"]], { tools: [makeTool("f", execute, options)] });
  let result = await stream(agent, runOptions);
  let { error } = await drain(result);
  await result.completed.catch(() => {});
  if (between) {
    between(result);
    result = await stream(agent, { input: result.state });
    ({ error } = await drain(result));
  }
  return error
    ? String(error.error ?? error)
    : result.newItems.find(({ type }) => type === "tool_call_output_item").output;
}

const trips = [{ name: "no", run: async () => ({ behavior: { type: "throwException" } }) }];
function aborted() {
  const [held, controller] = [gate(), new AbortController()];
  held.reached.then(() => controller.abort());
  return wordsFor(held.tool, {}, { signal: controller.signal });
}

describe("the SDK's English message", () => {
  const messages = {
    "a tool that throws": [
      /^An error occurred while running the tool\. Please try again\.$/,
      () => wordsFor(fail(new Error("x"))),
    ],
    "a timeout": [/^Tool 'f' timed out after 1ms\.$/, () => wordsFor(gate().tool, { timeoutMs: 1 })],
    "a rejection": [
      /^Tool execution was not approved\.$/,
      () =>
        wordsFor(
          undefined,
          { needsApproval: true },
          { between: ({ state, interruptions }) => state.reject(interruptions[0]) },
        ),
    ],
    "arguments that are not JSON": [
      /^An error occurred while parsing tool arguments\. Please try again with valid JSON\.$/,
      () => wordsFor(undefined, {}, { args: "{" }),
    ],
    "a cancelled tool": [/^aborted$/, aborted],
    "a tool's input guardrail": [
      /: Tool input guardrail triggered/,
      () => wordsFor(undefined, { inputGuardrails: trips }),
    ],
    "a tool's output guardrail": [
      /: Tool output guardrail triggered/,
      () => wordsFor(undefined, { outputGuardrails: trips }),
    ],
    "too many turns": [/: Max turns \(1\) exceeded$/, () => wordsFor(undefined, {}, { maxTurns: 1 })],
  };
  for (const [name, [words, play]] of Object.entries(messages)) {
    it(`for ${name} is still the one that we match`, async () => expect(await play()).to.match(words));
  }
});
