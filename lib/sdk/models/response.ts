import type { Citation } from "../../wire/answer.js";
import type { ToolCallName, ToolStage } from "../../wire/tool-calls.js";
import type { Publish } from "../events.js";
import type { SdkUsage } from "../usage.js";

/** Why a model's response ended, by its provider's word. */
export type ResponseEnding = "stop" | "length" | "content_filter" | "unknown" | "failed";

/** Hears of a call while the model is still writing its response. */
export type CallProgress = (call: ToolCallName, stage: ToolStage, delta?: string) => void;

/** One response of a model, as the translator for its kind fills it in. */
export class ModelResponse {
  /** Unset for a model that sends no raw events. */
  ending: ResponseEnding | undefined;
  /** The provider's message, if it gave one with the ending `"failed"`. */
  failure: string | undefined;
  failureCode: string | number | undefined;
  /** The provider's own JSON for that failure. */
  failureBody: object | undefined;
  /** What a response cost that the SDK throws for. Its stream then has no `response_done`. */
  unfinishedUsage: SdkUsage | undefined;
  /** The id of the block in which the provider sums up the history, and that summary so far. */
  summary: { id: unknown; text: string } | undefined;
  /** The next text delta is a piece of that summary. */
  skipsDelta = false;
  /** The next text opens a message, whatever id it carries. */
  opensMessage = true;
  /** The calls named so far, by whatever the provider's later events know them by. */
  readonly calls = new Map<unknown, ToolCallName>();
  /** Citations that came in one chunk with their text, and wait for it. */
  waitingCitations: Citation[] | undefined;
  /** The JSON of each citation so far. */
  readonly cited = new Set<string>();
  readonly #functionIds = new Set<string>();
  readonly #emit: Publish;
  readonly #onCall: CallProgress;

  constructor(emit: Publish, onCall: CallProgress) {
    this.#emit = emit;
    this.#onCall = onCall;
  }

  /** Reports a piece of reasoning, if that is what `delta` is. */
  reason(delta: unknown): void {
    if (typeof delta === "string" && delta) this.#emit({ type: "reasoning_delta", delta });
  }

  /** Reports a citation. */
  cite(citation: Citation | undefined): void {
    if (!citation) return;
    this.cited.add(JSON.stringify(citation));
    this.#emit({ type: "citation", citation });
  }

  /** Reports that the model has begun a call. The SDK runs a repeated one only once, so that is left out. */
  nameCall(key: unknown, call: ToolCallName): void {
    if (call.kind === "function" && this.#functionIds.has(call.callId)) return;
    if (call.kind === "function") this.#functionIds.add(call.callId);
    this.calls.set(key, call);
    this.#onCall(call, "preparing");
  }

  /** Reports a piece of a call's arguments. */
  addArguments(key: unknown, delta: unknown): void {
    const call = this.calls.get(key);
    if (call && typeof delta === "string" && delta) this.#onCall(call, "preparing", delta);
  }

  /** Reports that a tool which runs at the provider has started or finished. */
  advanceCall(key: unknown, stage: ToolStage): void {
    const call = this.calls.get(key);
    if (call) this.#onCall(call, stage);
  }

  /** Notes that the provider calls the response failed. `error` is its text, or an object with a `message`. */
  fail(error: unknown): void {
    const { message, code } = (typeof error === "string" ? { message: error } : (error ?? {})) as Record<
      string,
      unknown
    >;
    this.ending = "failed";
    if (typeof error === "object" && error !== null) this.failureBody ??= error;
    if (typeof message === "string" && message) this.failure ??= message;
    if (typeof code === "string" || typeof code === "number") this.failureCode ??= code;
  }
}
