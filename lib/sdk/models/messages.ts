import type { AgentInputItem, AssistantMessageItem } from "@openai/agents";
import type { MessagePhase } from "../../wire/answer.js";
import { toPhase } from "./response.js";

/** What the SDK made of a response whose content came as a list of parts, and the text that it really had. */
export interface GarbledText {
  garbled: string;
  text: string;
}

/** One message of a response. */
export interface PhasedText {
  text: string;
  phase: MessagePhase | undefined;
}

/** Distinguishes an assistant's message from every other item. */
export function isAssistantMessage(item: object): item is AssistantMessageItem {
  return "role" in item && item.role === "assistant" && "content" in item && Array.isArray(item.content);
}

/** Returns a message's text, without any refusal. */
export function textOf({ content }: AssistantMessageItem): string {
  return content.map((part) => (part.type === "output_text" ? part.text : "")).join("");
}

/** Returns a message's phase, where the provider has given one. */
export function phaseOf(message: AssistantMessageItem): MessagePhase | undefined {
  return toPhase(message.phase ?? message.providerData?.phase);
}

/** Returns whether the model has put a refusal, in its own words, into a message. */
export function hasRefusal({ content }: AssistantMessageItem): boolean {
  return content.some(({ type }) => type === "refusal");
}

/**
 * Takes the commentary out of the SDK's final output. That is the response's last message or, where the response
 * has reasoning, several of its messages joined.
 */
export function withoutCommentary(finalOutput: string, messages: PhasedText[]): string {
  const isAnswer = ({ phase }: PhasedText) => phase !== "commentary";
  if (messages.every(isAnswer)) return finalOutput;

  const joined: PhasedText[] = [];
  let length = 0;
  for (const message of messages.toReversed()) {
    if (length >= finalOutput.length) break;
    joined.unshift(message);
    length += message.text.length;
  }
  const answers = joined.filter(isAnswer);
  if (answers.length > 0) return answers.map(({ text }) => text).join("");
  return messages.findLast(isAnswer)?.text ?? "";
}

/** Returns a copy of the history, in which garbled messages have their true text or, with none, are gone. */
export function repairHistory(history: AgentInputItem[], garbled: GarbledText[]): AgentInputItem[] {
  // From the end, since two responses can be garbled alike, and earlier turns are not this run's.
  const unused = garbled.toReversed();
  const repair = (item: AgentInputItem): AgentInputItem[] => {
    if (unused.length === 0 || !isAssistantMessage(item)) return [item];
    const match = unused.find((entry) => entry.garbled === textOf(item));
    if (!match) return [item];
    unused.splice(unused.indexOf(match), 1);
    const { text } = match;
    if (!text) return [];
    const content = item.content.map((part) => (part.type === "output_text" ? { ...part, text } : part));
    return [{ ...item, content }];
  };
  return history.toReversed().flatMap(repair).reverse();
}
