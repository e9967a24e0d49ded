import type { ReadableStreamDefaultReader } from "node:stream/web";
import type { AgentInputItem, RunItem, RunStreamEvent } from "@openai/agents";
import type { RunUsage } from "../wire/answer.js";
import type { ExtractedToolCall } from "../wire/tool-calls.js";
import { claim } from "./claim.js";
import { explainFailure, silentRefusal, toCompleted, trippedGuardrail } from "./endings.js";
import { codeOf, failureKindOf } from "./error-codes.js";
import type { CompletedEvent, Publish, StreamedRun } from "./events.js";
import { repairHistory } from "./models/messages.js";
import {
  abortReason,
  isInputChecked,
  keepQueueOnError,
  mayBeCheckingOutput,
  traceIdOf,
} from "./private-members.js";
import { RunTranslator } from "./run-translator.js";
import { meterSpend, type SpendMeter } from "./spend-meter.js";
import { StateItems } from "./state-items.js";
import { withLostCalls } from "./tools/lost-outputs.js";
import { toUsage } from "./usage.js";

/** What a run had said, done and used by its end, however it ended. */
export interface RunSummary {
  history: AgentInputItem[];
  toolCalls: ExtractedToolCall[];
  usage: RunUsage;
  /** The usage of this run alone. */
  spent: RunUsage;
  partialText: string;
  lastResponseId?: string;
  traceId?: string;
}

/** One streamed run of the SDK, as events and an ending. Use it in this order: `read`, `recover`, `close`. */
export class SdkRun {
  readonly #result: StreamedRun;
  readonly #reader: ReadableStreamDefaultReader<RunStreamEvent>;
  readonly #meter: SpendMeter;
  readonly #items: StateItems;
  readonly #translator: RunTranslator;
  /** How many of the run's responses came before a pause, and so are not in its stream. */
  readonly #earlierResponses: number;
  /** Finished calls and their outputs, which the SDK has left out of the history. */
  #unsaved: AgentInputItem[] = [];

