import { readErrorRecord } from "../../client/run-output-error.js";
import type { CompletedRecord, ErrorRecord } from "../../wire/records.js";
import { qualifiedName } from "../../wire/tool-calls.js";
import { type Call, errorTextOf, uniqueIds } from "../calls.js";
import { type Ending, followParts, isEnding, type PartListener, withDelta } from "../parts.js";
import type { Protocol, ProtocolRecord, ProtocolResponse } from "../protocol.js";
import { toFile, toPageOutput, toSource, type UiChunk } from "./chunks.js";
import { toolProgress } from "./tool-progress.js";

/** Options of {@link uiMessages}. What `readUiMessageRequest` returns fits. */
export interface UiMessagesOptions {
  /** The id of the assistant's message. By default a chat's turn names it, or else the run. */
  messageId?: string | undefined;
  /** That message has failed, and the page is trying again in it. It still shows the calls that the retry keeps. */
  isRetry?: boolean;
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
export function uiMessages({ messageId, isRetry = false }: UiMessagesOptions = {}): Protocol<UiChunk> {
  if (messageId !== undefined && typeof messageId !== "string")
    throw new TypeError("messageId must be a string.");
  return {
    headers: { "x-vercel-ai-ui-message-stream": "v1" },
    readsWholeTurn: true,
    start: (response) => startMessage(response, messageId, isRetry),
  };
}

function startMessage(
  response: ProtocolResponse<UiChunk>,
  messageId: string | undefined,
  isRetry: boolean,
): (record: ProtocolRecord) => void {
  /** The results that the page has given. They are confirmed after their `paused` record, where its reply begins. */
  const confirmations: UiChunk[] = [];
  let hasStarted = response.isTurn;
  let isPausing = false;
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

  // A page runs any call without `providerExecuted`, and posts its output again and again.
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
    file: (file) => sendInStep(toFile(file)),
    agent: (name) => response.send({ type: "data-agent", data: { name } }),
    callStart: (call) => sendInStep({ type: "tool-input-start", ...named(call) }),
    callDelta: ({ id }, inputTextDelta) =>
      response.send({ type: "tool-input-delta", toolCallId: id, inputTextDelta }),
    callInput: (call, input, isAwaited) =>
      sendValue({ type: "tool-input-available", ...named(call), input, providerExecuted: !isAwaited }),
    report: progress.report,
    subAgentStart: progress.subAgentStart,
    callEnd({ id: toolCallId, approved, inPage }, status, output = null) {
      if (approved === false) return response.send({ type: "tool-output-denied", toolCallId });
      const chunk: UiChunk =
        status === "ok"
          ? { type: "tool-output-available", toolCallId, output: inPage ? toPageOutput(output) : output }
          : { type: "tool-output-error", toolCallId, errorText: errorTextOf(status, output) };
      if (inPage) chunk.providerExecuted = true;
      if (inPage && isPausing) confirmations.push(chunk);
      else sendValue(chunk);
    },
    callResumed(call, input) {
      // A replay of this run alone begins with an empty message, and an output without its call would break it.
      if (!response.isTurn && messageId === undefined) listener.callInput(call, input);
    },
  };
  const parts = followParts(listener, uniqueIds(), response);

  function end(record: Ending): void {
    // The client sends decisions by itself only if every call of the last step is settled, and a sub-agent's is not.
    for (const { call, approvalId } of parts.end(record, endStep)) {
      // Asking the same again would undo a decision that the user has made meanwhile.
      if (!call.approved && call.approvalId !== approvalId)
        response.send({ type: "tool-approval-request", toolCallId: call.id, approvalId });
      call.approvalId = approvalId;
    }
    if (record.type === "paused") return;
    endStep();
    for (const chunk of toEnding(record)) sendValue(chunk);
    response.send("[DONE]");
  }

  if (hasStarted) response.send(startOfTurn(response.id, messageId, isRetry));
  return (record) => {
    if (!hasStarted) {
      hasStarted = true;
      // After an approval, a new id would duplicate the message, and none continues it.
      response.send({
        type: "start",
        messageId: messageId ?? (record.type === "resumed" ? undefined : response.id),
      });
    }
    if (isPausing) confirmations.splice(0).forEach(sendValue);
    isPausing = record.type === "paused";
    if (isEnding(record)) end(record);
    else parts.add(record);
    if (response.position === response.after && (isPausing || isRetry)) response.discard();
  };
}

function startOfTurn(turnId: string, messageId = turnId, isRetry: boolean): UiChunk {
  if (messageId === turnId && !isRetry) return { type: "start", messageId };
  // The client merges metadata, and only `null` takes a field away.
  const messageMetadata = { turnId, ...(isRetry && ({ status: "running", error: null } as const)) };
  return { type: "start", messageId, messageMetadata };
}

function toEnding(record: CompletedRecord | ErrorRecord): UiChunk[] {
  if (record.type === "completed") {
    const { finishReason, structuredOutput, usage } = record;
    const status = finishReason === "approval_required" ? finishReason : "completed";
    return [
      {
        type: "finish",
        finishReason: FINISH_REASONS[finishReason] ?? "other",
        messageMetadata: { status, finishReason, structuredOutput, usage },
      },
    ];
  }
  const { code, message, reason } = readErrorRecord(record);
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
