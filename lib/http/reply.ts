import { Delivery, type DeliveryOptions } from "../delivery/delivery.js";
import { linesOf, parseCount, type StoredLines, type StoredRun } from "../delivery/stored-run.js";
import type { Framing } from "../protocol/framings.js";
import type { LineSource } from "../protocol/lines.js";
import { checkDelays, DEFAULT_STALL_MS } from "../run/options.js";
import type { RunOutcome } from "../run/outcome.js";
import { cancelIfRefused } from "../sdk/claim.js";
import type { AnyAgent, StreamedRun } from "../sdk/events.js";
import type { Plan } from "./transmission.js";

/** The options that concern the connection. They are all that a sender takes with a `StoredRun`. */
export interface ConnectionOptions {
  /** Writes a heartbeat after this long without a line; 0 turns it off. @defaultValue 15,000 */
  heartbeatMs?: number;
  /** Disconnects a client that takes none of its waiting data for this long; 0 turns it off. @defaultValue 60,000 */
  stallTimeoutMs?: number;
}

/** Options of the senders. */
export interface SendOptions<TAgent extends AnyAgent = AnyAgent>
  extends DeliveryOptions<TAgent>,
    ConnectionOptions {
  /** Lets the run finish for `onEnd` and `log` after the client has left. @defaultValue false */
  continueOnDisconnect?: boolean;
}

/** What matters of the request. */
export interface RequestFacts {
  method?: string;
  lastEventId?: unknown;
}

/** The answer to one request, whatever the kind of response that carries it. */
export interface Reply {
  /** 204 tells an `EventSource` not to reconnect. */
  status: 200 | 204;
  headers: Record<string, string>;
  /** Unset for a response without a body. */
  plan?: Plan;
  /** Says that the response is over. If the run is not, its client has left. */
  leave(): void;
  /** Resolves once the log and `onEnd` are done, and never rejects. */
  handled: Promise<void>;
  outcome(): Promise<RunOutcome | undefined>;
}

/** Decides the answer, and starts a fresh run's delivery. If it throws for an option, that run is cancelled. */
export function toReply(
  run: StreamedRun | StoredRun,
  framing: Framing,
  options: SendOptions,
  { method, lastEventId }: RequestFacts,
): Reply {
  const timing = cancelIfRefused(run, () => {
    const { heartbeatMs = 15_000, stallTimeoutMs = DEFAULT_STALL_MS } = options;
    checkDelays({ heartbeatMs, stallTimeoutMs });
    return { heartbeatMs, stallTimeoutMs };
  });
  // The last three keep caches, proxies and browsers from holding lines back.
  const headers = {
    "Content-Type": framing.contentType,
    "Cache-Control": "no-store, no-transform",
    "X-Accel-Buffering": "no",
    "X-Content-Type-Options": "nosniff",
  };
  const request = {
    isHead: method === "HEAD",
    lastEventId: framing.reconnects && lastEventId ? lastEventId : undefined,
    plan: (source: LineSource, before: number) => ({ source, before, framing, ...timing }),
    headers,
  };
  const stored = linesOf(run);
  return stored
    ? replyFromStore((run as StoredRun).runId, stored, options, request)
    : replyLive(run as StreamedRun, options, request);
}

interface Asked {
  isHead: boolean;
  /** Set if this is a client that reconnects. */
  lastEventId: unknown;
  headers: Record<string, string>;
  plan(source: LineSource, before: number): Plan;
}

function replyLive(
  result: StreamedRun,
  options: SendOptions,
  { isHead, lastEventId, headers, plan }: Asked,
): Reply {
  const delivery = new Delivery(result, options);
  const hasBody = !isHead && !lastEventId;
  const leave = (): void => {
    delivery.lines.close();
    if (!options.continueOnDisconnect || !hasBody) delivery.run.abort("disconnected", "its client left");
  };
  const handled = delivery.start();
  if (!hasBody) leave();
  return {
    status: lastEventId ? 204 : 200,
    headers,
    plan: hasBody ? plan(delivery.lines, 0) : undefined,
    leave,
    handled,
    outcome: () => handled.then(() => delivery.outcome()),
  };
}

function replyFromStore(runId: string, stored: StoredLines, options: SendOptions, asked: Asked): Reply {
  // Ignored, these would leak what a `map` was to redact, or lose what `onEnd` or a log was to keep.
  const misplaced = (["map", "onEnd", "log"] as const).find((name) => options[name]);
  if (misplaced)
    throw new TypeError(`${misplaced} belongs to store.start: a sender passes a stored run on as it is.`);

  // A reconnect that has reached the route which starts runs would otherwise have its tools run again.
  const isRestart = Boolean(asked.lastEventId && stored.cancel);
  if (isRestart) stored.cancel?.();
  const after = Math.max(stored.after, parseCount(asked.lastEventId) ?? 0);
  const isOver = isRestart || after >= (stored.total ?? Infinity);
  const plan = isOver || asked.isHead ? undefined : asked.plan(stored.open(after), after);
  return {
    status: isOver ? 204 : 200,
    headers: {
      ...asked.headers,
      "Run-Id": encodeURIComponent(runId),
      ...(after > 0 && { "Run-After": `${after}` }),
    },
    plan,
    leave: () => plan?.source.close(),
    handled: Promise.resolve(),
    outcome: async () => undefined,
  };
}
