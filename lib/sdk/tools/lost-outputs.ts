// When a turn breaks off, the SDK stores none of its outputs. All that is left of them is the text that each
// tool's end hook was given, and that is the same whether the tool returned the text or threw it.
import type { RunItem } from "@openai/agents";
import type { ToolStatus } from "../../protocol/tool-calls.js";
import type { OpenCall } from "./open-call.js";
import { ABORTED, statusInText } from "./tool-status.js";

/** What is known of why a turn broke off. A sub-agent's stream tells none of it. */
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
  status: ToolStatus;
}

const EXCEPTION = /^[\w$]*(Error|Exception)\b/;
/** A minifier leaves the SDK's error classes with names of a few characters. */
const MINIFIED_EXCEPTION = /^[\w$]{1,3}: /;

/** Returns the outputs of the function calls whose tools have ended. An exception's text is never one. */
export function lostOutputs(calls: OpenCall[], breakdown: Breakdown): LostOutput[] {
  const { error, abortReason, rejections = [] } = breakdown;
  const thrown = [error, (error as { error?: unknown } | undefined)?.error].map(toText);
  const firstThrowAt = Math.min(
    ...calls.map(({ end }) => (end && thrown.includes(end.text) ? end.time : Infinity)),
  );

  return calls.flatMap(({ name, item, end }) => {
    if (!item || !end || name.kind !== "function") return [];
    const { text, time } = end;
    if (text === ABORTED || text.startsWith("AbortError") || text === toText(abortReason)) return [];
    const hasReturned = firstThrowAt < Infinity && time < firstThrowAt;
    const hasThrown =
      thrown.includes(text) || (!hasReturned && (EXCEPTION.test(text) || MINIFIED_EXCEPTION.test(text)));
    if (hasThrown) return [{ item: toItem(item, undefined), status: statusOfThrow(text) }];
    const status = rejections.includes(text) ? "not_run" : (statusInText(text) ?? "ok");
    return [{ item: toItem(item, text), status }];
  });
}

function statusOfThrow(text: string): ToolStatus {
  if (text.includes(": Tool input guardrail triggered")) return "not_run";
  // The tool has run, and only its output is withheld.
  return text.includes(": Tool output guardrail triggered") ? "ok" : "failed";
}

function toItem(call: RunItem, output: string | undefined): RunItem {
  const { name, namespace, callId } = call.rawItem as { name: string; namespace?: string; callId: string };
  const rawItem = {
    ...{ type: "function_call_result", name, ...(namespace && { namespace }), callId, status: "completed" },
    output: { type: "text", text: output ?? "" },
  };
  return { type: "tool_call_output_item", agent: "agent" in call && call.agent, rawItem, output } as RunItem;
}

function toText(value: unknown): string | undefined {
  try {
    return value === undefined || value === null ? undefined : String(value);
  } catch {
    return undefined;
  }
}
