import type { AssistantMessageItem, StreamEvent } from "@openai/agents";
import type { MessagePhase } from "../../wire/answer.js";
import type { Publish } from "../events.js";
import type { SdkUsage } from "../usage.js";
import { type AiSdkPart, modelOfItems, readAiSdkPart } from "./ai-sdk.js";
import { type ChatChunk, readChatChunk, readContentParts } from "./chat-completions.js";
import { readAnnotation } from "./citations.js";
import {
  type GarbledText,
  hasRefusal,
  isAssistantMessage,
  type PhasedText,
  phaseOf,
  textOf,
} from "./messages.js";
import { PairJoiner } from "./pair-joiner.js";
import type { RequestTimer } from "./request-timer.js";
import { type CallProgress, ModelResponse, type ResponseEnding, type ResponseFailure } from "./response.js";
import { type ResponsesEvent, readResponsesEvent } from "./responses-api.js";
import { TextBuffer } from "./text-buffer.js";

type TextEvent = Extract<StreamEvent, { type: "output_text_delta" }>;
type WholeResponse = Extract<StreamEvent, { type: "response_done" }>["response"];

/** How the latest response ended, and what it held. */
export interface LastResponse {
  ending: ResponseEnding;
  failure: ResponseFailure;
  hasText: boolean;
  /** It calls a tool that runs here, and not at the provider. */
  hasCalls: boolean;
  /** Its messages, where the provider gave any of them a phase. */
  messages: PhasedText[];
}

/** A message of the current response whose text has begun to stream. */
interface StreamedMessage {
  /** Its place in the response's output, where the provider says so. */
  index: unknown;
  id: string | undefined;
  phase: MessagePhase | undefined;
  /** Where in the run's text it begins. */
  start: number;
}

