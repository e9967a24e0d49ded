import { randomUUID } from "node:crypto";
import { type Readable, Writable } from "node:stream";
import { finished, pipeline } from "node:stream/promises";
import { bufferLimit, EventQueue } from "../events/event-queue.js";
import { RunWatcher } from "../events/run-watcher.js";
import { selectEvents } from "../events/to-run-output-events.js";
import type { AnyAgent, RunOutputOptions, StreamedRun } from "../events/types.js";
import { applyMap, checkCallbacks } from "../ndjson/create-ndjson-transform.js";
import { encode } from "../ndjson/encode.js";
import { appendLines } from "./append-lines.js";
import {
  lastLogEvent,
  type RunLogEntry,
  type RunLogEvent,
  type RunLogRecord,
  timed,
  toLogRecord,
} from "./log-records.js";
import { type RunOutcome, toOutcome } from "./outcome.js";
import { toLines } from "./to-lines.js";

/** Options of {@link openRunLog}. */
export interface RunLogOptions extends Pick<RunOutputOptions, "maxBufferedEvents"> {
  /** Also writes each text delta. @defaultValue false */
  textDeltas?: boolean;
  /** Replaces a record, or drops it by returning `undefined`. The record is a plain JSON copy, safe to change. */
  map?: (record: RunLogRecord, event: RunLogEvent) => object | undefined;
}

/** An audit log that any number of runs write to at once. */
export interface RunLog {
  /**
   * Writes a run, and resolves once the destination has taken its last record. A failed run is a record, too.
   * If the run cannot be written, it is cancelled, and this rejects with the cause.
   */
  write<TAgent extends AnyAgent>(
    result: StreamedRun<TAgent>,
    entry?: RunLogEntry,
  ): Promise<RunOutcome<TAgent>>;
  /** Waits for the runs in flight, then ends the destination. Rejects if the destination has failed. */
  close(): Promise<void>;
}

/** Opens a log of runs at full detail. A path is appended to, and created with mode 0600. */
export function openRunLog(
  destination: string | URL | NodeJS.WritableStream,
  options: RunLogOptions = {},
): RunLog {
  return new Log(destination, options);
}

/** The implementation of {@link RunLog}, which the senders also write to. */
export class Log implements RunLog {
  readonly #destination: NodeJS.WritableStream;
  readonly #options: RunLogOptions;
  readonly #limit: number;
  readonly #inFlight = new Map<Writable, Promise<void>>();
  readonly #finished: Promise<void>;
  #failure: Error | undefined;
  #closing: Promise<void> | undefined;

  constructor(destination: string | URL | NodeJS.WritableStream, options: RunLogOptions) {
    const isPath = typeof destination === "string" || destination instanceof URL;
    if (!isPath && typeof destination?.write !== "function") {
      throw new TypeError("openRunLog takes a file path or a Writable.");
    }
    checkCallbacks({ map: options.map });
    this.#options = options;
    this.#limit = bufferLimit(options);
    this.#destination = isPath ? appendLines(destination) : destination;
    this.#finished = finished(this.#destination, { readable: false }).catch((error) => this.#fail(error));
  }

  /** Checks a sender's `log` and `runId`, and returns the function that writes its run. */
  static recorder(
    log: RunLog,
    { runId = randomUUID(), meta }: RunLogEntry,
  ): (run: RunWatcher) => Promise<void> {
    if (!(log instanceof Log)) throw new TypeError("log must be what openRunLog returned.");
    if (typeof runId !== "string" || !runId) throw new TypeError("runId must be a string that is not empty.");
    return (run) =>
      log.#record(run, runId, meta).catch((error) => {
        run.cancel(error);
        throw error;
      });
  }

  async write<TAgent extends AnyAgent>(result: StreamedRun<TAgent>, entry: RunLogEntry = {}) {
    const record = Log.recorder(this, entry);
    const run = new RunWatcher(result);
    await record(run);
    return toOutcome(await run.ended) as RunOutcome<TAgent>;
  }

  close(): Promise<void> {
    this.#closing ??= Promise.allSettled(this.#inFlight.values()).then(async () => {
      this.#destination.end();
      await this.#finished;
      if (this.#failure) throw this.#failure;
    });
    return this.#closing;
  }

  async #record(run: RunWatcher, runId: string, meta: unknown): Promise<void> {
    if (this.#failure) throw this.#failure;
    if (this.#closing)
      throw new Error("The run log is closed, so this run was cancelled. Write before close().");
    const { textDeltas, map } = this.#options;

    const queue = new EventQueue<RunLogEvent>(this.#limit);
    const select = selectEvents({ emitAgentUpdates: true, emitToolCalls: true, emitToolOutputs: true });
    queue.push(timed({ type: "started", format: 1, meta }));
    queue.follow(run, (event) =>
      (event.type === "text_delta" ? textDeltas : select(event)) ? timed(event) : undefined,
    );
    lastLogEvent(run).then((last) => {
      queue.push(last);
      queue.end();
    });

    let fault: Error | undefined;
    const stamp = ({ time }: RunLogEvent) => ({ runId, time });
    const toJson = (event: RunLogEvent) => {
      const json = encode(toLogRecord(event, runId));
      if (!map) return json;
      const mapped = applyMap(map, json, event);
      return mapped && encode({ ...mapped, ...stamp(event) });
    };
    const onFault = (error: Error) => {
      fault = error;
      run.cancel(error);
    };
    await this.#append(toLines(queue, { toJson, onFault, stamp }));
    if (fault) throw fault;
  }

  /** Each run gets a Writable of its own: piping them all into the destination would pile up listeners there. */
  #append(lines: Readable): Promise<void> {
    const share = new Writable({
      write: (chunk, _encoding, done) => {
        this.#destination.write(chunk, (error) => (error ? this.#fail(error) : done()));
      },
    });
    const written = pipeline(lines, share).finally(() => this.#inFlight.delete(share));
    this.#inFlight.set(share, written);
    return written;
  }

  #fail(error: Error): void {
    // A write to a stream that has failed is told only that it was destroyed; the stream has the cause.
    this.#failure ??= (this.#destination as Writable).errored ?? error;
    for (const share of this.#inFlight.keys()) share.destroy(this.#failure);
  }
}