  /** @throws TypeError if `result` is not a streamed result, or already has a reader. */
  constructor(result: StreamedRun, holdText: boolean | undefined, publish: Publish) {
    this.#reader = claim(result);
    this.#result = result;
    keepQueueOnError(result);
    this.#meter = meterSpend(result);
    this.#items = new StateItems(result);
    const scope = {
      meter: this.#meter,
      holdText,
      isCancelled: () => result.cancelled,
      abortReason: () => abortReason(result),
    };
    this.#translator = new RunTranslator(result.state.currentAgent, publish, scope, {
      stored: this.#items.atStart,
      isInputChecked: () => isInputChecked(result),
    });
    this.#earlierResponses = result.interruptions.length > 0 ? result.rawResponses.length : 0;
  }

  /** The SDK's total for the run's context, as it is now. */
  get usage(): RunUsage {
    return toUsage(this.#result.state.usage);
  }

  /** All of the run's text so far, held or not. */
  get text(): string {
    return this.#translator.model.text.toString();
  }

  /** The length of `text`, without joining it. */
  get textLength(): number {
    return this.#translator.model.text.length;
  }

  /** Reads the run as fast as it comes. Nothing is emitted before the caller's next `await`. If this rejects, call `cancel`. */
  async read(): Promise<CompletedEvent> {
    const translator = this.#translator;
    await this.#items.resumeCalls(translator);
    try {
      await this.#translateStream();
    } catch (thrown) {
      throw this.#explain(thrown);
    }
    return toCompleted(this.#result, translator, translator.tools.toolCalls(this.#items.atStart));
  }

  /** Stops the run now, without waiting for its tools. */
  cancel(): void {
    // Rejects if the run has failed, which `read` reports.
    this.#reader.cancel().catch(() => {});
  }

  /**
   * After a failure: waits up to `graceMs` for the tools and guardrails still running, and emits all that the stream lost.
   * @returns the error of a guardrail that has tripped meanwhile. What it blocked must not pass for merely stopped.
   */
  async recover(error: Error, graceMs: number): Promise<Error | undefined> {
    const result = this.#result;
    const translator = this.#translator;
    this.#items.recoverLost(translator, error);
    translator.model.breakOff();
    const mayBeChecking = graceMs > 0 && (!isInputChecked(result) || mayBeCheckingOutput(result));
    // Even if `graceMs` is 0, tools that heed the abort end before the timer fires, and the SDK then stores every output.
    if (translator.tools.isBusy || mayBeChecking) {
      await waitAtMost(result.completed, graceMs);
      this.#items.recoverLost(translator, error);
    }
    this.#unsaved = translator.tools.recoverOutputs({
      error: result.error,
      abortReason: abortReason(result),
      rejections: result.toolInputGuardrailResults.flatMap(({ output: { behavior } }) =>
        behavior.type === "rejectContent" ? behavior.message : [],
      ),
    });
    return graceMs > 0 && codeOf(error) !== "guardrail_tripped" ? trippedGuardrail(result) : undefined;
  }

  /** Lets go of the run's agents and tools, and drops any text that is still held. */
  close(): void {
    this.#translator.tools.close();
    this.#translator.hold.end(false);
  }

  /** Returns the run's items so far in their order, but for the first `count`. Those that were recovered are among them. */
  itemsFrom(count: number): RunItem[] {
    const { reported } = this.#translator.tools;
    return reported.size > count ? [...reported.keys()].slice(count) : [];
  }

  /** Returns the SDK's items with the text that the provider really sent. */
  repair(items: AgentInputItem[]): AgentInputItem[] {
    return repairHistory(items, this.#translator.model.garbled);
  }

  /** Sums up a run that has been closed. */
  summarize(completed: CompletedEvent | undefined): RunSummary {
    const result = this.#result;
    const { tools } = this.#translator;
    const { atStart } = this.#items;
    return {
      history: completed?.history ?? this.#historySoFar(),
      toolCalls: completed?.toolCalls ?? tools.toolCalls(atStart),
      usage: completed?.usage ?? this.usage,
      spent: this.#meter.spent(),
      partialText: this.text,
      // The SDK's stand-in, for a provider that gives none.
      lastResponseId: result.lastResponseId === "FAKE_ID" ? undefined : result.lastResponseId,
      traceId: traceIdOf(result),
    };
  }

  async #translateStream(): Promise<void> {
    const translator = this.#translator;
    const { model, tools } = translator;
    for (let next = await this.#reader.read(); !next.done; next = await this.#reader.read()) {
      const event = next.value;
      // The state is ahead of the stream, where a handoff can wait behind many outputs.
      if (event.type === "run_item_stream_event") tools.follow(this.#result.state.currentAgent);
      else if (event.type === "agent_updated_stream_event") this.#items.recoverFiltered(tools);
      translator.add(event);
      // The SDK takes a refusal without words for no answer, and would ask again until it runs out of turns.
      if (model.wasRefusedSilently && !this.#hasLaterResponse()) throw silentRefusal();
    }
  }

  /** If we began to read late, the SDK may have responses that we have not come to yet. */
  #hasLaterResponse(): boolean {
    const responsesRead = this.#earlierResponses + this.#translator.model.responseCount;
    return this.#result.rawResponses.length > responsesRead;
  }

  #explain(thrown: unknown): Error {
    const { model, requests } = this.#translator;
    // The SDK counts a turn just before its request. An error from a hook or from `instructions` finds none open.
    const wasInRequest = this.#result.currentTurn > this.#result.rawResponses.length;
    const error = explainFailure(thrown, model, wasInRequest);
    if (wasInRequest && failureKindOf(error)) requests.noteFailure();
    return error;
  }

  #historySoFar(): AgentInputItem[] {
    const items = [...this.#items.atStart, ...this.#translator.tools.reported.keys()];
    return withLostCalls(this.repair(this.#result.history), this.#unsaved, items);
  }
}

/** Resolves once `promise` has settled, or after `limitMs`. */
function waitAtMost(promise: Promise<unknown>, limitMs: number): Promise<void> {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, limitMs);
    const settle = () => {
      clearTimeout(timer);
      resolve();
    };
    promise.then(settle, settle);
  });
}
