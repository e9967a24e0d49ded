import type { AssistantMessageItem, StreamEvent } from "@openai/agents";
import type { Publish } from "../events.js";
import type { SdkUsage } from "../usage.js";
import { type AiSdkPart, readAiSdkPart } from "./ai-sdk.js";
import { type ChatChunk, readChatChunk, readContentParts } from "./chat-completions.js";
import { readAnnotation } from "./citations.js";
import { type GarbledText, isAssistantMessage, textOf } from "./messages.js";
import { type CallProgress, ModelResponse, type ResponseEnding } from "./response.js";
import { type ResponsesEvent, readResponsesEvent } from "./responses-api.js";
import { TextBuffer } from "./text-buffer.js";

/** How the latest response ended, and what it held. */
export interface LastResponse {
  ending: ResponseEnding;
  failure?: string;
  failureCode?: string | number;
  failureBody?: object;
  hasText: boolean;
  hasCalls: boolean;
}

/** A message of the current response whose text has begun to stream. */
interface StreamedMessage {
  index?: unknown;
  id?: string;
}

/** Turns the events of any kind of model into text, reasoning, citations and the progress of calls. */
export class ModelStream {
  /** All of the run's text so far. */
  readonly text = new TextBuffer();
  /** The responses whose text the SDK has stored as "[object Object]". */
  readonly garbled: GarbledText[] = [];
  /** How many responses have been read whole. */
  responseCount = 0;
  /** How many messages have been reported, wholly or in part. */
  messageCount = 0;
  readonly #emit: Publish;
  readonly #onUsage: (usage: SdkUsage) => void;
  /** The summaries of the history that the provider has sent as text. */
  readonly #summaries: string[] = [];
  #isInResponse = false;
  readonly #onCall: CallProgress;
  #last: LastResponse = { ending: "stop", hasText: false, hasCalls: false };
  #response: ModelResponse;
  #streamed: StreamedMessage[] = [];
  #messageKey: unknown;
  /** Where in `text` the current response begins. */
  #start = 0;
  #hadParts = false;

  constructor(emit: Publish, onCall: CallProgress, onUsage: (usage: SdkUsage) => void) {
    this.#onUsage = onUsage;
    this.#emit = emit;
    this.#onCall = onCall;
    this.#response = this.#newResponse();
  }

  /** The response in flight if its provider has been heard from, or else the last whole one. */
  get last(): LastResponse {
    const { ending, failure, failureCode, failureBody } = this.#response;
    return ending
      ? {
          ending,
          failure,
          failureCode,
          failureBody,
          hasText: this.text.length > this.#start,
          hasCalls: false,
        }
      : this.#last;
  }

  /** Takes the next event of the model's stream. */
  add(event: StreamEvent): void {
    // A raw event can trail `response_done`, so it opens a step only if it gives an event of ours.
    if (event.type !== "model") this.#beginStep();
    if (event.type === "output_text_delta") {
      const [index, id] = [event.providerData?.output_index, event.itemId];
      const { summary, skipsDelta } = this.#response;
      if (summary && skipsDelta) summary.text += event.delta;
      else if (typeof event.delta === "string") this.#addText(event.delta, index, id);
      else if (typeof event.delta === "number") this.#addText(String(event.delta), index, id);
      else if (event.delta) {
        this.#hadParts = true;
        readContentParts(event.delta, (text) => this.#addText(text, index, id), this.#response);
      }
      if (this.#response.waitingCitations) this.#citeWaiting();
    } else if (event.type === "model") {
      this.#addRaw(event.event ?? {});
    } else if (event.type === "response_done") {
      this.#endResponse(event.response.output);
      this.#onUsage(event.response.usage);
    }
  }

  /** Returns a message's text without the summaries in it. The history keeps them, since the model needs them. */
  withoutSummaries(text: string): string {
    return this.#summaries.reduce((rest, summary) => rest.replace(summary, ""), text);
  }

  /** Reports a message that was never streamed, as one delta. */
  say(text: string): void {
    if (!text) return;
    this.#response.opensMessage = true;
    this.#addText(text);
  }

  /** Reports a stored message whose response was never read. It counts as read even if it has no text. */
  recoverMessage(text: string): void {
    const count = this.messageCount;
    this.say(text);
    this.messageCount = count + 1;
  }

  #beginStep(): void {
    if (this.#isInResponse) return;
    this.#isInResponse = true;
    this.#emit({ type: "step_start" });
  }

  #newResponse(): ModelResponse {
    return new ModelResponse(
      (event) => {
        this.#beginStep();
        this.#emit(event);
      },
      (...progress) => {
        this.#beginStep();
        this.#onCall(...progress);
      },
    );
  }

  #addText(delta: string, index?: unknown, id?: string): void {
    if (!delta) return;
    // Some gateways give every delta a new item id; the output index holds still.
    if (this.#response.opensMessage || (index ?? id) !== this.#messageKey) {
      this.#messageKey = index ?? id;
      this.#response.opensMessage = false;
      this.#streamed.push({ index, id });
      this.messageCount++;
      this.#emit({ type: "message_start" });
    }
    this.text.add(delta);
    this.#emit({ type: "text_delta", delta });
  }

