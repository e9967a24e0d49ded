import { Readable } from "node:stream";
import type { ReadableStream, ReadableStreamDefaultReader } from "node:stream/web";
import type { RunStreamEvent } from "@openai/agents";
import { toCompleted } from "./completed.js";
import { toError } from "./errors.js";
import { ModelEvents } from "./model-events.js";
import { ToolLedger } from "./tool-ledger.js";
import type { LastEvent, LiveEvent, StreamedRun } from "./types.js";

/** Reads a run as fast as it comes, whatever its consumers do, and tells them of every event. */
export class RunWatcher {
  /** Resolves with the run's last event, after every live one. It never rejects. */
  readonly ended: Promise<LastEvent>;
  /** The run's tool calls. */
  readonly tools: ToolLedger;
  readonly #reader: ReadableStreamDefaultReader<RunStreamEvent>;
  readonly #listeners: ((event: LiveEvent) => void)[] = [];
  #cancelledWith: Error | undefined;

  /** @throws TypeError if `result` is not a streamed result, or already has a reader. */
  constructor(result: StreamedRun) {
    this.#reader = claim(result);
    this.tools = new ToolLedger(result, this.#emit);
    this.ended = this.#read(result);
  }

  /** Adds a listener. One that is added in the tick that made the watcher misses nothing. */
  listen(listener: (event: LiveEvent) => void): void {
    this.#listeners.push(listener);
  }

  /** Stops the run now, without waiting for its tools, and ends it on `error`. Does nothing after the end. */
  cancel(error: Error): void {
    this.#cancelledWith ??= error;
    // Rejects if the run has failed, which `ended` reports.
    this.#reader.cancel().catch(() => {});
  }

  readonly #emit = (event: LiveEvent): void => {
    for (const listener of this.#listeners) listener(event);
  };

  async #read(result: StreamedRun): Promise<LastEvent> {
    const model = new ModelEvents(this.#emit);
    try {
      for (let next = await this.#reader.read(); !next.done; next = await this.#reader.read()) {
        const event = next.value;
        if (event.type === "raw_model_stream_event") {
          model.add(event.data);
        } else if (event.type === "run_item_stream_event") {
          this.tools.add(event.item);
        } else if (event.type === "agent_updated_stream_event") {
          this.tools.recoverFiltered();
          this.#emit({ type: "agent_updated", agent: event.agent });
        }
      }
      if (this.#cancelledWith) throw this.#cancelledWith;
      return toCompleted(result, this.tools.toolCalls(), model.finishReason);
    } catch (thrown) {
      const error = toError(thrown);
      this.cancel(error);
      this.tools.recoverLost();
      return { type: "error", error };
    }
  }
}

/** Takes the stream's lock for good, so that a second adapter is refused instead of seeing an empty run. */
function claim(result: StreamedRun): ReadableStreamDefaultReader<RunStreamEvent> {
  if (typeof result?.toStream !== "function") {
    throw new TypeError(
      result instanceof Promise
        ? "Expected a streamed run but got a promise. Is an `await` missing before run(agent, input, { stream: true })?"
        : "Expected a streamed run. Pass the result of `await run(agent, input, { stream: true })`.",
    );
  }
  const stream = result.toStream() as ReadableStream<RunStreamEvent>;
  if (stream.locked || Readable.isDisturbed(stream as never)) {
    throw new TypeError(
      "This run is locked or already consumed: it was adapted before, or something else has read it. A run can be read only once, so adapt it once and share the events, or start a new run.",
    );
  }
  // Without this the SDK drops its queue on an error, and text that was in it is stored nowhere else.
  (result as { _preserveQueuedItemsOnError?(): void })._preserveQueuedItemsOnError?.();
  return stream.getReader();
}
