import { qualifiedName, type ToolStatus } from "../../wire/tool-calls.js";
import { errorTextOf } from "../calls.js";
import { deltaJson } from "../delta-json.js";
import type { Call, PartListener } from "../part-listener.js";
import type { ProtocolResponse } from "../protocol.js";
import { phaseMetadata, toFile, toPageOutput, toSource, type UiChunk } from "./chunks.js";
import { safeJson } from "./safe-json.js";
import { toolProgress } from "./tool-progress.js";

/** What {@link partChunks} needs to know of its message. */
export interface MessageSetup {
  /** The client's message has none of the calls before a pause, as when only the run after it is replayed. */
  startsEmpty: boolean;
  sendFilenames: boolean;
  /** Takes the chunk that ends a call of the page's. */
  sendPageResult(json: string): void;
}

/** Returns the listener that sends a run's parts as the chunks of one message. */
export function partChunks(response: ProtocolResponse<UiChunk>, setup: MessageSetup): PartListener {
  const { send } = response;
  let isInStep = false;
  let textId = "";
  let jsonOfDelta: (delta: string) => string;

  function sendInStep(chunk: UiChunk): void {
    if (!isInStep) send({ type: "start-step" });
    isInStep = true;
    send(chunk);
  }

  function sendInput(call: Call, input: unknown, isAwaited: boolean): void {
    // A page runs any call without `providerExecuted`, and posts its output again and again.
    send(safeJson({ type: "tool-input-available", ...named(call), input, providerExecuted: !isAwaited }));
  }

  return {
    ...toolProgress((data) => send(safeJson({ type: "data-tool-progress", id: data.toolCallId, data }))),
    step() {
      if (isInStep) send({ type: "finish-step" });
      isInStep = false;
    },
    textStart(kind, phase) {
      textId = `${response.position}`;
      jsonOfDelta = deltaJson<Extract<UiChunk, { delta: string }>>({ type: `${kind}-delta`, id: textId });
      sendInStep({ type: `${kind}-start`, id: textId, ...phaseMetadata(phase) });
    },
    textDelta: (delta) => send(jsonOfDelta(delta)),
    textEnd: (kind) => send({ type: `${kind}-end`, id: textId }),
    citation: (citation) => sendInStep(toSource(citation, `${response.position}`)),
    file: (file) => sendInStep(toFile(file, setup.sendFilenames)),
    handoff: (name) => send({ type: "data-agent", data: { name } }),
    modelRequest: ({ type: _, ...data }) => send({ type: "data-model-request", data, transient: true }),
    callStart: (call) => sendInStep({ type: "tool-input-start", ...named(call), providerExecuted: true }),
    callDelta: (call, delta) =>
      send({ type: "tool-input-delta", toolCallId: call.id, inputTextDelta: delta }),
    callInput: sendInput,
    callEnd(call, status, output) {
      const json = safeJson(toOutput(call, status, output ?? null));
      if (call.inPage) setup.sendPageResult(json);
      else send(json);
    },
    callResumed(call, input) {
      // An output without its call would break the message.
      if (setup.startsEmpty) sendInput(call, input, false);
    },
  };
}

function named({ id, name }: Call): { toolCallId: string; toolName: string } {
  return { toolCallId: id, toolName: qualifiedName(name) };
}

function toOutput({ id: toolCallId, approved, inPage }: Call, status: ToolStatus, output: unknown): UiChunk {
  if (approved === false) return { type: "tool-output-denied", toolCallId };
  // This tells the page that the server has the result, so that it does not post it again.
  const confirmed = inPage ? { providerExecuted: true as const } : {};
  if (status !== "ok")
    return { type: "tool-output-error", toolCallId, errorText: errorTextOf(status, output), ...confirmed };
  const shown = inPage ? toPageOutput(output) : output;
  return { type: "tool-output-available", toolCallId, output: shown, ...confirmed };
}
