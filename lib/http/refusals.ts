import type { IncomingMessage } from "node:http";
import type { Http2ServerRequest } from "node:http2";
import { printStack } from "../sdk/errors.js";
import type { NodeResponse } from "./node-senders.js";

/**
 * Answers a request that has thrown with one plain sentence, and with a code in the header `Refusal-Code`.
 * An error that is not marked `expose: true` is printed, and answered as a 500 that says nothing of it.
 *
 * @param _next is never called. Express knows error middleware by its four parameters.
 * @example app.use(sendRefusal); // after the routes
 */
export function sendRefusal(
  error: unknown,
  _request: IncomingMessage | Http2ServerRequest,
  response: NodeResponse,
  _next?: unknown,
): void {
  if (response.headersSent) {
    printStack(error);
    // A clean end would pass for a whole answer.
    if (!response.writableEnded) response.destroy();
    return;
  }
  const { text, status, headers } = toRefusal(error);
  response.writeHead(status, { ...headers, "Content-Length": Buffer.byteLength(text) }).end(text);
}

/** Returns what {@link sendRefusal} sends as a web `Response`, for Hono, Next.js and the like. */
export function toRefusalResponse(error: unknown): Response {
  const { text, ...init } = toRefusal(error);
  return new Response(text, init);
}

function toRefusal(error: unknown): { text: string; status: number; headers: Record<string, string> } {
  const [status, code, text] = describe(error);
  // A refusal's own message is for the user, and its cause says what went wrong.
  if (status >= 500) printStack(code === "server_error" ? error : ((error as Error).cause ?? error));
  const headers = {
    "Content-Type": "text/plain; charset=utf-8",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
    "Refusal-Code": code,
  };
  return { text, status, headers };
}

function describe(error: unknown): [status: number, code: string, text: string] {
  const { expose, status, code, type, message } = Object(error);
  // A provider's error has a `status` and a `code` too, and only `expose` says that a message is fit to send.
  if (expose !== true || !Number.isInteger(status) || status < 400 || status > 599)
    return [500, "server_error", "Something went wrong on the server."];
  // These two are body-parser's, whose messages are written for developers.
  if (type === "entity.too.large") return [status, "too_large", "The request is too large."];
  if (type === "entity.parse.failed") return [status, "invalid_request", "The request is not valid JSON."];
  const hasCode = typeof code === "string" && /^[a-z_]+$/.test(code);
  return [status, hasCode ? code : status === 413 ? "too_large" : "invalid_request", String(message)];
}
