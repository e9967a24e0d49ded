import { qualifiedName } from "../../wire/tool-calls.js";
import type { Call } from "../calls.js";
import { type SubAgentListener, type TextKind, withDelta } from "../parts.js";
import type { ProtocolResponse } from "../protocol.js";
import type { AgentEvent, AgUiEvent } from "./events.js";
import { capped, inPieces } from "./sizes.js";
import { type MessageIds, toFileContent, toResult } from "./to-ag-ui-messages.js";

/**
 * Sends the parts of the run's own agent, or with `subagentRunId` those of a sub-agent.
 * @param pending gets the id of each call that is left for the page to run.
 */
export function agentEvents(
  response: ProtocolResponse<AgUiEvent>,
  ids: MessageIds,
  pending: string[],
  subagentRunId?: string,
): SubAgentListener {
  const send = (event: AgentEvent) => response.send(subagentRunId ? { ...event, subagentRunId } : event);
  /** The client posts it back, and so names its branch of the chat. */
  const turn = response.isTurn ? { turnId: response.id } : undefined;
  const withArguments = new WeakSet<Call>();
  let messageId = "";
  let deltaOf: (delta: string) => string;
  let openKind: TextKind;
  /** The assistant's latest message, to which a citation belongs. */
  let textId: string | undefined;
  let stepName: string | undefined;

  function startCall({ id, item, inPage }: Call): void {
    const metadata = { inBrowser: Boolean(inPage), ...turn };
    send({ type: "TOOL_CALL_START", toolCallId: id, toolCallName: qualifiedName(item), metadata });
  }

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
      textId = undefined;
    },
    textStart(kind) {
      [messageId, openKind] = [ids.next(kind), kind];
      const type = kind === "text" ? "TEXT_MESSAGE_CONTENT" : "REASONING_MESSAGE_CONTENT";
      deltaOf = withDelta<Extract<AgentEvent, { delta: string }>>({ type, messageId, subagentRunId });
      if (kind === "text") {
        textId = messageId;
        return send({ type: "TEXT_MESSAGE_START", messageId, role: "assistant", metadata: turn });
      }
      send({ type: "REASONING_START", messageId });
      send({ type: "REASONING_MESSAGE_START", messageId, role: "reasoning", metadata: turn });
    },
    textDelta(text) {
      ids.counts[openKind] += text.length;
      for (const delta of inPieces(text)) response.send(deltaOf(delta));
    },
    textEnd(kind) {
      if (kind === "text") return send({ type: "TEXT_MESSAGE_END", messageId });
      send({ type: "REASONING_MESSAGE_END", messageId });
      send({ type: "REASONING_END", messageId });
    },
    citation: (citation) =>
      send({ type: "CUSTOM", name: "citation", value: capped({ ...citation, messageId: textId }) }),
    file: (file) =>
      send({
        type: "ACTIVITY_SNAPSHOT",
        messageId: ids.nextFile(),
        activityType: "file",
        content: toFileContent(file),
      }),
    agent(name) {
      endStep();
      stepName = name;
      send({ type: "STEP_STARTED", stepName });
    },
    // CopilotKit runs any call of the page's that it has without a result, even when its connection breaks.
    callStart: (call) => call.inPage || startCall(call),
    callDelta: (call, delta) => call.inPage || sendArguments(call, delta),
    callInput(call, input, isAwaited) {
      if (call.inPage) startCall(call);
      if (isAwaited) pending.push(call.id);
      if (!withArguments.has(call)) sendArguments(call, JSON.stringify(input));
      send({ type: "TOOL_CALL_END", toolCallId: call.id });
    },
    report: ({ id }, data) =>
      send({ type: "CUSTOM", name: "tool_progress", value: { toolCallId: id, data: capped(data) } }),
    callEnd: ({ id }, status, output) =>
      send({
        type: "TOOL_CALL_RESULT",
        messageId: ids.ofResult(id),
        toolCallId: id,
        ...toResult(status, output),
      }),
    subAgentStart({ id, item }) {
      const [innerIds, innerId] = ids.enter(id);
      response.send({
        type: "SUBAGENT_STARTED",
        subagentRunId: innerId,
        name: qualifiedName(item),
        parentToolCallId: id,
        parentSubagentRunId: subagentRunId,
      });
      return agentEvents(response, innerIds, pending, innerId);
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
