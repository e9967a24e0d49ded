// Makes turns of the items that the server appends.
import { randomUUID } from "node:crypto";
import type { AgentInputItem, UserMessageItem } from "@openai/agents";
import { wireEncoder } from "../../records/encoders.js";
import { isSelected } from "../../run/selection.js";
import { toError } from "../../sdk/errors.js";
import type { LiveEvent } from "../../sdk/events.js";
import { isAssistantMessage, textOf } from "../../sdk/models/messages.js";
import { readCall, readResult } from "../../sdk/tools/tool-items.js";
import { ToolPairing } from "../../sdk/tools/tool-pairing.js";
import type { Addition } from "../journal/append.js";
import type { Settings } from "../options.js";
import { type Sdk, sdkOf } from "../running/sdk-build.js";
import type { Fact, Turn } from "../turns/facts.js";
import { type Line, parseLine } from "../turns/turn-lines.js";
import { assistantMessage, isResult, needsResult } from "./history.js";

/**
 * Checks the items, and resolves with the function that makes them the turns after the latest.
 * @throws TypeError, which names the item.
 */
export async function importedTurns(
  given: unknown,
  settings: Settings,
): Promise<(latest: Turn | undefined) => Addition[]> {
  if (!Array.isArray(given)) throw new TypeError("items must be a list of the SDK's input items.");
  const sdk = await sdkOf(typeof settings.agent === "function" ? undefined : settings.agent);
  const turns: { content?: UserMessageItem["content"]; items: AgentInputItem[] }[] = [];
  /** By call id: the index of each call that has no result yet. */
  const open = new Map<string | undefined, number>();
  for (const [index, each] of given.entries()) {
    const item = checkItem(sdk, each, index);
    if (needsResult(item)) open.set(readCall(item)?.callId, index);
    else if (isResult(item) && !open.delete(readResult(item)?.call.callId))
      throw new TypeError(`items[${index}] is the result of a call that is not before it in its turn.`);
    if ("role" in item && item.role === "user") {
      if (open.size > 0) break;
      turns.push({ content: item.content, items: [] });
    } else turns.at(-1)?.items.push(item) ?? turns.push({ items: [item] });
  }
  for (const index of open.values())
    throw new TypeError(`items[${index}] is a call with no result in its turn.`);

  const time = new Date().toISOString();
  return (latest) =>
    turns.map(({ content, items }, index) => {
      const message = content === undefined ? undefined : { id: randomUUID(), content };
      const start = { id: randomUUID(), time, parent: (latest?.number ?? 0) + index, message };
      const facts: Fact[] = [
        { type: "turn", ...start, lastAgent: latest?.agent ?? latest?.lastAgent },
        { type: "checked" },
        ...(items.length > 0 ? ([{ type: "step" }, { type: "items", items }] as Fact[]) : []),
        { type: "sent", lines: linesOf(items, settings) },
        { type: "end", status: "completed" },
      ];
      return { facts };
    });
}

/** Returns a copy. An item that the SDK's schema refuses would keep every later pause from being saved. */
function checkItem({ protocol }: Sdk, given: unknown, index: number): AgentInputItem {
  try {
    const item = JSON.parse(JSON.stringify(given) ?? "null");
    // Other products export an assistant's message as plain text, and without a status.
    if (item?.role === "assistant" && typeof item.content === "string") return assistantMessage(item.content);
    if (item?.role === "assistant") item.status ??= "completed";
    protocol.ModelItem.parse(item);
    return item;
  } catch (cause) {
    const detail = cause instanceof TypeError ? ` ${toError(cause).message}` : "";
    throw new TypeError(`items[${index}] is not one of the SDK's input items.${detail}`, { cause });
  }
}

/** Returns what a client would have been sent, under the chat's `emit` options and its `map`. */
function linesOf(items: AgentInputItem[], { startOptions }: Settings): Line[] {
  const [encode, pairing] = [wireEncoder(startOptions, true), new ToolPairing()];
  const texts = items.flatMap((item) => {
    if (isAssistantMessage(item))
      return encode({ type: "text_delta", delta: textOf(item) }, [{ type: "message_start" }]);
    return pairing
      .add(item)
      .map((event: LiveEvent) => (isSelected(event, startOptions) ? encode(event) : undefined));
  });
  const completed = {
    finalOutput: "",
    finishReason: "stop",
    lastAgent: { name: "" },
    toolCalls: [],
    interruptions: [],
  };
  return [
    ...texts.flatMap((text) => (text ? [parseLine(text)] : [])),
    [{ type: "completed", ...completed }] as Line,
  ];
}
