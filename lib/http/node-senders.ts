import type { ServerResponse } from "node:http";
import type { Http2ServerResponse } from "node:http2";
import type { StoredRun } from "../lines/stored-run.js";
import type { RunOutcome } from "../run/outcome.js";
import { cancelIfRefused } from "../sdk/claim.js";
import type { AnyAgent, StreamedRun } from "../sdk/events.js";
import {
  type Destination,
  flushWrites,
  isClosed,
  sendHeaders,
  until,
} from "../streams/piping/destinations.js";
import {
  type ProtocolOptions,
  type Reply,
  type Sendable,
  type SendOptions,
  type StoredRunOptions,
  toReply,
} from "./reply.js";

/** A response of Express, `node:http`, HTTP/2 compatibility, or Fastify's raw reply. */
export type NodeResponse = ServerResponse | Http2ServerResponse;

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
/** Sends a stored run as NDJSON, or status 204 for `undefined`. By default, a client that leaves stops nothing. */
export function sendNdjson(
  stored: StoredRun | undefined,
  response: NodeResponse,
  options?: StoredRunOptions,
): Promise<void>;
export function sendNdjson(run: Sendable, response: NodeResponse, options?: SendOptions): Promise<unknown> {
  return send(run, false, response as ServerResponse, options);
}

/** The twin of {@link sendNdjson} for server-sent events. A reconnect gets status 204, and its run is cancelled. */
export function sendSse<TAgent extends AnyAgent>(
  result: StreamedRun<TAgent>,
  response: NodeResponse,
  options?: SendOptions<TAgent> & ProtocolOptions,
): Promise<RunOutcome<TAgent>>;
/** Sends a stored run as server-sent events, from after the request's `Last-Event-ID` if it has one. */
export function sendSse(
  stored: StoredRun | undefined,
  response: NodeResponse,
  options?: StoredRunOptions & ProtocolOptions,
): Promise<void>;
export function sendSse(run: Sendable, response: NodeResponse, options?: SendOptions): Promise<unknown> {
  return send(run, true, response as ServerResponse, options);
}

async function send(run: Sendable, isSse: boolean, res: ServerResponse, options: SendOptions = {}) {
  cancelIfRefused(run, () => checkResponse(res));
  const { method, headers } = res.req;
  const reply = toReply(run, { isSse, method, lastEventId: headers["last-event-id"] }, options);

  if (isClosed(res)) {
    // A response that has already closed will not say so again.
    reply.leave();
  } else {
    if (reply.status !== 200 && !res.headersSent) res.statusCode = reply.status;
    await sendBody(reply, res);
  }
  return reply.outcome?.();
}

function checkResponse(res: ServerResponse | undefined): void {
  if (typeof res?.setHeader === "function") return;
  throw new TypeError(
    "sendNdjson and sendSse take a Node response. In Fastify, pass reply.raw; for a web Response, use toNdjsonResponse or toSseResponse.",
  );
}

/** Resolves when the response is over. */
function sendBody(reply: Reply, res: ServerResponse): Promise<void> | undefined {
  // The headers and the opening share one packet. From Node 22, `res.cork()` would lose what precedes an `end`.
  const socket = (res as Destination).stream ?? res.socket;
  socket?.cork?.();
  sendHeaders(res, reply.headers);
  const transmission = reply.send?.({
    isPulled: false,
    write: (chunk) => !res.writableEnded && res.write(chunk),
    end: () => res.end(),
    cut: (_error, isStalled) => breakBody(res, isStalled),
  });
  socket?.uncork?.();
  if (!transmission) {
    res.end();
    return undefined;
  }

  return new Promise((resolve) => {
    const onOver = (): void => {
      res.off("drain", transmission.resume).off("close", onOver).off("error", onOver);
      transmission.stop();
      reply.leave();
      resolve();
    };
    // Watch `res`: `req` closes as soon as its body is read, while the client is still there.
    res.on("drain", transmission.resume).on("close", onOver).on("error", onOver);
  });
}

/** Breaks the connection: at once for a client that has stalled, and otherwise after what was written. */
async function breakBody(res: ServerResponse, isStalled: boolean): Promise<void> {
  if (!isStalled) {
    const unwritten = flushWrites(res);
    await until(() => unwritten() === 0);
  }
  res.destroy();
}
