import { isLastRecord } from "../../client/end-run.js";
import type { RunUsage } from "../../wire/answer.js";
import { qualifiedName } from "../../wire/tool-calls.js";
import type { RunView } from "../../wire/view.js";
import { uniqueIds } from "../calls.js";
import { LIMITS } from "../fields.js";
import { type Approval, followParts } from "../follow-parts.js";
import type { Protocol, ProtocolRecord, ProtocolResponse } from "../protocol.js";
import { type ChatTurn, checkTurns } from "../requests.js";
import { agentEvents } from "./agent-events.js";
import type { AgUiEvent, Outcome, TokenUsage } from "./events.js";
import { messageIds } from "./message-ids.js";
import { capped, inPieces } from "./sizes.js";
import { callIdsIn, fitSnapshot, messagesBefore } from "./snapshot.js";

/** Options of {@link agUi}. What `readAgUiRequest` returns fits. */
export interface AgUiOptions {
  /** From the client's request. @defaultValue the answer's id */
  threadId?: string | undefined;
  /** From the client's request, and so never a store's id. @defaultValue the answer's id */
  runId?: string | undefined;
  /** The ids of the calls in the client's earlier turns. It would merge a new call into one with the same id. */
  takenCallIds?: string[] | undefined;
  /** For a page that opens a stored chat: its turns. Those before the followed one go out first, as a snapshot. */
  turns?: ChatTurn[] | undefined;
}

type RunIds = { threadId: string; runId: string };

/** It does not offer `editedArgs`: a call runs with the arguments that the model gave it, or not at all. */
const DECISION_SCHEMA = {
  type: "object",
  properties: { approved: { type: "boolean" }, reason: { type: "string", maxLength: LIMITS.reasonLength } },
  required: ["approved"],
  additionalProperties: false,
};

/** Returns the protocol AG-UI 1.0, which CopilotKit reads. */
export function agUi({ threadId, runId, takenCallIds, turns }: AgUiOptions = {}): Protocol<AgUiEvent> {
  for (const [name, id] of Object.entries({ threadId, runId })) {
    if (id !== undefined && typeof id !== "string") throw new TypeError(`${name} must be a string.`);
  }
  if (turns !== undefined) checkTurns(turns, "The option turns");
  return {
    readsWholeTurn: true,
    start: (response) => startRun(response, { threadId, runId, takenCallIds, turns }),
  };
}

function startRun(
  response: ProtocolResponse<AgUiEvent>,
  { threadId = response.id, runId = response.id, takenCallIds = [], turns }: AgUiOptions,
): (record: ProtocolRecord) => void {
  const run = { threadId, runId };
  const history = turns ? messagesBefore(turns, response.id) : [];
  const pendingCallIds: string[] = [];
  const listener = agentEvents({ response, ids: messageIds(response.id), pendingCallIds });
  const parts = followParts(listener, uniqueIds([...takenCallIds, ...callIdsIn(history)]), response);
  /** What the turn had used at the pause that this response answers. */
  let usageBefore: RunUsage | undefined;

  response.send({ type: "RUN_STARTED", ...run, protocolVersion: "1.0" });
  if (turns) response.send({ type: "MESSAGES_SNAPSHOT", messages: fitSnapshot(history) });

  return (record) => {
    if (!isLastRecord(record)) {
      parts.add(record);
      return;
    }
    const { view, approvals } = parts.end(record);
    listener.end("ok");
    if (record.type !== "paused") {
      const usage = view.usage && [toTokenUsage(view.usage, usageBefore)];
      response.send(toLastEvent(run, view, toOutcome(approvals, pendingCallIds), usage));
    } else if (response.position === response.after) {
      // The client has all of this from the response that ended on the pause.
      response.discard();
      pendingCallIds.length = 0;
      usageBefore = record.usage;
    }
  };
}

function toLastEvent(
  run: RunIds,
  view: RunView,
  outcome: Outcome,
  usage: TokenUsage[] | undefined,
): AgUiEvent {
  if (!view.error) {
    const result = {
      finishReason: view.finishReason ?? "unknown",
      structuredOutput: capped(view.structuredOutput),
    };
    return { type: "RUN_FINISHED", ...run, outcome, result, usage };
  }
  const { code, message, reason, retryable } = view.error;
  if (reason === "cancel")
    return {
      type: "RUN_FINISHED",
      ...run,
      outcome: { type: "cancelled" },
      metadata: { code, reason },
      usage,
    };
  const metadata = reason || retryable ? { reason, retryable } : undefined;
  return { type: "RUN_ERROR", message: inPieces(message)[0], code, metadata, usage };
}

function toOutcome(approvals: Approval[], pendingCallIds: string[]): Outcome {
  if (approvals.length === 0)
    return { type: "success", ...(pendingCallIds.length > 0 && { pendingToolCallIds: pendingCallIds }) };
  const interrupts = approvals.map(({ call, approvalId }) => ({
    id: approvalId,
    // For the reason "tool_call", CopilotKit shows the user's decision in place of the tool's result.
    reason: "tool_approval" as const,
    message: `Allow ${qualifiedName(call.name)}?`,
    toolCallId: call.id,
    responseSchema: DECISION_SCHEMA,
  }));
  return { type: "interrupt", interrupts };
}

/** AG-UI counts each run by itself, and forbids a zero that may only mean "not reported". */
function toTokenUsage(usage: RunUsage, before: RunUsage | undefined): TokenUsage {
  const spent = (name: keyof RunUsage) => usage[name] - (before?.[name] ?? 0);
  const reported = (count: number) => (count > 0 ? count : undefined);
  return {
    inputTokens: reported(spent("inputTokens")),
    outputTokens: reported(spent("outputTokens")),
    totalTokens: reported(spent("inputTokens") + spent("outputTokens")),
    cachedInputTokens: reported(spent("cachedTokens")),
    reasoningTokens: reported(spent("reasoningTokens")),
  };
}
