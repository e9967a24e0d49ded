import { nameOf } from "../../wire/tool-calls.js";
import { readAnnotation } from "./citations.js";
import type { ModelResponse, ResponseEnding } from "./response.js";

/** The parts that matter here of a stream part that the SDK's `aisdk()` adapter passes on. */
export interface AiSdkPart {
  type: string;
  id?: string;
  delta?: unknown;
  toolCallId?: string;
  toolName?: string;
  providerExecuted?: boolean;
  preliminary?: boolean;
  finishReason?: string | { unified?: string; raw?: string };
  error?: unknown;
  url?: string;
  title?: string;
  filename?: string;
  modelId?: unknown;
  /** By the provider's name. */
  providerMetadata?: Record<
    string,
    { fileId?: string; containerId?: string; type?: string; phase?: unknown }
  >;
}

const FINISH_REASONS = new Map<unknown, ResponseEnding>([
  ["stop", "stop"],
  ["tool-calls", "stop"],
  ["length", "length"],
  ["content-filter", "content_filter"],
  ["error", "failed"],
]);

/** Translates one part. The adapter ignores why a response ended, and whether it ended at all. */
export function readAiSdkPart(part: AiSdkPart, response: ModelResponse): void {
  switch (part.type) {
    case "stream-start":
      response.isFromAiSdk = true;
      response.ending ??= "unknown";
      break;
    case "response-metadata":
      response.nameModel(part.modelId);
      break;
    case "text-start":
      beginText(part, response);
      break;
    case "text-delta":
      response.ending ??= "unknown";
      response.isSummaryNext = response.summary !== undefined && response.summary.id === part.id;
      break;
    case "reasoning-delta":
      response.addReasoning(part.delta);
      break;
    case "source":
      citeSource(part, response);
      break;
    case "tool-input-start":
      nameCall(part.id, part, response);
      break;
    case "tool-input-delta":
      response.addArguments(part.id, part.delta);
      break;
    case "tool-call":
      if (!response.hasCall(part.toolCallId)) nameCall(part.toolCallId, part, response);
      if (part.providerExecuted) response.advanceCall(part.toolCallId, "running");
      break;
    case "tool-result":
      if (!part.preliminary) response.advanceCall(part.toolCallId, "finished");
      break;
    case "error":
      // The Responses API has an event of this type too, with its message at the top.
      response.fail(part.error ?? part);
      break;
    case "finish":
      finish(part, response);
  }
}

/**
 * Returns the id that a model was asked for by, since Gemini's stream does not name it. The adapter marks each
 * item of a response with "provider:id".
 */
export function modelOfItems(items: { providerData?: Record<string, unknown> }[]): string | undefined {
  const mark = items[0]?.providerData?.model;
  return typeof mark === "string" ? mark.slice(mark.indexOf(":") + 1) : undefined;
}

function beginText(part: AiSdkPart, response: ModelResponse): void {
  // Claude's summary of the history comes as text, and only this marks it.
  if (part.providerMetadata?.anthropic?.type === "compaction") {
    response.summary = { id: part.id, text: response.summary?.text ?? "" };
  }
  // Without phases, neighbouring blocks of text are one message: Claude begins a block for each citation.
  const { phase } = metadataOf(part);
  if (phase || response.phase) response.beginMessage(phase);
}

function citeSource(part: AiSdkPart, response: ModelResponse): void {
  const { fileId = part.id, containerId } = metadataOf(part);
  const { url, title, filename = title } = part;
  response.cite(readAnnotation({ url, title, filename, file_id: fileId, container_id: containerId }));
}

function finish({ finishReason }: AiSdkPart, response: ModelResponse): void {
  // An older provider gives the reason as plain text.
  const reason = typeof finishReason === "object" ? finishReason : { unified: finishReason };
  response.ending = FINISH_REASONS.get(reason.unified) ?? "unknown";
  if (response.ending === "failed" && reason.raw) response.fail(`The provider gave up: ${reason.raw}`);
}

function nameCall(callId = "", { toolName = "", providerExecuted }: AiSdkPart, response: ModelResponse) {
  if (providerExecuted) {
    response.nameCall(callId, { callId, name: toolName, kind: "hosted" });
    return;
  }
  // The adapter offers a tool in a namespace as "namespace.name".
  const dot = toolName.indexOf(".");
  const namespace = dot < 0 ? undefined : toolName.slice(0, dot);
  const name = toolName.slice(dot + 1);
  response.nameCall(callId, nameOf({ callId, name, namespace, kind: "function" }));
}

function metadataOf({ providerMetadata }: AiSdkPart) {
  return Object.values(providerMetadata ?? {})[0] ?? {};
}
