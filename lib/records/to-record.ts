import { isUint8Array } from "node:util/types";
import { abortReasonOf, codeOf, isRetryable, providerFailureOf, refusalOf } from "../sdk/error-codes.js";
import { toError } from "../sdk/errors.js";
import type {
  CompletedEvent,
  FileEvent,
  LastEvent,
  ModelRequestEvent,
  RunErrorEvent,
  RunOutputEvent,
  ToolOutputEvent,
  ToolProgressEvent,
} from "../sdk/events.js";
import { scrubHistoryItem, scrubOutput } from "../sdk/mcp-secrets.js";
import { readInterruption } from "../sdk/tools/browser-calls.js";
import { dataUrlOf } from "../sdk/tools/files.js";
import { resultItems } from "../sdk/tools/tool-pairing.js";
import { maskException } from "../sdk/tools/tool-status.js";
import type { CitationEvent, MessageStartEvent, RunUsage } from "../wire/answer.js";
import type {
  CompletedRecord,
  ErrorRecord,
  FileRecord,
  ModelRequestRecord,
  RunErrorCode,
  ToolOutputRecord,
} from "../wire/records.js";
import { type ExtractedToolCall, nameOf, type ToolCall, type ToolCallName } from "../wire/tool-calls.js";
import { EncodedValue } from "./encode-record.js";
import { encodeValue } from "./encode-value.js";

/** How much a record holds: `"public"` is for a browser, `"full"` for your own storage. */
export type Detail = "public" | "full";

/** An output in `toolCalls` is inside its call, the list and the record. */
const DEPTH_IN_TOOL_CALLS = 3;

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

/** Picks the fields of each event that one destination may be sent. A field that is not named here is not written. */
export class RecordMaker {
  readonly #isFull: boolean;
  /** By result item: each output as it was when reported, since a tool may go on to change the object. */
  readonly #outputs = new WeakMap<object, EncodedValue>();

  constructor(detail: Detail) {
    this.#isFull = detail === "full";
  }

  /**
   * Returns an event's record, ready for `encodeRecord`. An object of any other type is returned as it is.
   * @param depth how many objects are around the record's fields. A sub-agent's record is inside another.
   */
  toRecord(event: RunOutputEvent | RunErrorEvent, depth = 1): object {
    switch (event.type) {
      case "text_delta":
      case "reasoning_delta":
        return { type: event.type, delta: event.delta };
      case "agent_updated":
        return { type: event.type, agent: { name: event.agent.name } };
      case "model_request":
        return toModelRequest(event);
      case "tool_call":
        return { type: event.type, item: withArguments(event.item) };
      case "tool_output":
        return this.#toToolOutput(event, depth);
      case "tool_progress":
        return this.#toToolProgress(event, depth);
      case "file":
        return toFile(event);
      case "completed":
        return this.#toCompleted(event);
      case "error":
        return this.#toError(event);
      default:
        // These events are their own records. A new one fails to compile here until it is listed or has a case.
        return event satisfies MessageStartEvent | CitationEvent;
    }
  }

  /** Lists calls, with their arguments and outputs at full detail. */
  toCalls(calls: ExtractedToolCall[]): CompletedRecord["toolCalls"] {
    return calls.map((call) => {
      const { hasOutput, status } = call;
      if (!this.#isFull) return { ...nameOf(call), hasOutput, status };
      const output = this.#output(call, call.output, DEPTH_IN_TOOL_CALLS, resultItems.get(call));
      return { ...withArguments(call), hasOutput, output, status };
    });
  }

  #toToolOutput(event: ToolOutputEvent, depth: number): ToolOutputRecord {
    const { type, item, status } = event;
    const isMasked = !this.#isFull && status === "failed";
    const value = isMasked ? maskException(item.kind, event.output) : event.output;
    return {
      type,
      item: nameOf(item),
      output: this.#output(item, value, depth, item.rawItem),
      status,
      durationMs: this.#isFull ? event.durationMs : undefined,
    };
  }

  #toToolProgress(event: ToolProgressEvent, depth: number): object {
    // A program's own event of this type, mixed into a pipeline, has no call.
    if (!event.item || !event.stage) return event;
    const { type, item, stage, delta, data } = event;
    const inside = event.event && this.toRecord(event.event, depth + 1);
    return { type, item: nameOf(item), stage, delta, data, event: inside };
  }

  /** Returns a tool's output for a record. At full detail it appears twice, and is encoded only the first time. */
  #output(call: ToolCallName, value: unknown, depth: number, resultItem?: object): unknown {
    if (value === undefined) return undefined;
    if (!this.#isFull || !resultItem) return scrubOutput(call, value);
    // Text cannot change, and keeping its JSON would only double it.
    if (typeof value === "string") return value;
    const known = this.#outputs.get(resultItem);
    if (known) return known;
    const encoded = new EncodedValue(encodeValue(scrubOutput(call, value), depth));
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
      history: this.#isFull ? event.history.map(scrubHistoryItem) : undefined,
      usage: this.#usageOf(event),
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
      usage: this.#usageOf(event),
    };
  }

  #usageOf({ usage, emitUsage }: LastEvent): RunUsage | undefined {
    return this.#isFull || emitUsage ? usage : undefined;
  }
}

function toModelRequest(event: ModelRequestEvent): object {
  // A program's own event of this type, mixed into a pipeline, has no agent.
  if (!event.agent) return event;
  const { type, agent, model, usage, durationMs } = event;
  return { type, agent: { name: agent.name }, model, usage, durationMs } satisfies ModelRequestRecord;
}

function toFile(event: FileEvent): object {
  // A program's own event of this type, mixed into a pipeline, has no call.
  if (event.callId === undefined || !isUint8Array(event.data)) return event;
  const { type, mediaType, filename, callId } = event;
  return { type, mediaType, filename, callId, url: dataUrlOf(event) } satisfies FileRecord;
}

function withArguments(call: ToolCall): ToolCall {
  return { ...nameOf(call), arguments: call.arguments };
}
