import { isLastRecord, type LastRecord } from "../../client/end-run.js";
import type { RunView } from "../../wire/view.js";
import { uniqueIds } from "../calls.js";
import { type Approval, followParts } from "../follow-parts.js";
import type { Call } from "../part-listener.js";
import type { Protocol, ProtocolRecord, ProtocolResponse } from "../protocol.js";
import { metadataOf, type UiChunk } from "./chunks.js";
import { partChunks } from "./part-chunks.js";
import { safeJson } from "./safe-json.js";

/** Options of {@link uiMessages}. What `readUiMessageRequest` returns fits. */
export interface UiMessagesOptions {
  /** The id of the assistant's message. By default a chat's turn names it, or else the run. */
  messageId?: string | undefined;
  /** That message has failed, and the page is trying again in it. It still shows the calls that the retry keeps. */
  isRetry?: boolean | undefined;
  /**
   * Gives a `file` chunk its `filename`, which `ai` reads from 7.1.16 on. The first releases of `ai` 6 and 7 refuse a
   * chunk with that field. @defaultValue false
   */
  sendFilenames?: boolean | undefined;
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
export function uiMessages({ messageId, isRetry, sendFilenames }: UiMessagesOptions = {}): Protocol<UiChunk> {
  if (messageId !== undefined && typeof messageId !== "string")
    throw new TypeError("messageId must be a string.");
  return {
    headers: { "x-vercel-ai-ui-message-stream": "v1" },
    readsWholeTurn: true,
    start: (response) => startMessage(response, { messageId, isRetry, sendFilenames }),
  };
}

function startMessage(
  response: ProtocolResponse<UiChunk>,
  { messageId, isRetry = false, sendFilenames = false }: UiMessagesOptions,
): (record: ProtocolRecord) => void {
  const { send, isTurn } = response;
  let hasStarted = isTurn;
  /** The latest record is a `paused`. */
  let isAtPause = false;
  /** The page's results in that record. They wait for the next one, since the reply to the page begins there. */
  const confirmations: string[] = [];
  const askedIds = new WeakMap<Call, string>();

  const listener = partChunks(response, {
    startsEmpty: !isTurn && messageId === undefined,
    sendFilenames,
    sendPageResult: (json) => (isAtPause ? confirmations.push(json) : send(json)),
  });
  const parts = followParts(listener, uniqueIds(), response);

  function askFor({ call, approvalId }: Approval): void {
    // Asking the same again would undo a decision that the user has made meanwhile.
    const isNew = askedIds.get(call) !== approvalId;
    askedIds.set(call, approvalId);
    if (isNew && !call.approved) send({ type: "tool-approval-request", toolCallId: call.id, approvalId });
  }

  function end(record: LastRecord): void {
    const { view, approvals } = parts.end(record);
    for (const approval of approvals) askFor(approval);
    if (record.type === "paused") return;
    listener.step();
    for (const chunk of toLastChunks(view)) send(safeJson(chunk));
    send("[DONE]");
  }

  if (isTurn) send(startOfTurn(response.id, messageId ?? response.id, isRetry));
  return (record) => {
    if (!hasStarted) send(startOfRun(response.id, messageId, record));
    hasStarted = true;
    if (isAtPause) for (const json of confirmations.splice(0)) send(json);
    isAtPause = record.type === "paused";

    if (isLastRecord(record)) end(record);
    else parts.add(record);
    // The page's message has all that came before a pause, and the calls that a retry keeps.
    if (response.position === response.after && (isAtPause || isRetry)) response.discard();
  };
}

function startOfRun(runId: string, messageId: string | undefined, first: ProtocolRecord): UiChunk {
  // After an approval, a new id would duplicate the message, and none continues it.
  const ownId = first.type === "resumed" ? undefined : runId;
  return { type: "start", messageId: messageId ?? ownId };
}

function startOfTurn(turnId: string, messageId: string, isRetry: boolean): UiChunk {
  // The client merges metadata, and only `null` takes a field away.
  if (isRetry)
    return { type: "start", messageId, messageMetadata: { turnId, status: "running", error: null } };
  if (messageId !== turnId) return { type: "start", messageId, messageMetadata: { turnId } };
  return { type: "start", messageId };
}

function toLastChunks(view: RunView): UiChunk[] {
  const { error, finishReason = "unknown" } = view;
  const messageMetadata = metadataOf(view);
  if (!error)
    return [{ type: "finish", finishReason: FINISH_REASONS[finishReason] ?? "other", messageMetadata }];
  // The client discards whatever follows an error.
  return [
    { type: "message-metadata", messageMetadata },
    error.reason === "cancel" ? { type: "abort" } : { type: "error", errorText: error.message },
  ];
}
