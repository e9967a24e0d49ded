import { type DeliveryOptions, readLines } from "../lines/line-writer.js";
import type { LineSource } from "../lines/lines.js";
import { linesOf, type StoredLines, type StoredRun } from "../lines/stored-run.js";
import { type Encoding, NDJSON, sse } from "../protocols/encoding.js";
import type { Protocol } from "../protocols/protocol.js";
import { parseEventId, protocolEncoding } from "../protocols/protocol-encoding.js";
import type { RunOutcome } from "../run/outcome.js";
import { EMIT_OPTIONS } from "../run/selection.js";
import { cancelIfRefused } from "../sdk/claim.js";
import { reportError, toError } from "../sdk/errors.js";
import type { AnyAgent, StreamedRun } from "../sdk/events.js";
import { checkDelays, DEFAULT_STALL_MS } from "../sdk/options.js";
import { type Body, type ConnectionOptions, type Transmission, transmit } from "./transmission.js";

/** Options of the senders. */
export interface SendOptions<TAgent extends AnyAgent = AnyAgent>
  extends DeliveryOptions<TAgent>,
    ConnectionOptions {
  /** Lets the run finish for `onEnd` and `log` after the client has left. @defaultValue false */
  continueOnDisconnect?: boolean;
}

/** Options of the senders, for a stored run. */
export interface StoredRunOptions extends ConnectionOptions, Pick<DeliveryOptions, "onError"> {
  /** Stops the run if this client leaves before its end, as a stock Stop button does. @defaultValue false */
  cancelOnDisconnect?: boolean;
}

/** The option that the senders of server-sent events add. */
export interface ProtocolOptions {
  /** Sends this protocol's messages in place of our own records. */
  protocol?: Protocol;
}

/** What a sender is given to send. `undefined` is a run that a store does not have. */
export type Sendable = StreamedRun | StoredRun | undefined;

/** The answer to one request, whatever the kind of response that carries it. */
export interface Reply {
  /** 204 tells an `EventSource` not to reconnect. */
  status: 200 | 204;
  headers: Record<string, string>;
  /** Starts the body. Unset for a response without one. */
  send: ((body: Body) => Transmission) | undefined;
  /** Says that the response is over. If the run is not, its client has left. */
  leave(): void;
  /** Resolves once the log and `onEnd` are done, and never rejects. */
  handled?: Promise<void>;
  outcome?(): Promise<RunOutcome>;
}

/** These shape a run's records or its ending, and a stored run has both already. */
const RUN_OPTIONS = [
  ...Object.values(EMIT_OPTIONS),
  ...[
    "emitUsage",
    "detail",
    "map",
    "holdText",
    "maxBufferedEvents",
    "onEnd",
    "log",
    "runId",
    "meta",
    "toolGraceMs",
    "signal",
    "waitUntil",
  ],
];

/** Decides the answer, and starts to read a fresh run. If it throws for an option, that run is cancelled. */
export function toReply(
  run: Sendable,
  isSse: boolean,
  options: SendOptions & StoredRunOptions & ProtocolOptions,
  method: string | undefined,
  lastEventId: unknown,
): Reply {
  const { heartbeatMs = 15_000, stallTimeoutMs = DEFAULT_STALL_MS, protocol } = options;
  const stored = linesOf(run);
  const id = stored ? (stored.turnId ?? (run as StoredRun).runId) : undefined;
  const isReconnect = isSse && Boolean(lastEventId);
  const lastEvent = isReconnect ? parseEventId(lastEventId) : undefined;
  /** How many records the client has. */
  const after = Math.max(stored?.after ?? 0, lastEvent?.[0] ?? 0);

  const encoding = cancelIfRefused(run, (): Encoding => {
    checkDelays({ heartbeatMs, stallTimeoutMs });
    if (stored) refuseRunOptions(options);
    else if (run && options.cancelOnDisconnect === false)
      throw new TypeError("cancelOnDisconnect is for a stored run. For this one, set continueOnDisconnect.");
    if (protocol === undefined) return isSse ? sse(after) : NDJSON;
    if (!isSse)
      throw new TypeError("A protocol needs server-sent events. Pass it to sendSse or toSseResponse.");
    return protocolEncoding(protocol, {
      id,
      isTurn: Boolean(stored?.turnId),
      after: stored?.after,
      lastEvent,
    });
  });
  const sender = (source: LineSource, onFault: (error: Error) => void) => (body: Body) =>
    transmit(source, encoding, body, { heartbeatMs, stallTimeoutMs }, onFault);

  if (run === undefined) return { status: 204, headers: encoding.headers, send: undefined, leave() {} };
  if (stored) {
    const isOver = cancelRestart(stored, isReconnect) || after >= (stored.total ?? Infinity);
    const source = isOver || method === "HEAD" ? undefined : stored.open(encoding.skipped ?? after);
    const report = (error: unknown) => reportError(toError(error), options.onError);
    let stopsRun = options.cancelOnDisconnect;
    const onFault = (error: Error): void => {
      // We break this connection ourselves, so its client has not left.
      stopsRun = false;
      report(error);
    };
    return {
      status: isOver ? 204 : 200,
      headers: { ...encoding.headers, "Run-Id": encodeURIComponent(id as string), "Run-After": `${after}` },
      send: source && sender(source, onFault),
      leave() {
        // A source has ended both after the run's last line and when the store has cut this follower.
        if (stopsRun && source && !source.ended) stored.stop?.().catch(report);
        source?.close();
      },
    };
  }

  const reading = readLines(run as StreamedRun, options, protocol !== undefined);
  const hasBody = method !== "HEAD" && !isReconnect;
  const leave = (): void => {
    reading.lines.close();
    if (!options.continueOnDisconnect || !hasBody) reading.run.abort("disconnected", "its client left");
  };
  const handled = reading.finish();
  if (!hasBody) leave();
  return {
    status: isReconnect ? 204 : 200,
    headers: encoding.headers,
    send: hasBody ? sender(reading.lines, reading.fail) : undefined,
    leave,
    handled,
    outcome: () => handled.then(reading.outcome),
  };
}

/** Ignored, these would leak what was to be left out, or lose what `onEnd` or a log was to keep. */
function refuseRunOptions(options: SendOptions): void {
  const misplaced = RUN_OPTIONS.find((name) => Reflect.get(options, name) !== undefined);
  if (misplaced)
    throw new TypeError(`${misplaced} belongs to store.start: a sender passes a stored run on as it is.`);
  if (options.continueOnDisconnect === false) {
    throw new TypeError(
      "continueOnDisconnect cannot be false for a stored run. Set cancelOnDisconnect, or call the store's cancel.",
    );
  }
}

/** A reconnect that has reached the route which starts runs would otherwise have its tools run again. */
function cancelRestart({ cancel }: StoredLines, isReconnect: boolean): boolean {
  if (isReconnect) cancel?.();
  return isReconnect && cancel !== undefined;
}
