import type { AgentInputItem, AssistantMessageItem } from "@openai/agents";

/** What the SDK made of a response whose content came as a list of parts, and the text that it really had. */
export interface GarbledText {
  garbled: string;
  text: string;
}

/** Distinguishes an assistant's message from every other item. */
export function isAssistantMessage(item: object): item is AssistantMessageItem {
  return "role" in item && item.role === "assistant" && "content" in item && Array.isArray(item.content);
}

/** Returns a message's text, without any refusal. */
export function textOf({ content }: AssistantMessageItem): string {
  return content.map((part) => (part.type === "output_text" ? part.text : "")).join("");
}

/** Returns a copy of the history, in which garbled messages have their true text or, with none, are gone. */
export function repairHistory(history: AgentInputItem[], garbled: GarbledText[]): AgentInputItem[] {
  // From the end, since two responses can be garbled alike, and earlier turns are not this run's.
  const unused = garbled.toReversed();
  const repair = (item: AgentInputItem): AgentInputItem[] => {
    if (unused.length === 0 || !isAssistantMessage(item)) return [item];
    const match = unused.findIndex((entry) => entry.garbled === textOf(item));
    if (match < 0) return [item];
    const [{ text }] = unused.splice(match, 1) as [GarbledText];
    const content = item.content.map((part) => (part.type === "output_text" ? { ...part, text } : part));
    return text ? [{ ...item, content }] : [];
  };
  return history.toReversed().flatMap(repair).reverse();
}
