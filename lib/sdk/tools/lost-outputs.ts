// When a step breaks off, the SDK stores none of its outputs. All that is left of them is the text that each
// tool's end hook was given, and the hook is the same whether the tool returned that text or threw it.

import type { AgentInputItem, RunItem } from "@openai/agents";
import type { ToolKind, ToolStatus } from "../../wire/tool-calls.js";
import { isUntestedSdk } from "../versions.js";
import type { CallEnd, OpenCall } from "./open-call.js";
import { ABORTED, statusInText } from "./stock-messages.js";
import { resultOf } from "./tool-items.js";

/** What is known of why a step broke off. A sub-agent's stream has none of it. */
export interface Breakdown {
  /** The SDK's error. */
  error?: unknown;
  /** The reason of the abort. */
  abortReason?: unknown;
  /** The messages with which guardrails have turned calls down. */
  rejections?: string[];
}

/** A tool's output, as the item that the SDK would have made of it. */
export interface LostOutput {
  item: RunItem;
  /** Unset where the item shows it. */
  status: ToolStatus | undefined;
  /** The call and its result, for the history. Empty for a call whose exception ended the run. */
  history: AgentInputItem[];
}

/** What the step as a whole tells us of each of its calls. Times are by `performance.now()`. */
interface Evidence {
  /** The texts that a hook would have been given for the exception that ended the run. */
  thrownTexts: (string | undefined)[];
  abortText: string | undefined;
  rejections: string[];
  /** When that exception was thrown. It is `Infinity` if no call is known to have thrown it. */
  thrownAt: number;
  /** Up to this time, no tool had thrown. */
  noThrowUntil: number;
}

/** How a call went, and its text if that is known not to be an exception's. */
interface Verdict {
  status?: ToolStatus;
  text?: string;
}

/** Takes the place of a result in the history, so that the model does not simply make the call again. */
export const RESULT_UNKNOWN = "This tool ran, but its result is not available. It may have had its effect.";

/** Returns the outputs of the calls whose tools have ended. Text that may be an exception's is never one. */
export function lostOutputs(calls: OpenCall[], breakdown: Breakdown): LostOutput[] {
  const ends = calls.flatMap(({ end }) => end ?? []);
  const evidence = gatherEvidence(ends, breakdown);
  const outputs: LostOutput[] = [];
  for (const { name, item, end } of calls) {
    if (!item || !end || wasCancelled(end, evidence)) continue;
    outputs.push(toOutput(item, judge(name.kind, end, evidence)));
  }
  return outputs;
}

function gatherEvidence(ends: CallEnd[], { error, abortReason, rejections = [] }: Breakdown): Evidence {
  // The SDK wraps a tool's exception in an error of its own.
  const wrapped = (error as { error?: unknown } | undefined)?.error;
  const thrownTexts = [toText(error), toText(wrapped)];
  let thrownAt = Infinity;
  let noThrowUntil = -Infinity;
  for (const { text, time, isAfterCancel, hasOutputChecks } of ends) {
    if (thrownTexts.includes(text)) thrownAt = Math.min(thrownAt, time);
    // After a tool has thrown, every sibling ends as "aborted". One that ends otherwise shows that none had thrown.
    if (text === ABORTED || hasOutputChecks) continue;
    noThrowUntil = Math.max(noThrowUntil, isAfterCancel ? Infinity : time);
  }
  return { thrownTexts, abortText: toText(abortReason), rejections, thrownAt, noThrowUntil };
}

function wasCancelled({ text, time, isAfterCancel }: CallEnd, { thrownAt, abortText }: Evidence): boolean {
  const wasToldToStop = isAfterCancel || time > thrownAt;
  return wasToldToStop && (text === ABORTED || text === abortText);
}

function judge(kind: ToolKind, end: CallEnd, evidence: Evidence): Verdict {
  const { text } = end;
  // The SDK catches what these throw. A shell's text says how it went, and a patch's does not.
  if (kind === "apply_patch") return { status: "unknown" };
  if (kind !== "function") return { text };

  if (evidence.thrownTexts.includes(text)) return { status: statusOfThrow(text) };
  if (evidence.rejections.includes(text)) return { status: "not_run", text };
  const stock = statusInText(text);
  if (stock) return { status: stock, text };
  // The rest goes by the order and the wording of the SDK's hooks, which we cannot check while it runs.
  if (end.hasRewordedError || isUntestedSdk()) return { status: "unknown" };
  const hasReturned = endedBeforeAnyThrow(end, evidence) || isSerialisedValue(text);
  return hasReturned ? { status: "ok", text } : { status: "unknown" };
}

