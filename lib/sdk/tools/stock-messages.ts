// The SDK sets no flag on a tool that throws or times out. Only the message that it gives the model shows that.
import { AsyncResource } from "node:async_hooks";
import type { RunContext } from "@openai/agents";
import type { ToolStatus } from "../../wire/tool-calls.js";
import type { AnyAgent } from "../events.js";
import { warnOfSdk } from "../versions.js";

/** The text that the SDK puts in place of the output of a tool that was cancelled. */
export const ABORTED = "aborted";

/** What the SDK tells the model of a tool that threw, or whose arguments do not fit its schema. */
export const TOOL_ERROR = "An error occurred while running the tool. Please try again.";

const THREW = /^An error occurred while running the tool\. Please try again\.( Error: .*)?$/s;
const TIMED_OUT = /^Tool '.*' timed out after [\d.]+ms\.$/s;
const REJECTED = "Tool execution was not approved.";
const INVALID_JSON = "An error occurred while parsing tool arguments. Please try again with valid JSON.";

/** By copy of the SDK, which its `asTool` stands for: the check of its message, and then the result. */
const checks = new WeakMap<object, Promise<void> | "known" | "reworded">();
/** The SDK marks the current tracing span when a tool fails, so the check runs outside the user's spans. */
const outsideSpans = new AsyncResource("run-output-stream");

/** Returns what a function tool's text says of how it went, if it is one of the SDK's stock messages. */
export function statusInText(text: unknown): ToolStatus | undefined {
  if (typeof text !== "string") return undefined;
  if (THREW.test(text) || TIMED_OUT.test(text)) return "failed";
  if (text === REJECTED || text === INVALID_JSON) return "not_run";
  return undefined;
}

/** Returns whether the SDK that made `agent` is known to have reworded `TOOL_ERROR`. Any text may then be an error's. */
export function hasRewordedError(agent: AnyAgent): boolean {
  return checks.get(agent.asTool) === "reworded";
}

/**
 * Asks the SDK that made `agent` for its message, once in a process. That takes a few microtasks, and runs no agent.
 * @returns a promise only while the answer is still to come.
 */
export function checkErrorMessage(agent: AnyAgent, context: RunContext): Promise<void> | undefined {
  if (!checks.has(agent.asTool)) {
    const started = outsideSpans.runInAsyncScope(() => runCheck(agent, context));
    checks.set(agent.asTool, started);
  }
  const check = checks.get(agent.asTool);
  return check instanceof Promise ? check : undefined;
}

async function runCheck(agent: AnyAgent, context: RunContext): Promise<void> {
  const message = await messageOfFailedTool(agent, context).catch(() => undefined);
  const isKnown = statusInText(message) === "failed";
  checks.set(agent.asTool, isKnown ? "known" : "reworded");
  if (!isKnown) {
    warnOfSdk(
      'has a new message for a tool that threw, so a tool that returns text has the status "unknown"',
    );
  }
}

/** `asTool` is the one way to the SDK's `tool` that needs no import. Arguments that are not JSON make it fail at once. */
async function messageOfFailedTool(agent: AnyAgent, context: RunContext): Promise<unknown> {
  const tool = agent.asTool({ toolName: "check", toolDescription: "" });
  return tool.invoke(context, "not JSON");
}
