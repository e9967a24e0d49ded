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
    const results = [];
    // A model may use a call's id again in a later step, so the calls with each id are counted.
    const counts = new Map<string, number>();
    for (const part of allParts(view.parts)) {
      if (part.type !== "tool" || !part.inBrowser) continue;
      const count = (counts.get(part.callId) ?? 0) + 1;
      counts.set(part.callId, count);
      const key = JSON.stringify([id, part.callId, count]);
      if (part.state !== "awaiting_result" || started.has(key)) continue;
      started.add(key);
      results.push(runCall(tools, part));
    }
    return Promise.all(results);
  };
}

async function runCall(tools: BrowserTools, call: ToolPart): Promise<{ callId: string } & BrowserResult> {
  const { callId, name } = call;
  if (!Object.hasOwn(tools, name)) return { callId, error: `The page has no tool named ${name}.` };
  try {
    const output = await tools[name]?.(call.arguments as never);
    return { callId, output: typeof output === "string" ? output : (JSON.stringify(output) ?? "") };
  } catch (thrown) {
    // Not every error of the browser is an Error: that of geolocation is not.
    return { callId, error: String((thrown as Error | undefined)?.message ?? thrown) };
  }
}
