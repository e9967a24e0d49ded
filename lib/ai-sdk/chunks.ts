import type { Citation, FinishReason } from "../wire/answer.js";
import type { ToolStatus } from "../wire/tool-calls.js";
import type { RunPart, RunView } from "../wire/view.js";

/** The metadata of an answer. */
export interface UiMessageMetadata {
  /** As in a view. `"stopped"` is any abort; `error.reason` is `"cancel"` for the user's own Stop. */
  status?: RunView["status"];
  finishReason?: FinishReason;
  structuredOutput?: unknown;
  error?: RunView["error"];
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
  | { type: "source-document"; sourceId: string; mediaType: string; title: string; filename?: string };

/** The chunks that we send. They have only the fields that `ai` 6.0.0 and 7.0.0 know. */
export type UiChunk =
  | { type: "start"; messageId?: string }
  | { type: "start-step" }
  | { type: "finish-step" }
  | { type: "text-start" | "text-end" | "reasoning-start" | "reasoning-end"; id: string }
  | { type: "text-delta" | "reasoning-delta"; id: string; delta: string }
  | UiSource
  | { type: "data-agent"; data: { name: string } }
  | { type: "data-tool-progress"; id: string; data: ToolProgressData }
  | { type: "tool-input-start"; toolCallId: string; toolName: string; providerExecuted: true }
  | { type: "tool-input-delta"; toolCallId: string; inputTextDelta: string }
  | {
      type: "tool-input-available";
      toolCallId: string;
      toolName: string;
      input: unknown;
      providerExecuted: true;
    }
  | { type: "tool-approval-request"; toolCallId: string; approvalId: string }
  | { type: "tool-output-available"; toolCallId: string; output: unknown }
  | { type: "tool-output-error"; toolCallId: string; errorText: string }
  | { type: "tool-output-denied"; toolCallId: string }
  | { type: "message-metadata"; messageMetadata: UiMessageMetadata }
  | {
      type: "finish";
      finishReason: "stop" | "length" | "content-filter" | "tool-calls" | "other";
      messageMetadata: UiMessageMetadata;
    }
  | { type: "abort" }
  | { type: "error"; errorText: string };

/** Restates a citation. */
export function toSource(citation: Citation, sourceId: string): UiSource {
  if (citation.kind === "url")
    return { type: "source-url", sourceId, url: citation.url, title: citation.title };
  const { filename, fileId } = citation;
  return {
    type: "source-document",
    sourceId,
    mediaType: "application/octet-stream",
    title: filename ?? fileId,
    filename,
  };
}

/** Returns what to show for a call that did not end well: its output if that is text, or else what is known. */
export function errorTextOf(status: Exclude<ToolStatus, "ok">, output: unknown): string {
  if (typeof output === "string" && output) return output;
  if (status === "unknown") return "The tool's result is not known. It may have had its effect.";
  return status === "failed" ? "The tool failed." : "The tool was not run.";
}
