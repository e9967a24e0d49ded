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
  providerMetadata?: Record<string, { fileId?: string; containerId?: string; type?: string }>;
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
      response.ending ??= "unknown";
      break;
    case "text-start":
      // Claude's summary of the history comes as text, and only this marks it.
      if (part.providerMetadata?.anthropic?.type === "compaction")
        response.summary = { id: part.id, text: response.summary?.text ?? "" };
      break;
    case "text-delta":
      response.ending ??= "unknown";
      response.skipsDelta = response.summary !== undefined && response.summary.id === part.id;
      break;
    case "reasoning-delta":
      response.reason(part.delta);
      break;
    case "source": {
      const { fileId = part.id, containerId } = Object.values(part.providerMetadata ?? {})[0] ?? {};
      const { url, title, filename = title } = part;
      response.cite(readAnnotation({ url, title, filename, file_id: fileId, container_id: containerId }));
      break;
    }
    case "tool-input-start":
      nameCall(part.id, part, response);
      break;
    case "tool-input-delta":
      response.addArguments(part.id, part.delta);
      break;
    case "tool-call":
      if (!response.calls.has(part.toolCallId)) nameCall(part.toolCallId, part, response);
      if (part.providerExecuted) response.advanceCall(part.toolCallId, "running");
      break;
    case "tool-result":
      if (!part.preliminary) response.advanceCall(part.toolCallId, "finished");
      break;
    case "error":
      // The Responses API has an event of this type too, with its message at the top.
      response.fail(part.error ?? part);
      break;
    case "finish": {
      const reason =
        typeof part.finishReason === "object" ? part.finishReason : { unified: part.finishReason };
      response.ending = FINISH_REASONS.get(reason.unified) ?? "unknown";
      if (response.ending === "failed" && reason.raw) response.fail(`The provider gave up: ${reason.raw}`);
    }
  }
}

function nameCall(callId = "", { toolName = "", providerExecuted }: AiSdkPart, response: ModelResponse) {
  // The adapter offers a tool in a namespace as "namespace.name".
  const dot = providerExecuted ? -1 : toolName.indexOf(".");
  const [namespace, name] = [toolName.slice(0, Math.max(dot, 0)), toolName.slice(dot + 1)];
  response.nameCall(
    callId,
    nameOf({ callId, name, namespace, kind: providerExecuted ? "hosted" : "function" }),
  );
}