const LOCAL_CALLS = new Set<unknown>(["function_call", "computer_call", "shell_call", "apply_patch_call"]);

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
  /** The latest whole response was refused or blocked, and holds neither text, a call nor a refusal in words. */
  wasRefusedSilently = false;

  readonly #emit: Publish;
  readonly #onCall: CallProgress;
  readonly #requests: RequestTimer;
  readonly #textPairs = new PairJoiner();
  /** The summaries of the history that the provider has sent as text. */
  readonly #summaries: string[] = [];
  #last: LastResponse = { ending: "stop", failure: {}, hasText: false, hasCalls: false, messages: [] };

  // The rest is about the current response.
  #response: ModelResponse;
  #hasBegunStep = false;
  #hasStarted = false;
  #streamed: StreamedMessage[] = [];
  /** The output index, or else the id, of the message that the last delta belonged to. */
  #messageKey: unknown;
  /** Where in `text` the response begins. */
  #start = 0;
  /** Some of its content came as a list of parts, and not as text. */
  #hadParts = false;

  constructor(emit: Publish, onCall: CallProgress, requests: RequestTimer) {
    this.#emit = emit;
    this.#onCall = onCall;
    this.#requests = requests;
    this.#response = this.#newResponse();
  }

  /** The response in flight if its provider has been heard from, or else the last whole one. */
  get last(): LastResponse {
    const { ending, failure } = this.#response;
    if (!ending) return this.#last;
    return { ending, failure, hasText: this.text.length > this.#start, hasCalls: false, messages: [] };
  }

  /** A response has started, and has not ended. */
  get isInResponse(): boolean {
    return this.#hasStarted;
  }

  /** Takes the next event of the model's stream. */
  add(event: StreamEvent): void {
    // A raw event can trail `response_done`, so it begins a step only if it gives an event of ours.
    if (event.type !== "model") this.#beginStep();
    if (event.type === "output_text_delta") this.#addDelta(event);
    else if (event.type === "model") this.#addRaw(event.event ?? {});
    else if (event.type === "response_started") this.#startResponse();
    else if (event.type === "response_done") this.#endResponse(event.response);
  }

  /** Reports the request whose response has failed or was cancelled, if there is one. */
  breakOff(): void {
    const { model, rawUsage } = this.#response;
    if (!this.#requests.isOpen && !rawUsage) return;
    this.#flush();
    this.#response.rawUsage = undefined;
    this.#requests.end(model, rawUsage);
  }

  /** Returns a message's text without the summaries in it. The history keeps them, since the model needs them. */
  withoutSummaries(text: string): string {
    return this.#summaries.reduce((rest, summary) => rest.replace(summary, ""), text);
  }

  /** Reports a message that was never streamed, as one delta. */
  say(text: string, phase?: MessagePhase): void {
    if (!text) return;
    this.#response.beginMessage(phase);
    this.#openMessage();
    this.#emitText(text);
  }

  /** Reports a stored message whose response was never read. It counts as read even if it has no text. */
  recoverMessage(text: string, phase?: MessagePhase): void {
    const count = this.messageCount;
    this.say(text, phase);
    this.messageCount = count + 1;
  }

  /** Reports the request of a stored response that was never read. */
  recoverResponse(usage: SdkUsage): void {
    this.responseCount++;
    this.#requests.end(undefined, usage);
  }

  #newResponse(): ModelResponse {
    return new ModelResponse(
      (event) => {
        this.#beginStep();
        this.#emit(event);
      },
      (call, stage, delta) => {
        this.#beginStep();
        this.#onCall(call, stage, delta);
      },
    );
  }

  #beginStep(): void {
    if (this.#hasBegunStep) return;
    this.#hasBegunStep = true;
    this.#requests.open();
    this.#emit({ type: "step_start" });
  }

  /** With a retry policy, the SDK may start again after a response that timed out midway. */
  #startResponse(): void {
    if (this.#hasStarted) this.breakOff();
    this.#hasStarted = true;
    this.#requests.open();
  }

  #addRaw(event: { type?: unknown; choices?: unknown }): void {
    if (Array.isArray(event.choices)) readChatChunk(event as ChatChunk, this.#response);
    else if (typeof event.type !== "string") return;
    else if (event.type.startsWith("response.")) readResponsesEvent(event as ResponsesEvent, this.#response);
    else readAiSdkPart(event as AiSdkPart, this.#response);
  }

  #addDelta({ delta, itemId: id, providerData }: TextEvent): void {
    const response = this.#response;
    const index: unknown = providerData?.output_index;
    // The SDK passes on whatever a Chat Completions server gives as content, so a delta is not always text.
    if (response.summary && response.isSummaryNext) response.summary.text += delta;
    else if (typeof delta === "string") this.#addText(delta, index, id);
    else if (typeof delta === "number") this.#addText(String(delta), index, id);
    else if (delta) {
      this.#hadParts = true;
      readContentParts(delta, (text) => this.#addText(text, index, id), response);
    }
    if (!response.waitingCitations) return;
    for (const citation of response.waitingCitations) response.cite(citation);
    response.waitingCitations = undefined;
  }

  #addText(delta: string, index: unknown, id: string | undefined): void {
    if (!delta) return;
    // Some gateways give every delta a new item id; the output index holds still.
    if (this.#response.opensMessage || (index ?? id) !== this.#messageKey) this.#openMessage(index, id);
    this.#emitText(this.#textPairs.add(delta));
  }

  #openMessage(index?: unknown, id?: string): void {
    this.#emitText(this.#textPairs.flush());
    this.#response.flushReasoning();
    const { phase } = this.#response;
    this.#response.opensMessage = false;
    this.#messageKey = index ?? id;
    this.#streamed.push({ index, id, phase, start: this.text.length });
    this.messageCount++;
    this.#emit(phase ? { type: "message_start", phase } : { type: "message_start" });
  }

  #emitText(delta: string): void {
    if (!delta) return;
    this.text.add(delta);
    this.#emit({ type: "text_delta", delta });
  }

  /** Reports each half of a character that still waits for its other half. */
  #flush(): void {
    this.#emitText(this.#textPairs.flush());
    this.#response.flush();
  }

  #endResponse({ output, usage, providerData }: WholeResponse): void {
    const response = this.#response;
    const messages = output.filter(isAssistantMessage);
    const earlierMessages = this.messageCount - this.#streamed.length;
    this.#flush();
    if (this.#hadParts)
      this.garbled.push({ garbled: messages.map(textOf).join(""), text: this.#textOfResponse() });
    if (response.summary) this.#summaries.push(response.summary.text);
    this.#reportUnstreamed(messages, output);

    const ending = endingOf(response, messages);
    const hasText = this.text.length > this.#start;
    const hasCalls = output.some(({ type }) => LOCAL_CALLS.has(type));
    this.#last = { ending, failure: response.failure, hasText, hasCalls, messages: this.#phased(messages) };
    this.wasRefusedSilently =
      ending === "content_filter" && !hasText && !hasCalls && !messages.some(hasRefusal);
    this.responseCount++;
    this.messageCount = earlierMessages + messages.length;

    response.nameModel(providerData?.model);
    if (response.isFromAiSdk) response.model ??= modelOfItems(output);
    this.#requests.end(response.model, usage);
    this.#awaitNextResponse();
  }

  #awaitNextResponse(): void {
    this.#response = this.#newResponse();
    this.#hasBegunStep = false;
    this.#hasStarted = false;
    this.#streamed = [];
    this.#start = this.text.length;
    this.#hadParts = false;
  }

  /** Some servers put a message, or its citations, only into the finished response. */
  #reportUnstreamed(messages: AssistantMessageItem[], output: object[]): void {
    const wereAllStreamed = this.#hadParts || this.#streamed.length >= messages.length;
    const streamed = this.#streamed.map((entry) => findMessage(entry, messages, output));
    // Where a model's deltas name no message, only their text can match them.
    const unnamedText = !wereAllStreamed && streamed.includes(undefined) ? this.#textOfResponse() : "";
    const wasCitedLive = this.#response.cited.size > 0;
    for (const message of messages) {
      if (!wereAllStreamed && !streamed.includes(message)) {
        const text = this.withoutSummaries(textOf(message));
        if (!unnamedText.includes(text)) this.say(text, phaseOf(message));
      }
      if (!wasCitedLive) this.#citeAnnotations(message);
    }
  }

  #citeAnnotations({ content }: AssistantMessageItem): void {
    const annotations = content.flatMap((part) => part.providerData?.annotations ?? []);
    for (const annotation of annotations) this.#response.cite(readAnnotation(annotation));
  }

  /** `aisdk()` drops the phases and joins neighbouring messages, so there only the stream tells them apart. */
  #phased(messages: AssistantMessageItem[]): PhasedText[] {
    if (messages.some(phaseOf)) return messages.map((item) => ({ text: textOf(item), phase: phaseOf(item) }));
    if (!this.#streamed.some(({ phase }) => phase)) return [];
    const text = this.text.toString();
    return this.#streamed.map(({ phase, start }, index) => {
      const end = this.#streamed[index + 1]?.start;
      return { text: text.slice(start, end), phase };
    });
  }

  #textOfResponse(): string {
    return this.text.toString().slice(this.#start);
  }
}

function findMessage({ index, id }: StreamedMessage, messages: AssistantMessageItem[], output: object[]) {
  return messages.find((message) => message === output[index as number] || (id && message.id === id));
}

/** In a response that calls itself complete, the messages may still say otherwise. */
function endingOf({ ending = "stop" }: ModelResponse, messages: AssistantMessageItem[]): ResponseEnding {
  if (ending !== "stop" && ending !== "unknown") return ending;
  const last = messages.at(-1);
  if (last && hasRefusal(last)) return "content_filter";
  return messages.some(({ status }) => status === "incomplete") ? "length" : ending;
}
