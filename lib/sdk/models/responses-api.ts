import { nameOf, type ToolKind } from "../../wire/tool-calls.js";
import { readAnnotation } from "./citations.js";
import type { ModelResponse } from "./response.js";

interface OutputItem {
  type?: string;
  id?: string;
  call_id?: string | null;
  name?: string;
  namespace?: string;
  arguments?: unknown;
  code?: unknown;
  execution?: string;
  phase?: unknown;
}

/** The parts that matter here of an event of the Responses API. */
export interface ResponsesEvent {
  type: string;
  delta?: unknown;
  output_index?: number;
  item_id?: string;
  item?: OutputItem;
  annotation?: unknown;
  error?: unknown;
  response?: {
    model?: unknown;
    status?: string;
    error?: unknown;
    incomplete_details?: { reason?: string } | null;
    usage?: Record<string, never> | null;
  };
}

const KINDS = new Map<unknown, ToolKind>([
  ["function_call", "function"],
  ["computer_call", "computer"],
  ["shell_call", "shell"],
  ["apply_patch_call", "apply_patch"],
  ["program", "program"],
  ["tool_search_call", "tool_search"],
  ["web_search_call", "hosted"],
  ["file_search_call", "hosted"],
  ["image_generation_call", "hosted"],
  ["code_interpreter_call", "hosted"],
  ["mcp_call", "hosted"],
]);

/** Translates one event of the Responses API. */
export function readResponsesEvent(event: ResponsesEvent, response: ModelResponse): void {
  // Some gateways give every event a new item id; the output index holds still.
  const key = event.output_index ?? event.item_id ?? event.item?.id;
  switch (event.type) {
    case "response.created":
      response.nameModel(event.response?.model);
      break;
    case "response.reasoning_summary_text.delta":
    case "response.reasoning_text.delta":
      response.addReasoning(event.delta);
      break;
    case "response.output_text.annotation.added":
      response.cite(readAnnotation(event.annotation));
      break;
    case "response.output_item.added":
      beginItem(key, event.item ?? {}, response);
      break;
    case "response.function_call_arguments.delta":
    case "response.mcp_call_arguments.delta":
    case "response.code_interpreter_call_code.delta":
    case "response.shell_call_command.delta":
    case "response.apply_patch_call_operation_diff.delta":
      response.addArguments(key, event.delta);
      break;
    case "response.mcp_call_arguments.done":
    case "response.code_interpreter_call_code.done":
    case "response.code_interpreter_call.interpreting":
      response.advanceCall(key, "running");
      break;
    case "response.output_item.done":
      endItem(key, event.item ?? {}, response);
      break;
    case "response.error":
      response.fail(event.error ?? event);
      break;
    case "response.completed":
    case "response.incomplete":
    case "response.failed":
      endResponse(event, response);
  }
}

/** The event of a response that went well comes after `response_done`, when `response` is already the next one. */
function endResponse({ type, response: whole = {} }: ResponsesEvent, response: ModelResponse): void {
  if (type === "response.failed" || whole.status === "failed") {
    response.fail(whole.error);
  } else if (type === "response.incomplete" || whole.status === "incomplete") {
    response.ending = whole.incomplete_details?.reason === "content_filter" ? "content_filter" : "length";
  } else {
    return;
  }
  response.nameModel(whole.model);
  const { usage } = whole;
  if (!usage) return;
  response.rawUsage = {
    inputTokens: usage.input_tokens ?? 0,
    outputTokens: usage.output_tokens ?? 0,
    totalTokens: usage.total_tokens ?? 0,
    inputTokensDetails: usage.input_tokens_details,
    outputTokensDetails: usage.output_tokens_details,
  };
}

function beginItem(key: unknown, item: OutputItem, response: ModelResponse): void {
  if (item.type === "message") response.beginMessage(item.phase);
  const kind = KINDS.get(item.type);
  if (!kind) return;
  const isHosted = kind === "hosted";
  const name = item.name ?? (isHosted ? String(item.type) : kind);
  const callId = (isHosted ? item.id : (item.call_id ?? item.id)) ?? "";
  // The API gives a deferred tool its own name as a namespace, which the SDK then drops.
  const namespace = item.namespace === name ? undefined : item.namespace;
  response.nameCall(key, nameOf({ callId, name, namespace, kind }));

  const awaitsArguments = item.arguments === "" || item.code === "";
  if (isHosted && !awaitsArguments) response.advanceCall(key, "running");
}

function endItem(key: unknown, item: OutputItem, response: ModelResponse): void {
  const kind = KINDS.get(item.type);
  if (kind === "hosted" || kind === "program" || item.execution === "server") {
    response.advanceCall(key, "running");
  }
  if (kind === "hosted") response.advanceCall(key, "finished");
}
