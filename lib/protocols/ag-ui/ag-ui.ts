import { readErrorRecord } from "../../client/run-output-error.js";
import type { RunUsage } from "../../wire/answer.js";
import type { ErrorRecord } from "../../wire/records.js";
import { qualifiedName } from "../../wire/tool-calls.js";
import { uniqueIds } from "../calls.js";
import { checkTurns } from "../page-messages.js";
import { type Approval, followParts, isEnding } from "../parts.js";
import type { Protocol } from "../protocol.js";
import { type ChatTurn, LIMITS } from "../requests.js";
import { agentEvents } from "./agent-events.js";
import type { AgUiEvent, Outcome, TokenUsage } from "./events.js";
import { capped, fitSnapshot, MAX_PIECE_LENGTH } from "./sizes.js";
import { messageIds, toAgUiMessages } from "./to-ag-ui-messages.js";

/** Options of {@link agUi}. What `readAgUiRequest` returns fits. */
export interface AgUiOptions {
  /** From the client's request. @defaultValue the answer's id */
  threadId?: string;
  /** From the client's request, and so never a store's id. @defaultValue the answer's id */
  runId?: string;
  /** The ids of the calls in the client's earlier turns. It would merge a new call into one with the same id. */
  takenCallIds?: string[];
  /** For a page that opens a stored chat: its turns. Those before the followed one go out first, as a snapshot. */
  turns?: ChatTurn[];
}

/** It does not offer `editedArgs`: a call runs with the arguments that the model gave it, or not at all. */
const DECISION_SCHEMA = {
  type: "object",
  properties: { approved: { type: "boolean" }, reason: { type: "string", maxLength: LIMITS.reasonLength } },
  required: ["approved"],
  additionalProperties: false,
};

/** Returns the protocol AG-UI 1.0, which CopilotKit reads. */
export function agUi({ threadId, runId, takenCallIds = [], turns }: AgUiOptions = {}): Protocol<AgUiEvent> {
  for (const [name, id] of Object.entries({ threadId, runId })) {
    if (id !== undefined && typeof id !== "string") throw new TypeError(`${name} must be a string.`);
  }
  if (turns !== undefined) checkTurns(turns, "The option turns");
  return {
    readsWholeTurn: true,
    start(response) {
      const run = { threadId: threadId ?? response.id, runId: runId ?? response.id };
      const history = turns ? toAgUiMessages(upToQuestion(turns, response.id)) : [];
      const shown = history.flatMap(
        (message) => ("toolCalls" in message && message.toolCalls?.[0]?.id) || [],
      );
      /** The calls that this response has left for the page to run. */
      const pending: string[] = [];
      const listener = agentEvents(response, messageIds(response.id), pending);
      const parts = followParts(listener, uniqueIds([...takenCallIds, ...shown]), response);
      /** What the turn had used at the pause that this response answers. */
      let reported: RunUsage | undefined;
      response.send({ type: "RUN_STARTED", ...run, protocolVersion: "1.0" });
      if (turns) response.send({ type: "MESSAGES_SNAPSHOT", messages: fitSnapshot(history) });

      return (record) => {
        if (!isEnding(record)) return parts.add(record);
        const approvals = parts.end(record);
        listener.end("ok");
        if (record.type === "error") response.send(toFailure(record, run));
        else if (record.type === "completed") {
          response.send({
            type: "RUN_FINISHED",
            ...run,
            outcome: toOutcome(approvals, pending),
            result: { finishReason: record.finishReason, structuredOutput: capped(record.structuredOutput) },
            usage: record.usage && [toTokenUsage(record.usage, reported)],
          });
        } else if (response.position === response.after) {
          response.discard();
          pending.length = 0;
          reported = record.usage;
        }
      };
    },
  };
}

/** Returns the turns up to the one with this id, which has only its user's message. */
function upToQuestion(turns: ChatTurn[], id: string): ChatTurn[] {
  const index = turns.findIndex((turn) => turn.id === id);
  if (index < 0) return turns;
  return [
    ...turns.slice(0, index),
    { ...(turns[index] as ChatTurn), view: { status: "running", parts: [] } },
  ];
}

function toOutcome(approvals: Approval[], pending: string[]): Outcome {
  if (approvals.length === 0)
    return { type: "success", ...(pending.length > 0 && { pendingToolCallIds: pending }) };
  const interrupts = approvals.map(({ call, approvalId }) => ({
    id: approvalId,
    // For the reason "tool_call", CopilotKit shows the user's decision in place of the tool's result.
    reason: "tool_approval" as const,
    message: `Allow ${qualifiedName(call.item)}?`,
    toolCallId: call.id,
    responseSchema: DECISION_SCHEMA,
  }));
  return { type: "interrupt", interrupts };
}

function toFailure(record: ErrorRecord, run: { threadId: string; runId: string }): AgUiEvent {
  const { code, message, reason } = readErrorRecord(record);
  return reason === "cancel"
    ? { type: "RUN_FINISHED", ...run, outcome: { type: "cancelled" }, metadata: { code, reason } }
    : {
        type: "RUN_ERROR",
        message: message.slice(0, MAX_PIECE_LENGTH),
        code,
        metadata: reason && { reason },
      };
}

/** AG-UI counts each run by itself, and forbids a zero that may only mean "not reported". */
function toTokenUsage(usage: RunUsage, before: RunUsage | undefined): TokenUsage {
  const count = (...names: (keyof RunUsage)[]) =>
    names.reduce((sum, name) => sum + usage[name] - (before?.[name] ?? 0), 0) || undefined;
  return {
    inputTokens: count("inputTokens"),
    outputTokens: count("outputTokens"),
    totalTokens: count("inputTokens", "outputTokens"),
    cachedInputTokens: count("cachedTokens"),
    reasoningTokens: count("reasoningTokens"),
  };
}
