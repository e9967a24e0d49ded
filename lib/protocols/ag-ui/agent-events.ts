import { qualifiedName, type ToolStatus } from "../../wire/tool-calls.js";
import { deltaJson } from "../delta-json.js";
import type { Call, PartListener, SubAgentListener, TextKind } from "../part-listener.js";
import type { ProtocolResponse } from "../protocol.js";
import type { AgentEvent, AgUiEvent } from "./events.js";
import type { MessageIds } from "./message-ids.js";
import { toFileContent, toResult } from "./messages.js";
import { capped, inPieces } from "./sizes.js";

/** The agent whose events are sent. */
export interface Sender {
  response: ProtocolResponse<AgUiEvent>;
  ids: MessageIds;
  /** Gets the id of each call that is left for the page to run. */
  pendingCallIds: string[];
  /** Unset for the run's own agent. */
  subagentRunId?: string;
}

type TextListener = Pick<PartListener, "step" | "textStart" | "textDelta" | "textEnd" | "citation">;
type CallListener = Pick<PartListener, "callStart" | "callDelta" | "callInput" | "report" | "callEnd">;

/** Returns the listener that sends one agent's parts as events. */
export function agentEvents(sender: Sender): SubAgentListener {
  const { response, ids, subagentRunId } = sender;
  /** The agent that has taken over in a handoff. AG-UI has its time as a step. */
  let stepName: string | undefined;

  function finishStep(): void {
    if (stepName !== undefined) send(sender, { type: "STEP_FINISHED", stepName });
    stepName = undefined;
  }

  return {
    ...textEvents(sender),
    ...callEvents(sender),
    file(file) {
      const content = toFileContent(file);
      send(sender, { type: "ACTIVITY_SNAPSHOT", messageId: ids.nextFile(), activityType: "file", content });
    },
    handoff(agentName) {
      finishStep();
      stepName = agentName;
      send(sender, { type: "STEP_STARTED", stepName });
    },
    modelRequest: ({ type: name, ...value }) => send(sender, { type: "CUSTOM", name, value }),
    subAgentStart(call) {
      const inner = ids.enter(call.id);
      response.send({
        type: "SUBAGENT_STARTED",
        subagentRunId: inner.subagentRunId,
        name: qualifiedName(call.name),
        parentToolCallId: call.id,
        parentSubagentRunId: subagentRunId,
      });
      return agentEvents({ ...sender, ...inner });
    },
    end(status) {
      finishStep();
      if (subagentRunId) response.send(toSubAgentEnd(subagentRunId, status));
    },
  };
}

function textEvents(sender: Sender): TextListener {
  const { response, ids, subagentRunId } = sender;
  let messageId = "";
  let openKind: TextKind;
  let jsonOfDelta: (delta: string) => string;
  /** The assistant's latest message in this step, to which a citation belongs. */
  let citingId: string | undefined;

  return {
    step() {
      citingId = undefined;
    },
    textStart(kind, phase) {
      messageId = ids.ofText(kind);
      openKind = kind;
      const type = kind === "text" ? "TEXT_MESSAGE_CONTENT" : "REASONING_MESSAGE_CONTENT";
      jsonOfDelta = deltaJson<Extract<AgentEvent, { delta: string }>>({ type, messageId, subagentRunId });
      const metadata = phase ? { ...turnOf(response), phase } : turnOf(response);
      if (kind === "text") {
        citingId = messageId;
        send(sender, { type: "TEXT_MESSAGE_START", messageId, role: "assistant", metadata });
      } else {
        send(sender, { type: "REASONING_START", messageId });
        send(sender, { type: "REASONING_MESSAGE_START", messageId, role: "reasoning", metadata });
      }
    },
    textDelta(text) {
      ids.countText(openKind, text);
      for (const delta of inPieces(text)) response.send(jsonOfDelta(delta));
    },
    textEnd(kind) {
      if (kind === "text") {
        send(sender, { type: "TEXT_MESSAGE_END", messageId });
      } else {
        send(sender, { type: "REASONING_MESSAGE_END", messageId });
        send(sender, { type: "REASONING_END", messageId });
      }
    },
    citation(citation) {
      send(sender, { type: "CUSTOM", name: "citation", value: capped({ ...citation, messageId: citingId }) });
    },
  };
}

/** A call of the page's starts only with its input. CopilotKit runs any that it has, even when its connection breaks. */
function callEvents(sender: Sender): CallListener {
  const hasArguments = new WeakSet<Call>();

  function sendStart({ id, name, inPage }: Call): void {
    const metadata = { inBrowser: inPage, ...turnOf(sender.response) };
    send(sender, { type: "TOOL_CALL_START", toolCallId: id, toolCallName: qualifiedName(name), metadata });
  }

  function sendArguments(call: Call, json: string): void {
    hasArguments.add(call);
    for (const delta of inPieces(json)) send(sender, { type: "TOOL_CALL_ARGS", toolCallId: call.id, delta });
  }

  return {
    callStart(call) {
      if (!call.inPage) sendStart(call);
    },
    callDelta(call, delta) {
      if (!call.inPage) sendArguments(call, delta);
    },
    callInput(call, input, isAwaited) {
      if (call.inPage) sendStart(call);
      if (isAwaited) sender.pendingCallIds.push(call.id);
      if (!hasArguments.has(call)) sendArguments(call, JSON.stringify(input));
      send(sender, { type: "TOOL_CALL_END", toolCallId: call.id });
    },
    report({ id }, data) {
      send(sender, { type: "CUSTOM", name: "tool_progress", value: { toolCallId: id, data: capped(data) } });
    },
    callEnd({ id }, status, output) {
      const messageId = sender.ids.ofResult(id);
      send(sender, { type: "TOOL_CALL_RESULT", messageId, toolCallId: id, ...toResult(status, output) });
    },
  };
}

function send({ response, subagentRunId }: Sender, event: AgentEvent): void {
  response.send(subagentRunId ? { ...event, subagentRunId } : event);
}

function turnOf({ isTurn, id }: Sender["response"]): { turnId: string } | undefined {
  return isTurn ? { turnId: id } : undefined;
}

function toSubAgentEnd(subagentRunId: string, status: ToolStatus | undefined): AgUiEvent {
  if (status === undefined)
    return { type: "SUBAGENT_FINISHED", subagentRunId, outcome: { type: "suspended" } };
  if (status === "ok") return { type: "SUBAGENT_FINISHED", subagentRunId, outcome: { type: "success" } };
  return { type: "SUBAGENT_ERROR", subagentRunId, message: "The sub-agent did not finish.", code: status };
}
