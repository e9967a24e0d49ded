// When a turn breaks off, the SDK stores none of its outputs. All that is left of them is the text that each
// tool's end hook was given, and that is the same whether the tool returned the text or threw it.
import type { RunItem } from "@openai/agents";
import type { ToolCallName, ToolStatus } from "../../protocol/tool-calls.js";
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
  /** Unset where the item tells. */
  status?: ToolStatus;
}

const EXCEPTION = /^[\w$]*(Error|Exception)\b/;
/** A minifier leaves the SDK's error classes with names of a few characters. */
const MINIFIED_EXCEPTION = /^[\w$]{1,3}: /;

/** Returns the outputs of the calls whose tools have ended. An exception's text is never one. */
export function lostOutputs(calls: OpenCall[], breakdown: Breakdown): LostOutput[] {
  const { error, abortReason, rejections = [] } = breakdown;
  const thrown = [error, (error as { error?: unknown } | undefined)?.error].map(toText);
  const firstThrowAt = Math.min(
    ...calls.map(({ end }) => (end && thrown.includes(end.text) ? end.time : Infinity)),
  );

  return calls.flatMap(({ name, item, end }): LostOutput[] => {
    if (!item || !end) return [];
    const { text, time } = end;
    if (text === ABORTED || text.startsWith("AbortError") || text === toText(abortReason)) return [];
    if (name.kind !== "function") return [{ item: toItem(item, toLocalResult(name, text)) }];
    const hasReturned = firstThrowAt < Infinity && time < firstThrowAt;
    const hasThrown =
      thrown.includes(text) || (!hasReturned && (EXCEPTION.test(text) || MINIFIED_EXCEPTION.test(text)));
    if (hasThrown)
      return [{ item: toItem(item, toFunctionResult(name, undefined)), status: statusOfThrow(text) }];
    const status = rejections.includes(text) ? "not_run" : (statusInText(text) ?? "ok");
    return [{ item: toItem(item, toFunctionResult(name, text)), status }];
  });
}

function statusOfThrow(text: string): ToolStatus {
  if (text.includes(": Tool input guardrail triggered")) return "not_run";
  // The tool has run, and only its output is withheld.
  return text.includes(": Tool output guardrail triggered") ? "ok" : "failed";
}

interface Result {
  rawItem: object;
  output: unknown;
}

function toFunctionResult({ kind: _, ...name }: ToolCallName, output: string | undefined): Result {
  const text = { type: "text", text: output ?? "" };
  return { rawItem: { type: "function_call_result", ...name, status: "completed", output: text }, output };
}

/** The SDK catches what these tools throw, so their text is always a result. */
function toLocalResult({ kind, callId }: ToolCallName, text: string): Result {
  if (kind === "computer") {
    const data = text && `data:image/png;base64,${text}`;
    return {
      rawItem: { type: "computer_call_result", callId, output: { type: "computer_screenshot", data } },
      output: data,
    };
  }
  const output = kind === "shell" ? JSON.parse(text) : text;
  return { rawItem: { type: `${kind}_call_output`, callId, status: "completed", output }, output };
}

function toItem(call: RunItem, result: Result): RunItem {
  const agent = "agent" in call && call.agent;
  return { type: "tool_call_output_item", agent, executionStatus: "executed", ...result } as RunItem;
}

function toText(value: unknown): string | undefined {
  try {
    return value === undefined || value === null ? undefined : String(value);
  } catch {
    return undefined;
  }
}
