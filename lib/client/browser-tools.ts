import type { BrowserResult } from "../wire/tool-calls.js";
import type { RunView, ToolPart } from "../wire/view.js";
import { allParts } from "./parts.js";

/** The page's side of each `browserTool`, by name. A function gets the call's arguments, and returns text or JSON data. */
export type BrowserTools = Record<string, (args: never) => unknown>;

/**
 * Returns a function that runs the calls that a turn waits for, and resolves with the `results` to post.
 * It can be called for every view: a call that it has started before is left out.
 */
export function createBrowserToolRunner(
  tools: BrowserTools,
): (turn: { id: string; view: RunView }) => Promise<({ callId: string } & BrowserResult)[]> {
  const started = new Set<string>();
  return ({ id, view }) => {
    // A model may use a call's id again in a later step, so the calls with each id are counted.
    const counts = new Map<string, number>();
    const calls = allParts(view.parts).filter((part): part is ToolPart => {
      if (part.type !== "tool" || !part.inBrowser) return false;
      const count = (counts.get(part.callId) ?? 0) + 1;
      counts.set(part.callId, count);
      const key = JSON.stringify([id, part.callId, count]);
      if (part.state !== "awaiting_result" || started.has(key)) return false;
      started.add(key);
      return true;
    });
    return Promise.all(calls.map(async (call) => ({ callId: call.callId, ...(await runCall(tools, call)) })));
  };
}

async function runCall(tools: BrowserTools, { name, arguments: args }: ToolPart): Promise<BrowserResult> {
  if (!Object.hasOwn(tools, name)) return { error: `The page has no tool named ${name}.` };
  try {
    const output = await tools[name]?.(args as never);
    return { output: typeof output === "string" ? output : (JSON.stringify(output) ?? "") };
  } catch (thrown) {
    // Not every error of the browser is an Error: that of geolocation is not.
    return { error: String((thrown as Error | undefined)?.message ?? thrown) };
  }
}
