import type { StoredRun } from "../lines/stored-run.js";
import { cancelIfRefused } from "../sdk/claim.js";
import type { AnyAgent, StreamedRun } from "../sdk/events.js";
import { checkCallbacks } from "../sdk/options.js";
import {
  type ProtocolOptions,
  type Reply,
  type Sendable,
  type SendOptions,
  type StoredRunOptions,
  toReply,
} from "./reply.js";
import type { Body, Transmission } from "./transmission.js";

/** Options of {@link toNdjsonResponse} and {@link toSseResponse}. */
export interface ResponseOptions<TAgent extends AnyAgent = AnyAgent>
  extends SendOptions<TAgent>,
    Pick<StoredRunOptions, "cancelOnDisconnect"> {
  /** The request being answered. Only it tells of HEAD, of a reconnect, and of a body that is dropped uncancelled. */
  request?: (Pick<Request, "method" | "signal"> & Partial<Pick<Request, "headers">>) | undefined;
  /** Gets a promise that settles when the log and `onEnd` are done, such as for Next.js's `after`. */
  waitUntil?: ((promise: Promise<void>) => unknown) | undefined;
}

/**
 * Returns a run as a web `Response` of NDJSON, for Hono, Next.js and the like. The body ends cleanly on one
 * `completed` or `error` line. Cancelling it cancels the run; a stored one only with `cancelOnDisconnect`.
 * `undefined` gets status 204.
 *
 * @throws TypeError if `run` is neither a streamed result nor a stored run, or already has a reader.
 */
export function toNdjsonResponse<TAgent extends AnyAgent>(
  run: StreamedRun<TAgent> | StoredRun | undefined,
  options?: ResponseOptions<TAgent>,
): Response {
  return respond(run, false, options);
}

/** The twin of {@link toNdjsonResponse} for server-sent events. Pass `request`, or a reconnect runs the agent again. */
export function toSseResponse<TAgent extends AnyAgent>(
  run: StreamedRun<TAgent> | StoredRun | undefined,
  options?: ResponseOptions<TAgent> & ProtocolOptions,
): Response {
  return respond(run, true, options);
}

function respond(run: Sendable, isSse: boolean, options: ResponseOptions = {}): Response {
  const { request, waitUntil } = options;
  const lastEventId = cancelIfRefused(run, () => {
    checkCallbacks({ waitUntil });
    if (request?.signal && typeof request.signal.addEventListener !== "function") {
      throw new TypeError("request must be a web Request.");
    }
    return request?.headers?.get("last-event-id");
  });

  // `waitUntil` is called before the run is read, since it can throw, and the run is then refused.
  let settleWith = (_handled?: Promise<void>): void => {};
  const handled = new Promise<void>((resolve) => {
    settleWith = resolve;
  });
  cancelIfRefused(run, () => waitUntil?.(handled));

  let reply: Reply | undefined;
  try {
    reply = toReply(run, { isSse, method: request?.method, lastEventId }, options);
  } finally {
    settleWith(reply?.handled);
  }
  const body = reply.send ? toBody(reply.send, reply.leave, request?.signal) : null;
  return new Response(body, { status: reply.status, headers: reply.headers });
}

/** `Readable.toWeb` would count chunks against a limit meant for bytes, and read far ahead of a stalled client. */
function toBody(
  send: (body: Body) => Transmission,
  leave: () => void,
  signal?: AbortSignal,
): ReadableStream<Uint8Array> {
  let controller: ReadableStreamDefaultController<Uint8Array>;
  let transmission: Transmission | undefined;
  let wasPulled = false;

  const stream = new ReadableStream<Uint8Array>({ start, pull, cancel: stop }, { highWaterMark: 0 });
  if (signal?.aborted) {
    end();
  } else {
    signal?.addEventListener("abort", end);
    transmission = send({ isPulled: true, write, end, cut });
  }
  return stream;

  function start(given: ReadableStreamDefaultController<Uint8Array>): void {
    controller = given;
  }

  function pull(): void {
    // Next.js sends the headers only with the first chunk, and a browser resends a POST that breaks before them.
    if (!wasPulled) setImmediate(() => transmission?.greet());
    wasPulled = true;
    transmission?.resume();
  }

  function write(chunk: string | Uint8Array): boolean {
    controller.enqueue(typeof chunk === "string" ? Buffer.from(chunk) : chunk);
    return false;
  }

  function end(): void {
    stop();
    controller.close();
  }

  function cut(error: Error): void {
    stop();
    controller.error(error);
  }

  function stop(): void {
    signal?.removeEventListener("abort", end);
    transmission?.stop();
    leave();
  }
}
