import { type Call, qualifiedName, uniqueIds } from "../protocol/calls.js";
import { followParts, type SubAgentListener, withDelta } from "../protocol/parts.js";
import type { Protocol, ProtocolResponse } from "../protocol/protocol.js";
import type { AgentEvent, AgUiEvent } from "./events.js";

/** Options of {@link agUi}. What `readAgUiRequest` returns fits. */
export interface AgUiOptions {
  /** From the client's request. @defaultValue the answer's id */
  threadId?: string;
  /** From the client's request, and so never a store's id. @defaultValue the answer's id */
  runId?: string;
  /** The ids of the calls in the client's earlier turns. It would merge a new call into one with the same id. */
  takenCallIds?: string[];
}

/** The client refuses an event of more than 10 MiB. A character takes up to six bytes as JSON. */
const [MAX_VALUE_BYTES, MAX_PIECE_LENGTH] = [10 * 2 ** 20 - 2 ** 16, 2 ** 20];
const TOO_LARGE = "[Too large]";

/** Returns the protocol AG-UI, which CopilotKit and TanStack AI read. */
export function agUi({ threadId, runId, takenCallIds }: AgUiOptions = {}): Protocol<AgUiEvent> {
  for (const [name, id] of Object.entries({ threadId, runId })) {
    if (id !== undefined && typeof id !== "string") throw new TypeError(`${name} must be a string.`);
  }
  return {
    start(response) {
      const run = { threadId: threadId ?? response.id, runId: runId ?? response.id };
      const listener = listen(response);
      const parts = followParts(listener, uniqueIds(takenCallIds), true);
      response.send({ type: "RUN_STARTED", ...run });

      return (record) => {
        if (record.type !== "paused" && record.type !== "completed" && record.type !== "error")
          return parts.add(record);
        const interrupts = parts.end(record).map(({ call, approvalId }) => ({
          id: approvalId,
          reason: "tool_call" as const,
          toolCallId: call.id,
        }));
        listener.end("ok");
        if (record.type === "completed") {
          const result = {
            finishReason: record.finishReason,
            structuredOutput: capped(record.structuredOutput),
          };
          response.send({
            type: "RUN_FINISHED",
            ...run,
            outcome: interrupts.length > 0 ? { type: "interrupt", interrupts } : { type: "success" },
            result,
          });
        } else if (record.type === "error") {
          const { code = "run_failed", message = "The run failed.", reason } = record.error ?? {};
          if (reason === "cancel")
            response.send({
              type: "RUN_FINISHED",
              ...run,
              outcome: { type: "cancelled" },
              metadata: { code, reason },
            });
          else
            response.send({
              type: "RUN_ERROR",
              message: message.slice(0, MAX_PIECE_LENGTH),
              code,
              metadata: reason && { reason },
            });
        }
      };
    },
  };
}

/** Sends the parts of the run's own agent, or with `subagentRunId` those of a sub-agent. */
function listen(response: ProtocolResponse<AgUiEvent>, subagentRunId?: string): SubAgentListener {
  const send = (event: AgentEvent) => response.send(subagentRunId ? { ...event, subagentRunId } : event);
  const newId = (kind: string) => `${response.id}-${kind}${response.position}`;
  const withArguments = new WeakSet<Call>();
  let messageId = "";
  let deltaOf: (delta: string) => string;
  /** The assistant's latest message in this step, to which its calls belong. */
  let parentMessageId: string | undefined;
  let stepName: string | undefined;

  function sendArguments(call: Call, json: string): void {
    withArguments.add(call);
    for (const delta of inPieces(json)) send({ type: "TOOL_CALL_ARGS", toolCallId: call.id, delta });
  }

  function endStep(): void {
    if (stepName !== undefined) send({ type: "STEP_FINISHED", stepName });
    stepName = undefined;
  }

  return {
    step() {
      parentMessageId = undefined;
    },
    textStart(kind) {
      messageId = newId(kind);
      const type = kind === "text" ? "TEXT_MESSAGE_CONTENT" : "REASONING_MESSAGE_CONTENT";
      deltaOf = withDelta<Extract<AgentEvent, { delta: string }>>({ type, messageId, subagentRunId });
      if (kind === "text") {
        parentMessageId = messageId;
        return send({ type: "TEXT_MESSAGE_START", messageId, role: "assistant" });
      }
      send({ type: "REASONING_START", messageId });
      send({ type: "REASONING_MESSAGE_START", messageId, role: "reasoning" });
    },
    textDelta(text) {
      for (const delta of inPieces(text)) response.send(deltaOf(delta));
    },
    textEnd(kind) {
      if (kind === "text") return send({ type: "TEXT_MESSAGE_END", messageId });
      send({ type: "REASONING_MESSAGE_END", messageId });
      send({ type: "REASONING_END", messageId });
    },
    citation: (citation) =>
      send({ type: "CUSTOM", name: "citation", value: capped({ ...citation, messageId: parentMessageId }) }),
    agent(name) {
      endStep();
      stepName = name;
      send({ type: "STEP_STARTED", stepName });
    },
    callStart: ({ id, item }) =>
      send({ type: "TOOL_CALL_START", toolCallId: id, toolCallName: qualifiedName(item), parentMessageId }),
    callDelta: sendArguments,
    callInput(call, input) {
      if (!withArguments.has(call)) sendArguments(call, JSON.stringify(input));
      send({ type: "TOOL_CALL_END", toolCallId: call.id });
    },
    report: ({ id }, data) =>
      send({ type: "CUSTOM", name: "tool_progress", value: { toolCallId: id, data: capped(data) } }),
    callEnd({ id }, status, output = "") {
      const content = capped(typeof output === "string" ? output : JSON.stringify(output));
      send({
        type: "TOOL_CALL_RESULT",
        messageId: `${newId("result")}-${id}`,
        toolCallId: id,
        content,
        role: "tool",
        metadata: { status },
      });
    },
    subAgentStart({ id, item }) {
      const innerId = `${newId("agent")}-${id}`;
      response.send({
        type: "SUBAGENT_STARTED",
        subagentRunId: innerId,
        name: qualifiedName(item),
        parentToolCallId: id,
        parentSubagentRunId: subagentRunId,
      });
      return listen(response, innerId);
    },
    end(status) {
      endStep();
      if (!subagentRunId) return;
      if (status && status !== "ok")
        response.send({
          type: "SUBAGENT_ERROR",
          subagentRunId,
          message: "The sub-agent did not finish.",
          code: status,
        });
      else
        response.send({
          type: "SUBAGENT_FINISHED",
          subagentRunId,
          outcome: { type: status ? "success" : "suspended" },
        });
    },
  };
}

function capped<T>(value: T): T | typeof TOO_LARGE {
  return value !== undefined && Buffer.byteLength(JSON.stringify(value)) > MAX_VALUE_BYTES
    ? TOO_LARGE
    : value;
}

function inPieces(text: string): string[] {
  if (text.length <= MAX_PIECE_LENGTH) return [text];
  return Array.from({ length: Math.ceil(text.length / MAX_PIECE_LENGTH) }, (_, n) =>
    text.slice(n * MAX_PIECE_LENGTH, (n + 1) * MAX_PIECE_LENGTH),
  );
}