  #addRaw(event: { type?: unknown; choices?: unknown }): void {
    if (Array.isArray(event.choices)) readChatChunk(event as ChatChunk, this.#response);
    else if (typeof event.type !== "string") return;
    else if (!event.type.startsWith("response.")) readAiSdkPart(event as AiSdkPart, this.#response);
    else {
      readResponsesEvent(event as ResponsesEvent, this.#response);
      if (this.#response.unfinishedUsage) this.#onUsage(this.#response.unfinishedUsage);
      this.#response.unfinishedUsage = undefined;
    }
  }

  #citeWaiting(): void {
    for (const citation of this.#response.waitingCitations ?? []) this.#response.cite(citation);
    this.#response.waitingCitations = undefined;
  }

  #endResponse(output: { type?: string }[]): void {
    const messages = output.filter(isAssistantMessage);
    const countBefore = this.messageCount - this.#streamed.length;
    if (this.#hadParts) this.garbled.push({ garbled: messages.map(textOf).join(""), text: this.#ownText() });
    if (this.#response.summary) this.#summaries.push(this.#response.summary.text);
    this.#reportUnstreamed(messages, output);

    const { ending = "stop", failure, failureCode, failureBody } = this.#response;
    this.#last = {
      ending: ending === "stop" || ending === "unknown" ? (endingOf(messages) ?? ending) : ending,
      failure,
      failureCode,
      failureBody,
      hasText: this.text.length > this.#start,
      hasCalls: output.some(({ type }) => /^(function|computer|shell|apply_patch)_call$/.test(String(type))),
    };
    this.responseCount++;
    this.messageCount = countBefore + messages.length;
    this.#response = this.#newResponse();
    this.#streamed = [];
    this.#start = this.text.length;
    this.#hadParts = false;
    this.#isInResponse = false;
  }

  /** Some servers put a message, or its citations, only into the finished response. */
  #reportUnstreamed(messages: AssistantMessageItem[], output: object[]): void {
    const allStreamed = this.#hadParts || this.#streamed.length >= messages.length;
    const known = this.#streamed.map(({ index, id }) =>
      messages.find(
        (message) => output[index as number] === message || (id !== undefined && id === message.id),
      ),
    );
    // Where a model's deltas name no message, only their text can match them.
    const unnamedText = !allStreamed && known.includes(undefined) ? this.#ownText() : "";
    const citedLive = this.#response.cited.size > 0;
    for (const message of messages) {
      const text = allStreamed || known.includes(message) ? "" : this.withoutSummaries(textOf(message));
      if (!unnamedText.includes(text)) this.say(text);
      if (citedLive) continue;
      for (const annotation of message.content.flatMap((part) => part.providerData?.annotations ?? [])) {
        this.#response.cite(readAnnotation(annotation));
      }
    }
  }

  #ownText(): string {
    return this.text.toString().slice(this.#start);
  }
}

/** What the messages themselves say of the ending, in a response that calls itself complete. */
function endingOf(messages: AssistantMessageItem[]): ResponseEnding | undefined {
  if (messages.at(-1)?.content.some(({ type }) => type === "refusal")) return "content_filter";
  return messages.some(({ status }) => status === "incomplete") ? "length" : undefined;
}
