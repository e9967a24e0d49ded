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
import type { Transmission } from "./transmission.js";

/** Options of {@link toNdjsonResponse} and {@link toSseResponse}. */
export interface ResponseOptions<TAgent extends AnyAgent = AnyAgent>
  extends SendOptions<TAgent>,
    Pick<StoredRunOptions, "cancelOnDisconnect"> {
  /** The request being answered. Only it tells of HEAD, of a reconnect, and of a body that is dropped uncancelled. */
  request?: Pick<Request, "method" | "signal"> & Partial<Pick<Request, "headers">>;
  /** Gets a promise that settles when the log and `onEnd` are done, such as for Next.js's `after`. */
  waitUntil?(promise: Promise<void>): unknown;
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
  let settle = (_handled?: Promise<void>): void => {};
  // `waitUntil` is called first, since it can throw, and the run must then be cancelled like any that is refused.
  const lastEventId = cancelIfRefused(run, () => {
    checkCallbacks({ waitUntil });
    if (request?.signal && typeof request.signal.addEventListener !== "function") {
      throw new TypeError("request must be a web Request.");
    }
    const header = request?.headers?.get("last-event-id");
    waitUntil?.(new Promise((resolve) => (settle = resolve)));
    return header;
  });
  try {
    const { status, headers, send, leave, handled } = toReply(
      run,
      isSse,
      options,
      request?.method,
      lastEventId,
    );
    settle(handled);
    return new Response(send ? toBody(send, leave, request?.signal) : null, { status, headers });
  } finally {
    settle();
  }
}

/** `Readable.toWeb` would count chunks against a limit meant for bytes, and read far ahead of a stalled client. */
function toBody(
  send: NonNullable<Reply["send"]>,
  leave: () => void,
  signal?: AbortSignal,
): ReadableStream<Uint8Array> {
  let controller: ReadableStreamDefaultController<Uint8Array>;
  let transmission: Transmission | undefined;
  let _greeting: NodeJS.Immediate | undefined;
  const stop = (): void => {
    signal?.removeEventListener("abort", end);
    transmission?.stop();
    leave();
  };
  const end = (): void => {
    stop();
    controller.close();
  };
  const stream = new ReadableStream<Uint8Array>(
    {
      start(given) {
        controller = given;
      },
      pull() {
        // Next.js sends the headers only with the first chunk, and a browser resends a POST that breaks before them.
        _greeting ??= setImmediate(() => transmission?.greet());
        transmission?.resume();
      },
      cancel: stop,
    },
    { highWaterMark: 0 },
  );
  if (signal?.aborted) end();
  else {
    signal?.addEventListener("abort", end);
    transmission = send({
      isPulled: true,
      write(chunk) {
        controller.enqueue(typeof chunk === "string" ? Buffer.from(chunk) : chunk);
        return false;
      },
      end,
      cut(error) {
        stop();
        controller.error(error);
      },
    });
  }
  return stream;
}
