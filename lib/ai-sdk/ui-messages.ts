import { type Call, qualifiedName, uniqueIds } from "../protocol/calls.js";
import { followParts, type PartListener, withDelta } from "../protocol/parts.js";
import type { Protocol, ProtocolRecord, ProtocolResponse } from "../protocol/protocol.js";
import type { CompletedRecord, ErrorRecord } from "../wire/records.js";
import { errorTextOf, toSource, type UiChunk } from "./chunks.js";
import { toolProgress } from "./tool-progress.js";

/** Options of {@link uiMessages}. What `readUiMessageRequest` returns fits. */
export interface UiMessagesOptions {
  /** The id of the assistant's message. By default a chat's turn names it, or else the run. */
  messageId?: string | undefined;
}

const FINISH_REASONS = {
  stop: "stop",
  length: "length",
  content_filter: "content-filter",
  approval_required: "tool-calls",
  fallback: "other",
  unknown: "other",
} as const;

/** Returns the protocol of Vercel's `useChat`: the UI message stream. */
export function uiMessages({ messageId }: UiMessagesOptions = {}): Protocol<UiChunk> {
  if (messageId !== undefined && typeof messageId !== "string")
    throw new TypeError("messageId must be a string.");
  return {
    headers: { "x-vercel-ai-ui-message-stream": "v1" },
    start: (response) => startMessage(response, messageId),
  };
}

function startMessage(
  response: ProtocolResponse<UiChunk>,
  messageId: string | undefined,
): (record: ProtocolRecord) => void {
  let hasStarted = false;
  let isInStep = false;
  let textId = "";
  let deltaOf: (delta: string) => string;
  /** For the chunks that can hold a tool's or a model's keys. */
  const sendValue = (chunk: UiChunk) => response.send(withSafeKeys(chunk));
  const progress = toolProgress((id, data) => sendValue({ type: "data-tool-progress", id, data }));

  function sendInStep(chunk: UiChunk): void {
    if (!isInStep) response.send({ type: "start-step" });
    isInStep = true;
    response.send(chunk);
  }

  function endStep(): void {
    if (isInStep) response.send({ type: "finish-step" });
    isInStep = false;
  }

  // Without `providerExecuted`, the page's `onToolCall` would fire for tools that the server runs.
  const named = ({ id, item }: Call) =>
    ({ toolCallId: id, toolName: qualifiedName(item), providerExecuted: true }) as const;

  const listener: PartListener = {
    step: endStep,
    textStart(kind) {
      textId = `${response.position}`;
      deltaOf = withDelta<Extract<UiChunk, { delta: string }>>({ type: `${kind}-delta`, id: textId });
      sendInStep({ type: `${kind}-start`, id: textId });
    },
    textDelta: (delta) => response.send(deltaOf(delta)),
    textEnd: (kind) => response.send({ type: `${kind}-end`, id: textId }),
    citation: (citation) => sendInStep(toSource(citation, `${response.position}`)),
    agent: (name) => response.send({ type: "data-agent", data: { name } }),
    callStart: (call) => sendInStep({ type: "tool-input-start", ...named(call) }),
    callDelta: ({ id }, inputTextDelta) =>
      response.send({ type: "tool-input-delta", toolCallId: id, inputTextDelta }),
    callInput: (call, input) => sendValue({ type: "tool-input-available", ...named(call), input }),
    report: progress.report,
    subAgentStart: progress.subAgentStart,
    callEnd({ id: toolCallId, approved }, status, output = null) {
      if (status === "ok") sendValue({ type: "tool-output-available", toolCallId, output });
      else if (approved === false) response.send({ type: "tool-output-denied", toolCallId });
      else response.send({ type: "tool-output-error", toolCallId, errorText: errorTextOf(status, output) });
    },
    callResumed(call, input) {
      // A replay of this run alone begins with an empty message, and an output without its call would break it.
      if (!response.isTurn && messageId === undefined) listener.callInput(call, input);
    },
  };
  const parts = followParts(listener, uniqueIds(), false);

  return (record) => {
    if (!hasStarted) {
      hasStarted = true;
      // After an approval, a new id would duplicate the message, and none continues it.
      const isNew = response.isTurn || record.type !== "resumed";
      response.send({ type: "start", messageId: messageId ?? (isNew ? response.id : undefined) });
    }
    if (record.type !== "paused" && record.type !== "completed" && record.type !== "error")
      return parts.add(record);

    // The client sends decisions by itself only if every call of the last step is settled, and a sub-agent's is not.
    for (const { call, approvalId } of parts.end(record, endStep)) {
      if (!call.approved) response.send({ type: "tool-approval-request", toolCallId: call.id, approvalId });
    }
    if (record.type === "paused") return;
    endStep();
    for (const chunk of toEnding(record)) sendValue(chunk);
    response.send("[DONE]");
  };
}

function toEnding(record: CompletedRecord | ErrorRecord): UiChunk[] {
  if (record.type === "completed") {
    const { finishReason, structuredOutput } = record;
    const status = finishReason === "approval_required" ? finishReason : "completed";
    return [
      {
        type: "finish",
        finishReason: FINISH_REASONS[finishReason] ?? "other",
        messageMetadata: { status, finishReason, structuredOutput },
      },
    ];
  }
  const { code = "run_failed", message = "The run failed.", reason } = record.error ?? {};
  const status = code === "run_aborted" ? "stopped" : "failed";
  // The client discards whatever follows an error.
  return [
    { type: "message-metadata", messageMetadata: { status, error: { code, message, reason } } },
    reason === "cancel" ? { type: "abort" } : { type: "error", errorText: message },
  ];
}

/** The client refuses a chunk with a key `__proto__`, or a `constructor` that has a `prototype`. Those get a `_` added. */
function withSafeKeys(chunk: UiChunk): string {
  const json = JSON.stringify(chunk);
  if (!/"(__proto__|constructor)":/.test(json)) return json;
  const isUnsafe = (key: string, value: unknown) =>
    key === "__proto__" || (key === "constructor" && Object.hasOwn(Object(value), "prototype"));
  return JSON.stringify(chunk, (_key, value) =>
    typeof value === "object" && value !== null && !Array.isArray(value)
      ? Object.fromEntries(
          Object.entries(value).map(([key, field]) => [isUnsafe(key, field) ? `${key}_` : key, field]),
        )
      : value,
  );
}
