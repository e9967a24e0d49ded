import { type DeliveryOptions, readLines } from "../lines/line-writer.js";
import type { LineSource } from "../lines/lines.js";
import { type StoredLines, type StoredRun, storedLinesOf } from "../lines/stored-run.js";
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
  continueOnDisconnect?: boolean | undefined;
}

/** Options of the senders, for a stored run. */
export interface StoredRunOptions extends ConnectionOptions, Pick<DeliveryOptions, "onError"> {
  /** Stops the run if this client leaves before its end, as a stock Stop button does. @defaultValue false */
  cancelOnDisconnect?: boolean | undefined;
}

/** The option that the senders of server-sent events add. */
export interface ProtocolOptions {
  /** Sends this protocol's messages in place of our own records. */
  protocol?: Protocol | undefined;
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

/** What a sender knows of the request. */
export interface RequestFacts {
  isSse: boolean;
  method: string | undefined;
  /** The header that an `EventSource` sends when it reconnects. */
  lastEventId: unknown;
}

type ReplyOptions = SendOptions & StoredRunOptions & ProtocolOptions;

/** What the replies with a fresh run and with a stored one are both made from. */
interface Plan {
  options: ReplyOptions;
  encoding: Encoding;
  isHead: boolean;
  isReconnect: boolean;
  /** How many records the client has. */
  after: number;
}

const DEFAULT_HEARTBEAT_MS = 15_000;

/** These shape a run's records or its ending, and a stored run has both already. */
const RUN_OPTIONS = [
  ...Object.values(EMIT_OPTIONS),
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
];

/** Decides the answer, and starts to read a fresh run. If it throws for an option, that run is cancelled. */
export function toReply(run: Sendable, request: RequestFacts, options: ReplyOptions): Reply {
  const { protocol } = options;
  const stored = storedLinesOf(run);
  const id = stored && (stored.turnId ?? (run as StoredRun).runId);
  const isReconnect = request.isSse && Boolean(request.lastEventId);
  const lastEvent = isReconnect ? parseEventId(request.lastEventId) : undefined;
  const after = Math.max(stored?.after ?? 0, lastEvent?.[0] ?? 0);

  const encoding = cancelIfRefused(run, (): Encoding => {
    checkOptions(run, request, options);
    if (protocol === undefined) return request.isSse ? sse(after) : NDJSON;
    return protocolEncoding(protocol, {
      id,
      isTurn: Boolean(stored?.turnId),
      after: stored?.after,
      lastEvent,
    });
  });
  const plan = { options, encoding, isHead: request.method === "HEAD", isReconnect, after };

  if (run === undefined) return { status: 204, headers: encoding.headers, send: undefined, leave() {} };
  if (stored) return replyWithStoredRun(stored, id as string, plan);
  return replyWithFreshRun(run as StreamedRun, plan);
}

function replyWithFreshRun(result: StreamedRun, plan: Plan): Reply {
  const { options, encoding, isHead, isReconnect } = plan;
  const reading = readLines(result, options, options.protocol !== undefined);
  const handled = reading.finish();
  const hasBody = !isHead && !isReconnect;
  const leave = (): void => {
    reading.lines.close();
    if (!options.continueOnDisconnect || !hasBody) reading.run.abort("disconnected", "its client left");
  };
  if (!hasBody) leave();
  return {
    status: isReconnect ? 204 : 200,
    headers: encoding.headers,
    send: hasBody ? toSender(reading.lines, plan, reading.fail) : undefined,
    leave,
    handled,
    outcome: () => handled.then(reading.outcome),
  };
}

function replyWithStoredRun(stored: StoredLines, id: string, plan: Plan): Reply {
  const { options, encoding, isHead, isReconnect, after } = plan;
  // A reconnect that has reached the route which starts runs would otherwise have its tools run again.
  const isRestart = isReconnect && stored.cancel !== undefined;
  if (isRestart) stored.cancel?.();
  const isOver = isRestart || after >= (stored.total ?? Infinity);
  const source = isOver || isHead ? undefined : stored.open(encoding.skipped ?? after);

  const report = (error: unknown) => reportError(toError(error), options.onError);
  let hasFault = false;
  const onFault = (error: Error): void => {
    hasFault = true;
    report(error);
  };
  const leave = (): void => {
    // The client has not left if we broke the connection, or if the run or the store has ended the lines.
    const hasClientLeft = source !== undefined && !source.ended && !hasFault;
    if (hasClientLeft && options.cancelOnDisconnect) stored.stop?.().catch(report);
    source?.close();
  };
  return {
    status: isOver ? 204 : 200,
    headers: { ...encoding.headers, "Run-Id": encodeURIComponent(id), "Run-After": `${after}` },
    send: source && toSender(source, plan, onFault),
    leave,
  };
}

function toSender(source: LineSource, plan: Plan, onFault: (error: Error) => void): Reply["send"] {
  const { heartbeatMs = DEFAULT_HEARTBEAT_MS, stallTimeoutMs = DEFAULT_STALL_MS } = plan.options;
  return (body) => transmit(source, plan.encoding, body, { heartbeatMs, stallTimeoutMs }, onFault);
}

function checkOptions(run: Sendable, { isSse }: RequestFacts, options: ReplyOptions): void {
  const { heartbeatMs, stallTimeoutMs, protocol, cancelOnDisconnect } = options;
  checkDelays({ heartbeatMs, stallTimeoutMs });
  if (storedLinesOf(run)) {
    refuseRunOptions(options);
  } else if (run && cancelOnDisconnect === false) {
    throw new TypeError("cancelOnDisconnect is for a stored run. For this one, set continueOnDisconnect.");
  }
  if (protocol !== undefined && !isSse) {
    throw new TypeError("A protocol needs server-sent events. Pass it to sendSse or toSseResponse.");
  }
}

/** Ignored, these would leak what was to be left out, or lose what `onEnd` or a log was to keep. */
function refuseRunOptions(options: SendOptions): void {
  const misplaced = RUN_OPTIONS.find((name) => Reflect.get(options, name) !== undefined);
  if (misplaced) {
    throw new TypeError(`${misplaced} belongs to store.start: a sender passes a stored run on as it is.`);
  }
  if (options.continueOnDisconnect === false) {
    throw new TypeError(
      "continueOnDisconnect cannot be false for a stored run. Set cancelOnDisconnect, or call the store's cancel.",
    );
  }
}
