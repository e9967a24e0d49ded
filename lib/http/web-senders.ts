import type { StoredRun } from "../delivery/stored-run.js";
import { type Framing, NDJSON, SSE } from "../protocol/framings.js";
import { checkCallbacks } from "../run/options.js";
import { cancelIfRefused } from "../sdk/claim.js";
import type { AnyAgent, StreamedRun } from "../sdk/events.js";
import { type SendOptions, toReply } from "./reply.js";
import { type Plan, Transmission } from "./transmission.js";

/** Options of {@link toNdjsonResponse} and {@link toSseResponse}. */
export interface ResponseOptions<TAgent extends AnyAgent = AnyAgent> extends SendOptions<TAgent> {
  /** The request being answered. Only it tells of HEAD, of a reconnect, and of a body that is dropped uncancelled. */
  request?: Pick<Request, "method" | "signal"> & Partial<Pick<Request, "headers">>;
  /** Gets a promise that settles when the log and `onEnd` are done, such as for Next.js's `after`. */
  waitUntil?(promise: Promise<void>): unknown;
}

/**
 * Returns a run as a web `Response` of NDJSON, for Hono, Next.js and the like. The body ends cleanly on one
 * `completed` or `error` line. Cancelling it cancels the run, unless that is a stored one.
 *
 * @throws TypeError if `run` is neither a streamed result nor a stored run, or already has a reader.
 */
export function toNdjsonResponse<TAgent extends AnyAgent>(
  run: StreamedRun<TAgent> | StoredRun,
  options?: ResponseOptions<TAgent>,
): Response {
  return respond(NDJSON, run, options);
}

/** The twin of {@link toNdjsonResponse} for server-sent events. Pass `request`, or a reconnect runs the agent again. */
export function toSseResponse<TAgent extends AnyAgent>(
  run: StreamedRun<TAgent> | StoredRun,
  options?: ResponseOptions<TAgent>,
): Response {
  return respond(SSE, run, options);
}

function respond(framing: Framing, run: StreamedRun | StoredRun, options: ResponseOptions = {}): Response {
  // Called first, since it can throw, and the run must then be cancelled like any that is refused.
  let settle = (_handled?: Promise<void>): void => {};
  const request = cancelIfRefused(run, () => {
    const { request, waitUntil } = options;
    checkCallbacks({ waitUntil });
    if (request?.signal && typeof request.signal.addEventListener !== "function") {
      throw new TypeError("request must be a web Request.");
    }
    const lastEventId = request?.headers?.get("last-event-id");
    waitUntil?.(
      new Promise((resolve) => {
        settle = resolve;
      }),
    );
    return { method: request?.method, lastEventId };
  });
  try {
    const { status, headers, plan, leave, handled } = toReply(run, framing, options, request);
    settle(handled);
    return new Response(plan ? toBody(plan, leave, options.request?.signal) : null, { status, headers });
  } finally {
    settle();
  }
}

/** `Readable.toWeb` would count chunks against a limit meant for bytes, and read far ahead of a stalled client. */
function toBody(plan: Plan, leave: () => void, signal?: AbortSignal): ReadableStream<Uint8Array> {
  let controller: ReadableStreamDefaultController<Uint8Array>;
  let transmission: Transmission | undefined;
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
      pull: () => transmission?.resume(),
      cancel: stop,
    },
    { highWaterMark: 0 },
  );
  const body = {
    write(chunk: string | Uint8Array) {
      controller.enqueue(typeof chunk === "string" ? Buffer.from(chunk) : chunk);
      return false;
    },
    end,
    cut() {
      stop();
      controller.error(new Error(`The client took nothing for ${plan.stallTimeoutMs} ms (stallTimeoutMs).`));
    },
    holdsData: () => false,
  };
  if (signal?.aborted) end();
  else {
    signal?.addEventListener("abort", end);
    transmission = new Transmission(plan, body, true);
  }
  return stream;
}
