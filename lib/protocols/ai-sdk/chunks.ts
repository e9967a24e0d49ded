import type { Citation, FinishReason, MessagePhase, RunUsage } from "../../wire/answer.js";
import type { FileRecord, ModelRequestRecord } from "../../wire/records.js";
import type { RunPart, RunView } from "../../wire/view.js";

/** The metadata of an answer. */
export interface UiMessageMetadata {
  /** As in a view. `"stopped"` is any abort; `error.reason` is `"cancel"` for the user's own Stop. */
  status?: RunView["status"];
  finishReason?: FinishReason;
  structuredOutput?: unknown;
  /** Where the server has `emitUsage`. */
  usage?: RunUsage;
  /** It is `null` once a retry has begun in the message that failed. */
  error?: RunView["error"] | null;
  /** The chat's turn, if the message has another id, as it has after such a retry. */
  turnId?: string;
  /** On both messages of a stored turn: the model is no longer given its message, or one of its tools' results. */
  leftOut?: true;
  /** On the answer of a stored turn that has it. It changes when `leftOut` may have changed on earlier messages. */
  leftOutVersion?: string;
}

/** The data of a `data-tool-progress` part, whose id is its call's. */
export interface ToolProgressData {
  toolCallId: string;
  /** The tool's latest report. */
  data?: unknown;
  /** A sub-agent's own parts, as in a view. */
  parts?: RunPart[];
}

/** A citation, as a chunk and as a part. */
export type UiSource =
  | { type: "source-url"; sourceId: string; url: string; title?: string }
  | {
      type: "source-document";
      sourceId: string;
      mediaType: string;
      title: string;
      filename?: string;
      /** Where Vercel's own OpenAI provider puts these. */
      providerMetadata: { openai: { fileId: string; containerId?: string } };
    };

/** A generated file, as a chunk and as a part. */
export interface UiFile {
  type: "file";
  mediaType: string;
  url: string;
  /** A chunk has it only with `sendFilenames`. */
  filename?: string;
  providerMetadata: { file: { callId: string; filename?: string } };
}

/** What a text has if the provider says what its message is for. */
export type PhaseMetadata = { providerMetadata?: { openai: { phase: MessagePhase } } };

/** The chunks that we send. By default they have only the fields that `ai` 6.0.0 and 7.0.0 know. */
export type UiChunk =
  | { type: "start"; messageId?: string; messageMetadata?: UiMessageMetadata }
  | { type: "start-step" }
  | { type: "finish-step" }
  | ({ type: "text-start" | "reasoning-start"; id: string } & PhaseMetadata)
  | { type: "text-end" | "reasoning-end"; id: string }
  | { type: "text-delta" | "reasoning-delta"; id: string; delta: string }
  | UiSource
  | UiFile
  | { type: "data-agent"; data: { name: string } }
  | { type: "data-model-request"; data: Omit<ModelRequestRecord, "type">; transient: true }
  | { type: "data-tool-progress"; id: string; data: ToolProgressData }
  | { type: "tool-input-start"; toolCallId: string; toolName: string; providerExecuted: true }
  | { type: "tool-input-delta"; toolCallId: string; inputTextDelta: string }
  | {
      type: "tool-input-available";
      toolCallId: string;
      toolName: string;
      input: unknown;
      providerExecuted: boolean;
    }
  | { type: "tool-approval-request"; toolCallId: string; approvalId: string }
  | { type: "tool-output-available"; toolCallId: string; output: unknown; providerExecuted?: true }
  | { type: "tool-output-error"; toolCallId: string; errorText: string; providerExecuted?: true }
  | { type: "tool-output-denied"; toolCallId: string }
  | { type: "message-metadata"; messageMetadata: UiMessageMetadata }
  | {
      type: "finish";
      finishReason: "stop" | "length" | "content-filter" | "tool-calls" | "other";
      messageMetadata: UiMessageMetadata;
    }
  | { type: "abort" }
  | { type: "error"; errorText: string };

/** Restates how a run has ended. */
export function metadataOf({
  status,
  finishReason,
  structuredOutput,
  usage,
  error,
}: RunView): UiMessageMetadata {
  return { status, finishReason, structuredOutput, usage, error };
}

/** Restates a message's phase. */
export function phaseMetadata(phase: MessagePhase | undefined): PhaseMetadata {
  return phase ? { providerMetadata: { openai: { phase } } } : {};
}

/** Restates a citation. */
export function toSource(citation: Citation, sourceId: string): UiSource {
  if (citation.kind === "url")
    return { type: "source-url", sourceId, url: citation.url, title: citation.title };
  const { filename, fileId, containerId } = citation;
  return {
    type: "source-document",
    sourceId,
    mediaType: "application/octet-stream",
    title: filename ?? fileId,
    filename,
    providerMetadata: { openai: { fileId, containerId } },
  };
}

/** Restates a generated file. */
export function toFile({ mediaType, url, callId, filename }: FileRecord, withFilename: boolean): UiFile {
  const file: UiFile = { type: "file", mediaType, url, providerMetadata: { file: { callId, filename } } };
  if (withFilename && filename) file.filename = filename;
  return file;
}

/** A page's result is kept as text. An object or a list goes back to the page as it came, for its own code to draw. */
export function toPageOutput(text: unknown): unknown {
  try {
    const value = JSON.parse(text as string);
    return value && typeof value === "object" ? value : text;
  } catch {
    return text;
  }
}
