import type { ReadableStreamDefaultReader } from "node:stream/web";
import type { AgentInputItem, RunItem, RunStreamEvent } from "@openai/agents";
import type { RunUsage } from "../protocol/answer.js";
import type { ExtractedToolCall } from "../protocol/tool-calls.js";
import { claim } from "./claim.js";
import { explainFailure, toCompleted, trippedGuardrail } from "./endings.js";
import { codeOf } from "./error-codes.js";
import type { CompletedEvent, Emit, StreamedRun } from "./events.js";
import { repairHistory } from "./models/messages.js";
import { abortReason, checkPrivateMembers, keepQueueOnError, traceIdOf } from "./private-members.js";
import { RunTranslator } from "./run-translator.js";
import { SpendMeter } from "./spend-meter.js";
import { StoredItems } from "./stored-items.js";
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

/** One streamed run of the SDK, as live events and a last word. Use it in this order: `read`, `recover`, `close`. */
export class SdkRun {
  readonly #result: StreamedRun;
  readonly #reader: ReadableStreamDefaultReader<RunStreamEvent>;
  readonly #emit: Emit;
  readonly #meter: SpendMeter;
  /** Unset if the installed SDK cannot be read. */
  #watch: { stored: StoredItems; translator: RunTranslator } | undefined;
  /** Finished calls and their outputs, which the SDK has left out of the history. */
  #unsaved: RunItem[] = [];

  /** @throws TypeError if `result` is not a streamed result, or already has a reader. */
  constructor(result: StreamedRun, emit: Emit) {
    this.#reader = claim(result);
    this.#result = result;
    this.#emit = emit;
    this.#meter = new SpendMeter(result.state.usage);
  }

  /** Reads the run as fast as it comes. Nothing is emitted before the caller's next `await`. */
  async read(): Promise<CompletedEvent> {
    const result = this.#result;
    checkPrivateMembers(result);
    keepQueueOnError(result);
    const stored = new StoredItems(result);
    const scope = { meter: this.#meter, isCancelled: () => result.cancelled };
    const translator = new RunTranslator(this.#emit, scope, stored.atStart);
    translator.begin(result.state.currentAgent);
    const { model, tools } = translator;
    this.#watch = { stored, translator };
    await stored.resumeCalls(tools);

    try {
      for (let next = await this.#reader.read(); !next.done; next = await this.#reader.read()) {
        const event = next.value;
        // The state is ahead of the stream, where a handoff can wait behind many outputs.
        if (event.type === "run_item_stream_event") tools.follow(result.state.currentAgent);
        else if (event.type === "agent_updated_stream_event") stored.recoverFiltered(tools);
        translator.add(event);
      }
    } catch (thrown) {
      throw explainFailure(thrown, model.last);
    }
    return toCompleted(result, model, tools.toolCalls(stored.atStart));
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
    if (!this.#watch) return undefined;
    const { stored, translator } = this.#watch;
    const result = this.#result;
    stored.recoverLost(translator, this.#meter, error);
    const { inputGuardrails, outputGuardrails } = result.state.currentAgent;
    if (graceMs > 0 && (translator.tools.isBusy || inputGuardrails.length + outputGuardrails.length > 0)) {
      await settledOrLate(result.completed, graceMs);
      stored.recoverLost(translator, this.#meter, error);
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

  /** Lets go of the run's agents and tools. */
  close(): Promise<void> {
    this.#watch?.translator.tools.close();
    return this.#meter.close();
  }

  /** Sums up a run that has been closed. */
  summarize(completed: CompletedEvent | undefined): RunSummary {
    const result = this.#result;
    const { stored, translator } = this.#watch ?? {};
    // Without its id, a call is accepted by a provider even though its reasoning item is gone.
    const unsaved = this.#unsaved.map(({ rawItem: { id: _, ...item } }) => item as AgentInputItem);
    return {
      history: completed?.history ?? [
        ...repairHistory(result.history, translator?.model.garbled ?? []),
        ...unsaved,
      ],
      toolCalls: completed?.toolCalls ?? translator?.tools.toolCalls(stored?.atStart ?? []) ?? [],
      usage: completed?.usage ?? toUsage(result.state.usage),
      spent: this.#meter.spent,
      partialText: translator?.model.text.toString() ?? "",
      // The SDK's stand-in, for a provider that gives none.
      lastResponseId: result.lastResponseId === "FAKE_ID" ? undefined : result.lastResponseId,
      traceId: traceIdOf(result),
    };
  }
}

function settledOrLate(promise: Promise<unknown>, limitMs: number): Promise<void> {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, limitMs);
    const settle = () => {
      clearTimeout(timer);
      resolve();
    };
    promise.then(settle, settle);
  });
}
