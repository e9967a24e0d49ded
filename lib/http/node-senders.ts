import type { ServerResponse } from "node:http";
import type { Http2ServerResponse } from "node:http2";
import type { StoredRun } from "../delivery/stored-run.js";
import { type Framing, NDJSON, SSE } from "../protocol/framings.js";
import type { RunOutcome } from "../run/outcome.js";
import { cancelIfRefused } from "../sdk/claim.js";
import type { AnyAgent, StreamedRun } from "../sdk/events.js";
import { type ConnectionOptions, type Reply, type SendOptions, toReply } from "./reply.js";
import { type Plan, Transmission } from "./transmission.js";

/** A response of Express, `node:http`, HTTP/2 compatibility, or Fastify's raw reply. */
export type NodeResponse = ServerResponse | Http2ServerResponse;

type Res = ServerResponse & Partial<Pick<Http2ServerResponse, "stream">>;

/**
 * Sends a run as NDJSON on a Node response.
 *
 * The headers leave at once, and the body ends cleanly on one `completed` or `error` line. A client that leaves
 * cancels the run. Resolves when the response is over; rejects only for a bad argument, with nothing sent and
 * the run cancelled.
 */
export function sendNdjson<TAgent extends AnyAgent>(
  result: StreamedRun<TAgent>,
  response: NodeResponse,
  options?: SendOptions<TAgent>,
): Promise<RunOutcome<TAgent>>;
/** Sends a stored run as NDJSON, and resolves when the response is over. A client that leaves stops nothing. */
export function sendNdjson(
  stored: StoredRun,
  response: NodeResponse,
  options?: ConnectionOptions,
): Promise<void>;
export function sendNdjson(
  run: StreamedRun | StoredRun,
  response: NodeResponse,
  options?: SendOptions,
): Promise<unknown> {
  return send(NDJSON, run, response as Res, options);
}

/** The twin of {@link sendNdjson} for server-sent events. A reconnect gets status 204, and its run is cancelled. */
export function sendSse<TAgent extends AnyAgent>(
  result: StreamedRun<TAgent>,
  response: NodeResponse,
  options?: SendOptions<TAgent>,
): Promise<RunOutcome<TAgent>>;
/** Sends a stored run as server-sent events, from after the request's `Last-Event-ID` if it has one. */
export function sendSse(
  stored: StoredRun,
  response: NodeResponse,
  options?: ConnectionOptions,
): Promise<void>;
export function sendSse(
  run: StreamedRun | StoredRun,
  response: NodeResponse,
  options?: SendOptions,
): Promise<unknown> {
  return send(SSE, run, response as Res, options);
}

async function send(framing: Framing, run: StreamedRun | StoredRun, res: Res, options: SendOptions = {}) {
  const request = cancelIfRefused(run, () => {
    if (typeof res?.setHeader !== "function") {
      throw new TypeError(
        "sendNdjson and sendSse take a Node response. In Fastify, pass reply.raw; for a web Response, use toNdjsonResponse or toSseResponse.",
      );
    }
    return { method: res.req.method, lastEventId: res.req.headers["last-event-id"] };
  });
  const reply = toReply(run, framing, options, request);

  // A response that has already closed will not say so again, and HTTP/2 shows it only on its stream.
  if (res.destroyed || res.stream?.destroyed || res.writableEnded) reply.leave();
  else {
    sendHeaders(res, reply);
    if (reply.plan) await transmit(reply.plan, res, reply.leave);
    else res.end();
  }
  return reply.outcome();
}

function sendHeaders(res: Res, { status, headers }: Reply): void {
  if (!res.headersSent) {
    if (status !== 200) res.statusCode = status;
    for (const [name, value] of Object.entries(headers)) {
      if (!res.hasHeader(name)) res.setHeader(name, value);
    }
  }
  // A browser resends a POST whose connection breaks before the first byte, and the tools would run twice.
  res.flushHeaders();
}

/** Resolves when the response is over. */
function transmit(plan: Plan, res: Res, leave: () => void): Promise<void> {
  return new Promise((resolve) => {
    const transmission = new Transmission(plan, {
      write: (chunk) => !res.writableEnded && res.write(chunk),
      end: () => res.end(),
      cut: () => res.destroy(),
      holdsData: () => true,
    });
    const resume = () => transmission.resume();
    const done = (): void => {
      res.off("drain", resume).off("close", done).off("error", done);
      transmission.stop();
      leave();
      resolve();
    };
    // Watch `res`: `req` closes as soon as its body is read, while the client is still there.
    res.on("drain", resume).on("close", done).on("error", done);
  });
}
