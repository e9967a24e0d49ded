import type { AnyAgent, StreamedRun } from "../events/types.js";
import { deliver, HEADERS, type SendOptions } from "./deliver.js";

/** Options of {@link toNdjsonResponse}. */
export interface ResponseOptions<TAgent extends AnyAgent = AnyAgent> extends SendOptions<TAgent> {
  /** The request being answered. A framework may drop a body without cancelling it, as Hono does for HEAD. */
  request?: Pick<Request, "method" | "signal">;
}

/**
 * Returns a run as a web `Response` of NDJSON, for Hono, Next.js and the like.
 * The body ends cleanly on one `completed` or `error` line, and cancelling it cancels the run.
 *
 * @throws TypeError if `result` is not a streamed result, or already has a reader.
 */
export function toNdjsonResponse<TAgent extends AnyAgent>(
  result: StreamedRun<TAgent>,
  options: ResponseOptions<TAgent> = {},
): Response {
  const { method, signal } = options.request ?? {};
  const { body, leave, outcome } = deliver(result, options, method);
  if (signal?.aborted) leave();
  signal?.addEventListener("abort", leave);
  outcome.then(() => signal?.removeEventListener("abort", leave));

  // Readable.toWeb would count chunks against a limit meant for bytes, and read far ahead of a stalled client.
  const chunks = body[Symbol.asyncIterator]();
  const stream = new ReadableStream<Uint8Array>(
    {
      async pull(controller) {
        // The body never errors: a read fails only because the client has left.
        const chunk = await chunks.next().catch(() => undefined);
        if (chunk?.value) controller.enqueue(chunk.value);
        else controller.close();
      },
      cancel: leave,
    },
    { highWaterMark: 0 },
  );
  return new Response(stream, { headers: HEADERS });
}
