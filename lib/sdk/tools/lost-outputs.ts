// When a turn breaks off, the SDK stores none of its outputs. All that is left of them is the text that each
// tool's end hook was given, and the hook is the same whether the tool returned that text or threw it.

import type { AgentInputItem, RunItem } from "@openai/agents";
import type { ToolStatus } from "../../wire/tool-calls.js";
import type { OpenCall } from "./open-call.js";
import { resultOf } from "./tool-items.js";
import { ABORTED, statusInText } from "./tool-status.js";

/** What is known of why a turn broke off. A sub-agent's stream has none of it. */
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

/** Takes the place of a result in the history, so that the model does not simply make the call again. */
export const RESULT_UNKNOWN = "This tool ran, but its result is not available. It may have had its effect.";

/** Returns the outputs of the calls whose tools have ended. Text that may be an exception's is never one. */
export function lostOutputs(
  calls: OpenCall[],
  { error, abortReason, rejections = [] }: Breakdown,
): LostOutput[] {
  const thrown = [error, (error as { error?: unknown } | undefined)?.error].map(toText);
  // After a tool has thrown, every sibling ends as "aborted". One that ends otherwise shows that none had thrown.
  const sound = calls.flatMap(({ end }) => (end && end.text !== ABORTED && !end.hasOutputChecks ? end : []));
  const soundAt = Math.max(
    ...sound.map(({ time, isAfterCancel }) => (isAfterCancel ? Number.MAX_VALUE : time)),
  );
  const firstThrowAt = Math.min(
    ...calls.map(({ end }) => (end && thrown.includes(end.text) ? end.time : Infinity)),
  );

  return calls.flatMap(({ name: { kind }, item, end }): LostOutput | [] => {
    if (!item || !end) return [];
    const { text, time } = end;
    const wasStopped = end.isAfterCancel || time > firstThrowAt;
    if (wasStopped && (text === ABORTED || text === toText(abortReason))) return [];
    // The SDK catches what these throw. A shell's text says how it went, and a patch's does not.
    if (kind === "apply_patch") return toOutput(item, "unknown");
    if (kind !== "function") return toOutput(item, undefined, text);
    if (thrown.includes(text)) return toOutput(item, statusOfThrow(text));
    const stock = rejections.includes(text) ? "not_run" : statusInText(text);
    if (stock) return toOutput(item, stock, text);
    // The first exception ends the turn, so what ended before it has returned.
    const isBeforeThrow =
      firstThrowAt < Infinity
        ? time < firstThrowAt
        : !end.isAfterCancel && (end.settledAt ?? performance.now()) < soundAt;
    const hasReturned = isBeforeThrow || isSerialisedValue(text);
    return hasReturned ? toOutput(item, "ok", text) : toOutput(item, "unknown");
  });
}

/** Returns the history with the lost calls added. The SDK drops a program's call unless the program precedes it. */
export function withLostCalls(
  history: AgentInputItem[],
  lost: AgentInputItem[],
  items: RunItem[],
): AgentInputItem[] {
  const callers = new Set(
    lost.map((item) => "caller" in item && item.caller?.type === "program" && item.caller.callerId),
  );
  for (const item of history) if (item.type === "program") callers.delete(item.callId);
  const programs = items.flatMap(({ rawItem }) =>
    rawItem.type === "program" && callers.delete(rawItem.callId) ? rawItem : [],
  );
  // Without its id, a call is accepted by a provider even though its reasoning item is gone.
  return [...history, ...programs, ...lost.map(({ id: _, ...item }) => item as AgentInputItem)];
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
  return text.includes(": Tool output guardrail triggered") ? "ok" : "failed";
}

function toOutput(call: RunItem, status: ToolStatus | undefined, text?: string): LostOutput {
  const rawCall = call.rawItem as AgentInputItem & { callId: string; caller?: object };
  const { callId, caller } = rawCall;
  const [fields, output] = resultFields(rawCall, text ?? RESULT_UNKNOWN);
  const rawItem = { ...fields, callId, ...(caller && { caller }) } as AgentInputItem;
  const agent = "agent" in call && call.agent;
  const item = {
    type: "tool_call_output_item",
    agent,
    executionStatus: "executed",
    rawItem,
    output: text === undefined ? undefined : output,
  };
  const isKept = text !== undefined || status === "ok" || status === "unknown";
  return { item: item as RunItem, status, history: isKept ? [rawCall, rawItem] : [] };
}

function resultFields(call: AgentInputItem, text: string): [fields: object, output: unknown] {
  if (call.type === "function_call") return [resultOf(call, text), text];
  if (call.type === "computer_call") {
    const data = text && `data:image/png;base64,${text}`;
    return [{ type: "computer_call_result", output: { type: "computer_screenshot", data } }, data];
  }
  const output = call.type === "shell_call" ? JSON.parse(text) : text;
  return [{ type: `${call.type}_output`, status: "completed", output }, output];
}

function toText(value: unknown): string | undefined {
  try {
    return value === undefined || value === null ? undefined : String(value);
  } catch {
    return undefined;
  }
}
