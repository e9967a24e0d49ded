import type { IncomingMessage } from "node:http";
import type { Http2ServerRequest } from "node:http2";
import { printStack } from "../sdk/errors.js";
import type { NodeResponse } from "./node-senders.js";

const SERVER_ERROR = { status: 500, code: "server_error", text: "Something went wrong on the server." };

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
  const exposed = describeExposed(error);
  const { status, code, text } = exposed ?? SERVER_ERROR;
  if (!exposed) printStack(error);
  // A refusal's own message is for the user, and its cause says what went wrong.
  else if (status >= 500) printStack((error as Error).cause ?? error);
  const headers = {
    "Content-Type": "text/plain; charset=utf-8",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
    "Refusal-Code": code,
  };
  return { text, status, headers };
}

/** Returns what to say of an error that is fit to send, and `undefined` for any other. */
function describeExposed(error: unknown): typeof SERVER_ERROR | undefined {
  const { expose, status, code, type, message } = Object(error);
  // A provider's error has a `status` and a `code` too, and only `expose` says that a message is fit to send.
  const isErrorStatus = Number.isInteger(status) && status >= 400 && status <= 599;
  if (expose !== true || !isErrorStatus) return undefined;

  const usualCode = status === 413 ? "too_large" : "invalid_request";
  // These two are body-parser's, whose messages are written for developers.
  if (type === "entity.too.large") return { status, code: usualCode, text: "The request is too large." };
  if (type === "entity.parse.failed")
    return { status, code: usualCode, text: "The request is not valid JSON." };
  const hasOwnCode = typeof code === "string" && /^[a-z_]+$/.test(code);
  return { status, code: hasOwnCode ? code : usualCode, text: String(message) };
}
