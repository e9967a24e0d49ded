// How both protocols name a call, and what they say of one that has not ended well.
import type { ToolStatus } from "../wire/tool-calls.js";
import type { RunView, ToolPart } from "../wire/view.js";

/** What {@link uniqueIds} adds to an id. */
const SUFFIX = /~\d+$/;

const ERROR_TEXTS = {
  failed: "The tool failed.",
  not_run: "The tool was not run.",
  unknown: "The tool's result is not known. It may have had its effect.",
};

/** Returns the function that gives an id as it is the first time, and with a suffix whenever it is taken. */
export function uniqueIds(takenIds: Iterable<string> = []): (callId: string) => string {
  const taken = new Set(takenIds);
  const latestSuffixes = new Map<string, number>();

  function withFreeSuffix(base: string): string {
    let suffix = (latestSuffixes.get(base) ?? 1) + 1;
    while (taken.has(`${base}~${suffix}`)) suffix++;
    latestSuffixes.set(base, suffix);
    return `${base}~${suffix}`;
  }

  return (callId) => {
    const base = callId || "call";
    // An id that only looks as if it had a suffix gets a real one, so that `modelCallId` is always right.
    const id = taken.has(base) || SUFFIX.test(base) ? withFreeSuffix(base) : base;
    taken.add(id);
    return id;
  };
}

/** Returns the model's own id of a call, from the one that {@link uniqueIds} gave it. */
export function modelCallId(id: string): string {
  return id.replace(SUFFIX, "");
}

/** Returns how a stored call has ended, or `undefined` if its stream has left it open. */
export function storedStatus({ state, inBrowser }: ToolPart, { status }: RunView): ToolStatus | undefined {
  if (state === "ok" || state === "failed" || state === "not_run") return state;
  if (state === "finished") return status === "running" ? undefined : "unknown";
  if (state !== "unknown") return undefined;
  // A view has a call as "unknown" while its sub-agent is paused.
  const mayGoOn = (status === "running" || status === "approval_required") && !inBrowser;
  return mayGoOn ? undefined : "unknown";
}

/** Returns what to show for a call that did not end well: its output if that is text, or else what is known. */
export function errorTextOf(status: Exclude<ToolStatus, "ok">, output: unknown): string {
  return typeof output === "string" && output ? output : ERROR_TEXTS[status];
}
