// An item's reasoning, id and container refer to state that its provider keeps. They become invalid when that state
// expires, or when the chat moves to another provider.
import type { AgentInputItem } from "@openai/agents";
import { isMcpMessage, readCall, readResult } from "../../sdk/tools/tool-items.js";
import { assistantMessage } from "./items.js";

/** The keys of `providerData` that name a stored item or a container. Gemini needs its signatures, so they stay. */
const STATE_KEYS = new Set(["itemId", "container_id", "containerId", "environment"]);

/** Returns the items without reasoning, ids and containers. All that was said and done is still in them. */
export function withoutState(items: AgentInputItem[]): AgentInputItem[] {
  return items.flatMap((item) => {
    if (item.type === "reasoning" || isMcpMessage(item)) return [];
    if (item.type === "hosted_tool_call") return describeHostedCall(item);
    // A compaction is all that is left of the turns before it.
    return item.type === "compaction" ? item : withoutIds(item);
  });
}

/** Distinguishes Claude's thinking, whose signature holds only after the very history that it was made with. */
export function isSignedReasoning({ type, providerData }: AgentInputItem): boolean {
  if (type !== "reasoning" || !providerData) return false;
  // The AI SDK keeps a provider's fields under that provider's name.
  const holders = [providerData, ...Object.values(providerData)];
  return holders.some((fields) => fields?.signature !== undefined || fields?.redactedData !== undefined);
}

function withoutIds({ id: _id, ...item }: AgentInputItem & { id?: string }): AgentInputItem {
  // Claude refuses a call id such as `functions.f:0`, which another provider has made.
  if ("callId" in item && item.callId) item.callId = item.callId.replace(/[^\w-]/g, "_");
  if (item.providerData) item.providerData = withoutStateKeys(item.providerData);
  if ("role" in item && item.role === "assistant") item.content = item.content.map(withoutFileCitations);
  return item as AgentInputItem;
}

function withoutStateKeys(fields: Record<string, unknown>): Record<string, unknown> {
  const kept = Object.entries(fields).filter(([key]) => !STATE_KEYS.has(key));
  return Object.fromEntries(
    kept.map(([key, value]) => [key, isRecord(value) ? withoutStateKeys(value) : value]),
  );
}

function withoutFileCitations<TPart extends { providerData?: Record<string, unknown> | undefined }>(
  part: TPart,
): TPart {
  const annotations = part.providerData?.annotations;
  if (!Array.isArray(annotations)) return part;
  return {
    ...part,
    providerData: { ...part.providerData, annotations: annotations.filter((each) => !each?.file_id) },
  };
}

/** A call that the provider ran cannot be sent without its id. It may have had an effect, so the model is told of it. */
function describeHostedCall(item: AgentInputItem): AgentInputItem {
  const { name, arguments: input } = readCall(item) ?? {};
  // The output of this tool is a picture.
  const output = name === "image_generation_call" ? undefined : readResult(item)?.output;
  return assistantMessage(`[The tool ${name} ran: ${JSON.stringify({ input, output })}]`);
}

function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}
