// Makes turns of the items that the server appends.
import { randomUUID } from "node:crypto";
import type { AgentInputItem, UserMessageItem } from "@openai/agents";
import { wireEncoder } from "../../records/encoders.js";
import { isSelected } from "../../run/selection.js";
import { toError } from "../../sdk/errors.js";
import { isAssistantMessage, textOf } from "../../sdk/models/messages.js";
import { readCall, readResult } from "../../sdk/tools/tool-items.js";
import { ToolPairing } from "../../sdk/tools/tool-pairing.js";
import type { Addition } from "../journal/append.js";
import type { Settings } from "../options.js";
import { type Sdk, sdkOf } from "../running/sdk-build.js";
import type { Fact, Turn } from "../turns/facts.js";
import { type Line, parseLine } from "../turns/turn-lines.js";
import { assistantMessage, isResult, needsResult } from "./items.js";
import { factsTakenOver } from "./taken-over.js";

/** A user's message with the items that follow it. The items before the first message make a turn without one. */
interface ImportedTurn {
  content?: UserMessageItem["content"];
  items: AgentInputItem[];
}

const COMPLETED: Line = [
  {
    type: "completed",
    finalOutput: "",
    finishReason: "stop",
    lastAgent: { name: "" },
    toolCalls: [],
    interruptions: [],
  },
];

/**
 * Checks the items, and resolves with the function that makes them the turns after the latest. That function is
 * called again if another writer comes first.
 * @throws TypeError, which names the item.
 */
export async function importedTurns(
  given: unknown,
  settings: Settings,
): Promise<(latest: Turn | undefined) => Addition[]> {
  if (!Array.isArray(given)) throw new TypeError("items must be a list of the SDK's input items.");
  const sdk = await sdkOf(typeof settings.agent === "function" ? undefined : settings.agent);
  const items = Array.from(given, (item, index) => checkItem(sdk, item, index));
  checkCalls(items);
  const turns = splitAtMessages(items);
  const time = new Date().toISOString();

  return (latest) =>
    turns.map(({ content, items: ownItems }, index) => {
      const parent = (latest?.number ?? 0) + index;
      const message = content === undefined ? undefined : { id: randomUUID(), content };
      const lastAgent = latest?.agent ?? latest?.lastAgent;
      const facts: Fact[] = [{ type: "turn", id: randomUUID(), time, parent, message, lastAgent }];
      facts.push(...factsTakenOver(latest, undefined), { type: "checked" });
      if (ownItems.length > 0) facts.push({ type: "step" }, { type: "items", items: ownItems });
      facts.push(
        { type: "sent", lines: linesToShow(ownItems, settings) },
        { type: "end", status: "completed" },
      );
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

/** Refuses a call or a result whose partner is not in the same turn. */
function checkCalls(items: AgentInputItem[]): void {
  /** By call id: the index of each call that has no result yet. */
  const open = new Map<string | undefined, number>();
  for (const [index, item] of items.entries()) {
    if (isUserMessage(item) && open.size > 0) break;
    if (needsResult(item)) open.set(readCall(item)?.callId, index);
    if (!isResult(item)) continue;
    const hadCall = open.delete(readResult(item)?.call.callId);
    if (!hadCall) {
      throw new TypeError(`items[${index}] is the result of a call that is not before it in its turn.`);
    }
  }
  const [unanswered] = open.values();
  if (unanswered !== undefined) {
    throw new TypeError(`items[${unanswered}] is a call with no result in its turn.`);
  }
}

function splitAtMessages(items: AgentInputItem[]): ImportedTurn[] {
  const turns: ImportedTurn[] = [];
  for (const item of items) {
    const last = turns.at(-1);
    if (isUserMessage(item)) turns.push({ content: item.content, items: [] });
    else if (last) last.items.push(item);
    else turns.push({ items: [item] });
  }
  return turns;
}

function isUserMessage(item: AgentInputItem): item is UserMessageItem {
  return "role" in item && item.role === "user";
}

/** Returns what a client would have been sent, under the chat's `emit` options and its `map`. */
function linesToShow(items: AgentInputItem[], { startOptions }: Settings): Line[] {
  const encode = wireEncoder(startOptions, true);
  const pairing = new ToolPairing();
  const texts = items.flatMap((item) => {
    if (isAssistantMessage(item)) {
      return encode({ type: "text_delta", delta: textOf(item) }, [{ type: "message_start" }]);
    }
    const events = pairing.add(item).filter((event) => isSelected(event, startOptions));
    return events.map((event) => encode(event));
  });
  const lines = texts.filter((text) => text !== undefined).map(parseLine);
  return [...lines, COMPLETED];
}
