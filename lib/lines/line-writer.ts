import { encodeRecord } from "../records/encode-record.js";
import { type Encoder, type NdjsonOptions, wireEncoder } from "../records/encoders.js";
import { maskedError } from "../records/to-record.js";
import { checkRunOptions, type Reading, type RunOptions, readRun } from "../run/read-run.js";
import { cancelIfRefused } from "../sdk/claim.js";
import { codeOf } from "../sdk/error-codes.js";
import { toError } from "../sdk/errors.js";
import type { AnyAgent, LastEvent, LiveEvent, StreamedRun } from "../sdk/events.js";
import { bufferLimit } from "../sdk/options.js";
import type { Boundary } from "../wire/records.js";
import { LineQueue } from "./line-queue.js";

/** The options that concern a run and its records, whether it is sent or stored. */
export interface DeliveryOptions<TAgent extends AnyAgent = AnyAgent>
  extends RunOptions<TAgent>,
    NdjsonOptions {}

/**
 * Returns an encoder that never throws. Once `map` has thrown nothing can be redacted, so the only line that
 * follows is a masked error in place of the last.
 *
 * @param stamp gives the fields that every record of this destination has.
 */
export function failSafe<TEvent extends { type: string; error?: Error }>(
  encode: Encoder<TEvent>,
  onFault: (error: Error) => void,
  stamp?: (event: TEvent) => object,
): Encoder<TEvent> {
  let fault: Error | undefined;
  return (event, boundaries) => {
    try {
      if (!fault) return encode(event, boundaries);
    } catch (thrown) {
      fault = toError(thrown);
      onFault(fault);
    }
    if (event.type !== "completed" && event.type !== "error") return undefined;
    // The code of the run's own error must get through: `guardrail_tripped` tells the client to withdraw the text.
    return encodeRecord({ ...maskedError(codeOf(event.error ?? fault)), ...stamp?.(event) });
  };
}

/** Refuses a bad option of {@link readLines}, before there is a run. */
export function checkDeliveryOptions(options: DeliveryOptions): void {
  checkRunOptions(options);
  wireEncoder(options, false);
}

/**
 * Reads a run as lines, each encoded as its event happens. They end on one `completed` or `error`, after the log
 * and `onEnd`. If it throws for an option, the run has been cancelled.
 *
 * @param hasBoundaries a protocol may read the lines.
 */
export function readLines(
  result: StreamedRun,
  options: DeliveryOptions,
  hasBoundaries: boolean,
): Reading & { lines: LineQueue } {
  const lines = cancelIfRefused(result, () => new LineQueue(bufferLimit(options)));
  const encodeOrThrow = cancelIfRefused(result, () => wireEncoder(options, hasBoundaries));
  const encode = failSafe<LiveEvent | LastEvent>(encodeOrThrow, (error) => reading.fail(error));

  /** Returns how many lines are unread, or 0 if the event has given none. */
  function add(event: LiveEvent | LastEvent, boundaries?: Boundary[]): number {
    const line = lines.closed ? undefined : encode(event, boundaries);
    if (line === undefined) return 0;
    lines.push(line);
    return lines.unread;
  }

  const reading: Reading = readRun(result, options, {
    add,
    end(event, boundaries) {
      add(event, boundaries);
      lines.end();
    },
  });
  reading.run.needsOutcome = true;
  return { ...reading, lines };
}
