import type { ServerResponse } from "node:http";
import type { Http2ServerResponse } from "node:http2";
import type { AnyAgent, StreamedRun } from "../events/types.js";
import { deliver, HEADERS, type SendOptions } from "./deliver.js";
import type { RunOutcome } from "./outcome.js";

/**
 * Sends a run as NDJSON on a Node response: Express, `node:http`, HTTP/2 compatibility or Fastify's raw reply.
 *
 * The headers leave at once, and the body ends cleanly on one `completed` or `error` line. A client that leaves
 * cancels the run. Resolves when the response is over; rejects only for a bad argument, with nothing sent.
 */
export async function sendNdjson<TAgent extends AnyAgent>(
  result: StreamedRun<TAgent>,
  response: ServerResponse | Http2ServerResponse,
  options: SendOptions<TAgent> = {},
): Promise<RunOutcome<TAgent>> {
  const res = response as ServerResponse & Partial<Pick<Http2ServerResponse, "stream">>;
  if (typeof res?.setHeader !== "function") {
    throw new TypeError(
      "sendNdjson takes a Node response. In Fastify, pass reply.raw; for a web Response, use toNdjsonResponse.",
    );
  }
  const { body, leave, outcome } = deliver(result, options, res.req.method);

  // A response that has already closed will not say so again, and HTTP/2 shows it only on its stream.
  if (res.destroyed || res.stream?.destroyed || res.writableEnded) {
    leave();
  } else {
    sendHeaders(res);
    await new Promise<void>((resolve) => {
      const done = (): void => {
        res.off("close", done).off("error", done);
        body.unpipe(res);
        if (!body.readableEnded) leave();
        resolve();
      };
      // Watch `res`: `req` closes as soon as its body is read, while the client is still there.
      res.on("close", done).on("error", done);
      if (body.destroyed) res.end();
      else body.pipe(res);
    });
  }
  return outcome as Promise<RunOutcome<TAgent>>;
}

function sendHeaders(res: ServerResponse): void {
  if (!res.headersSent) {
    for (const [name, value] of Object.entries(HEADERS)) {
      if (!res.hasHeader(name)) res.setHeader(name, value);
    }
  }
  // A browser resends a POST whose connection breaks before the first byte, and the tools would run twice.
  res.flushHeaders();
}