/** The first exception ends the step, so what ended before it has returned. */
function endedBeforeAnyThrow(end: CallEnd, { thrownAt, noThrowUntil }: Evidence): boolean {
  if (thrownAt < Infinity) return end.time < thrownAt;
  if (end.isAfterCancel) return false;
  const settledAt = end.settledAt ?? performance.now();
  return settledAt < noThrowUntil;
}

/** The SDK gives the hook a returned object as JSON, and a thrown one through `String`, which makes no JSON of it. */
function isSerialisedValue(text: string): boolean {
  try {
    return typeof JSON.parse(text) === "object";
  } catch {
    return false;
  }
}

function statusOfThrow(text: string): ToolStatus {
  if (text.includes(": Tool input guardrail triggered")) return "not_run";
  // The tool has run, and only its output is withheld.
  if (text.includes(": Tool output guardrail triggered")) return "ok";
  // A later SDK may have other words for its guardrails.
  return isUntestedSdk() ? "unknown" : "failed";
}

function toOutput(call: RunItem, { status, text }: Verdict): LostOutput {
  const rawCall = call.rawItem as AgentInputItem & { callId: string; caller?: object };
  const { callId, caller } = rawCall;
  const { fields, output } = resultFor(rawCall, text ?? RESULT_UNKNOWN);
  const rawItem = { ...fields, callId, ...(caller && { caller }) } as AgentInputItem;
  const item = {
    type: "tool_call_output_item",
    agent: "agent" in call ? call.agent : undefined,
    executionStatus: "executed",
    rawItem,
    output: text === undefined ? undefined : output,
  };
  const isInHistory = text !== undefined || status === "ok" || status === "unknown";
  return { item: item as RunItem, status, history: isInHistory ? [rawCall, rawItem] : [] };
}

/** Returns the fields of the result item that gives a call this text, and the output that the text stands for. */
function resultFor(call: AgentInputItem, text: string): { fields: object; output: unknown } {
  if (call.type === "function_call") return { fields: resultOf(call, text), output: text };
  if (call.type === "computer_call") {
    const data = text === "" ? "" : `data:image/png;base64,${text}`;
    const fields = { type: "computer_call_result", output: { type: "computer_screenshot", data } };
    return { fields, output: data };
  }
  const output = call.type === "shell_call" ? JSON.parse(text) : text;
  return { fields: { type: `${call.type}_output`, status: "completed", output }, output };
}

function toText(value: unknown): string | undefined {
  if (value === undefined || value === null) return undefined;
  try {
    return String(value);
  } catch {
    return undefined;
  }
}

/** Returns the history with the lost calls and their results added. @param items all of the run's items. */
export function withLostCalls(
  history: AgentInputItem[],
  lost: AgentInputItem[],
  items: RunItem[],
): AgentInputItem[] {
  // Without its id, a call is accepted by a provider even though its reasoning item is gone.
  const withoutIds = lost.map(({ id: _, ...item }) => item as AgentInputItem);
  return [...history, ...missingPrograms(history, lost, items), ...withoutIds];
}

/** The SDK drops a call that a program has made, unless that program precedes it in the history. */
function missingPrograms(
  history: AgentInputItem[],
  lost: AgentInputItem[],
  items: RunItem[],
): AgentInputItem[] {
  const missing = new Set<string>();
  for (const item of lost) {
    if ("caller" in item && item.caller?.type === "program") missing.add(item.caller.callerId);
  }
  for (const item of history) {
    if (item.type === "program") missing.delete(item.callId);
  }
  const programs: AgentInputItem[] = [];
  for (const { rawItem } of items) {
    if (rawItem.type !== "program" || !missing.has(rawItem.callId)) continue;
    missing.delete(rawItem.callId);
    programs.push(rawItem);
  }
  return programs;
}
