import type { Citation, MessagePhase } from "../../wire/answer.js";
import type { ToolCallName, ToolStage } from "../../wire/tool-calls.js";
import type { Publish } from "../events.js";
import type { SdkUsage } from "../usage.js";
import { PairJoiner } from "./pair-joiner.js";

/** Why a model's response ended, as its provider says. */
export type ResponseEnding = "stop" | "length" | "content_filter" | "unknown" | "failed";

/** Hears of a call while the model is still writing its response. */
export type CallProgress = (call: ToolCallName, stage: ToolStage, delta?: string) => void;

/** What a provider said, inside its stream, of a response that failed. */
export interface ResponseFailure {
  message?: string;
  code?: string | number;
  /** The provider's own JSON. */
  body?: object;
}

/** One response of a model. The reader for its API fills it in, and reports events through it. */
export class ModelResponse {
  /** Unset for a model that sends no raw events. */
  ending: ResponseEnding | undefined;
  /** Empty unless the ending is `"failed"`. */
  readonly failure: ResponseFailure = {};
  /** The provider's own name for the model. */
  model: string | undefined;
  /** The response comes through the SDK's `aisdk()` adapter. */
  isFromAiSdk = false;
  /** The usage in the raw events. It is needed where the SDK throws, since there is then no `response_done`. */
  rawUsage: SdkUsage | undefined;
  /** The id of the block in which the provider sums up the history, and that summary so far. */
  summary: { id: unknown; text: string } | undefined;
  /** The next text delta is a piece of that summary. */
  isSummaryNext = false;
  /** The next text opens a message, whatever id it carries. */
  opensMessage = true;
  /** The phase of the message that the provider announced last. */
  phase: MessagePhase | undefined;
  /** Citations that came in one chunk with their text, and wait for it. */
  waitingCitations: Citation[] | undefined;
  /** The JSON of each citation so far. */
  readonly cited = new Set<string>();
  /** The calls named so far, by whatever the provider's later events know them by. */
  readonly #calls = new Map<unknown, { name: ToolCallName; args: PairJoiner }>();
  readonly #functionIds = new Set<string>();
  readonly #reasoning = new PairJoiner();
  readonly #emit: Publish;
  readonly #onCall: CallProgress;

  constructor(emit: Publish, onCall: CallProgress) {
    this.#emit = emit;
    this.#onCall = onCall;
  }

  /** Notes the model's name, if that is what `model` is. */
  nameModel(model: unknown): void {
    if (typeof model === "string" && model) this.model = model;
  }

  /** Notes that the next text belongs to a new message. */
  beginMessage(phase: unknown): void {
    this.opensMessage = true;
    this.phase = toPhase(phase);
  }

  /** Reports a piece of reasoning, if that is what `delta` is. */
  addReasoning(delta: unknown): void {
    if (typeof delta === "string" && delta) this.#emitReasoning(this.#reasoning.add(delta));
  }

  /** Reports a citation. */
  cite(citation: Citation | undefined): void {
    if (!citation) return;
    this.cited.add(JSON.stringify(citation));
    this.#emit({ type: "citation", citation });
  }

  /** Returns whether a call has been named under this key. */
  hasCall(key: unknown): boolean {
    return this.#calls.has(key);
  }

  /** Reports that the model has begun a call. The SDK runs a repeated one only once, so that is left out. */
  nameCall(key: unknown, name: ToolCallName): void {
    if (name.kind === "function") {
      if (this.#functionIds.has(name.callId)) return;
      this.#functionIds.add(name.callId);
    }
    this.#calls.set(key, { name, args: new PairJoiner() });
    this.#onCall(name, "preparing");
  }

  /** Reports a piece of a call's arguments. */
  addArguments(key: unknown, delta: unknown): void {
    const call = this.#calls.get(key);
    if (call && typeof delta === "string" && delta) this.#emitArguments(call.name, call.args.add(delta));
  }

  /** Reports that a tool which runs at the provider has started or finished. */
  advanceCall(key: unknown, stage: ToolStage): void {
    const call = this.#calls.get(key);
    if (!call) return;
    this.#emitArguments(call.name, call.args.flush());
    this.#onCall(call.name, stage);
  }

  /** Reports half a character that the reasoning has ended on. */
  flushReasoning(): void {
    this.#emitReasoning(this.#reasoning.flush());
  }

  /** Reports half a character that the reasoning or a call's arguments have ended on. */
  flush(): void {
    this.flushReasoning();
    for (const { name, args } of this.#calls.values()) this.#emitArguments(name, args.flush());
  }

  /** Notes that the provider calls the response failed. `error` is its text, or its JSON. A later call replaces nothing. */
  fail(error: unknown): void {
    this.ending = "failed";
    if (!error) return;
    const body: { message?: unknown; code?: unknown } =
      typeof error === "object" ? error : { message: error };
    const { message, code } = body;
    this.failure.body ??= body;
    if (typeof message === "string" && message) this.failure.message ??= message;
    if (typeof code === "string" || typeof code === "number") this.failure.code ??= code;
  }

  #emitReasoning(delta: string): void {
    if (delta) this.#emit({ type: "reasoning_delta", delta });
  }

  #emitArguments(name: ToolCallName, delta: string): void {
    if (delta) this.#onCall(name, "preparing", delta);
  }
}

/** Returns a provider's word for a message's phase, if it is one that we know. */
export function toPhase(phase: unknown): MessagePhase | undefined {
  return phase === "commentary" || phase === "final_answer" ? phase : undefined;
}
