import { isUint8Array } from "node:util/types";
import { abortReasonOf, codeOf, isRetryable, providerFailureOf, refusalOf } from "../sdk/error-codes.js";
import { toError } from "../sdk/errors.js";
import type { CompletedEvent, RunErrorEvent, RunOutputEvent } from "../sdk/events.js";
import { scrubHistoryItem, scrubOutput } from "../sdk/mcp-secrets.js";
import { readInterruption } from "../sdk/tools/browser-calls.js";
import { dataUrlOf } from "../sdk/tools/files.js";
import { resultItems } from "../sdk/tools/tool-pairing.js";
import { maskException } from "../sdk/tools/tool-status.js";
import type { CompletedRecord, ErrorRecord, RunErrorCode } from "../wire/records.js";
import { type ExtractedToolCall, nameOf, type ToolCall, type ToolCallName } from "../wire/tool-calls.js";
import { EncodedValue } from "./encode-record.js";
import { encodeValue } from "./encode-value.js";

/** How much a record holds: `"public"` is for a browser, `"full"` for your own storage. */
export type Detail = "public" | "full";

const MESSAGES: Record<RunErrorCode, string> = {
  run_failed: "The run failed.",
  run_aborted: "The run was aborted.",
  guardrail_tripped: "A guardrail stopped the run.",
  max_turns: "The run reached its limit of turns.",
  incomplete: "The answer was cut short.",
  refused: "The model refused to answer.",
  request_rejected: "The model's provider did not accept the request.",
  consumer_too_slow: "The output was not read fast enough.",
  run_lost: "The run was lost before it ended.",
};

/** Returns the record of an error that says nothing but its code. */
export function maskedError(code: RunErrorCode): ErrorRecord {
  return { type: "error", error: { code, message: MESSAGES[code] } };
}

/** The allow-list: picks the fields of each event that one destination may be sent. */
export class RecordMaker {
  readonly #isFull: boolean;
  /** By result item: each output as it was when reported, since a tool may go on to change the object. */
  readonly #outputs = new WeakMap<object, EncodedValue>();

  constructor(detail: Detail) {
    this.#isFull = detail === "full";
  }

  /** Returns an event's record, ready for `encodeRecord`. An object of any other type is returned as it is. */
  toRecord(event: RunOutputEvent | RunErrorEvent, depth = 1): object {
    switch (event.type) {
      case "text_delta":
      case "reasoning_delta":
        return { type: event.type, delta: event.delta };
      case "agent_updated":
        return { type: event.type, agent: { name: event.agent.name } };
      case "model_request": {
        const { type, agent, model, usage, durationMs } = event;
        return { type, agent: { name: agent.name }, model, usage, durationMs };
      }
      case "tool_call":
        return { type: event.type, item: withArguments(event.item) };
      case "tool_output": {
        const { type, item, status, durationMs } = event;
        const value =
          this.#isFull || status !== "failed" ? event.output : maskException(item.kind, event.output);
        const output = this.#output(item, value, depth, item.rawItem);
        return { type, item: nameOf(item), output, status, ...(this.#isFull && { durationMs }) };
      }
      case "tool_progress": {
        // A program's own event of this type, mixed into a pipeline, has no call.
        if (!event.item || !event.stage) return event;
        const { type, item, stage, delta, data } = event;
        const inside = event.event && this.toRecord(event.event, depth + 1);
        return { type, item: nameOf(item), stage, delta, data, event: inside };
      }
      case "file": {
        // A program's own event of this type, mixed into a pipeline, has no call.
        if (event.callId === undefined || !isUint8Array(event.data)) return event;
        const { type, mediaType, filename, callId } = event;
        return { type, mediaType, filename, callId, url: dataUrlOf(event) };
      }
      case "completed":
        return this.#toCompleted(event);
      case "error":
        return this.#toError(event);
      default:
        return event;
    }
  }

  /** Lists calls, with their arguments and outputs at full detail. */
  toCalls(calls: ExtractedToolCall[]): CompletedRecord["toolCalls"] {
    return calls.map((call) => {
      const { hasOutput, status } = call;
      if (!this.#isFull) return { ...nameOf(call), hasOutput, status };
      const output = this.#output(call, call.output, 3, resultItems.get(call));
      return { ...withArguments(call), hasOutput, output, status };
    });
  }

  #output(call: ToolCallName, value: unknown, depth: number, resultItem?: object): unknown {
    if (value === undefined) return undefined;
    if (!this.#isFull || !resultItem) return scrubOutput(call, value);
    // Text cannot change, and keeping its JSON would only double it.
    if (typeof value === "string") return value;
    const encoded =
      this.#outputs.get(resultItem) ?? new EncodedValue(encodeValue(scrubOutput(call, value), depth));
    this.#outputs.set(resultItem, encoded);
    return encoded;
  }

  #toCompleted(event: CompletedEvent): CompletedRecord {
    return {
      type: "completed",
      finalOutput: event.finalOutput,
      answeredByTool: event.answeredByTool,
      structuredOutput: event.structuredOutput,
      finishReason: event.finishReason,
      lastAgent: { name: event.lastAgent.name },
      toolCalls: this.toCalls(event.toolCalls),
      interruptions: event.interruptions.flatMap((item) => {
        const call = readInterruption(item);
        return call ? { ...call, approvalId: item.approvalId } : [];
      }),
      ...(this.#isFull && { history: event.history.map(scrubHistoryItem) }),
      ...((this.#isFull || event.emitUsage) && { usage: event.usage }),
    };
  }

  #toError(event: RunErrorEvent): ErrorRecord {
    const error = toError(event.error);
    const code = codeOf(error);
    // A refusal is the model's answer to the user, so it is not masked.
    const message = refusalOf(error) || (this.#isFull ? error.message : MESSAGES[code]);
    return {
      type: "error",
      error: {
        code,
        name: this.#isFull ? error.name : undefined,
        message,
        reason: abortReasonOf(error),
        retryable: isRetryable(error) || undefined,
        provider: this.#isFull ? providerFailureOf(error) : undefined,
      },
      usage: this.#isFull || event.emitUsage ? event.usage : undefined,
    };
  }
}

function withArguments(call: ToolCall): ToolCall {
  return { ...nameOf(call), arguments: call.arguments };
}
