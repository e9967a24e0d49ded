import { once } from "node:events";
import http from "node:http";
import http2 from "node:http2";
import { text } from "node:stream/consumers";
import { getRequestListener } from "@hono/node-server";
import compression from "compression";
import express from "express";
import Fastify from "fastify";
import { Hono } from "hono";
import { sendNdjson, sendSse, toNdjsonResponse, toSseResponse } from "run-output-stream";
import { parseLines } from "./observe.js";
import { defer, listen } from "./resources.js";
import { deferred } from "./script.js";

const sender = (options) => (options?.sse ? sendSse : sendNdjson);

const viaExpress = (app, begin, options) =>
  http.createServer(
    app.use(express.json()).all("/", async (_req, res) => sender(options)(await begin(res), res, options)),
  );

/** Each makes a server that answers with the run from `begin(res)`; with the option `sse`, in that framing. */
export const frameworks = {
  "node:http": (begin, options) =>
    http.createServer(async (_req, res) => sender(options)(await begin(res), res, options)),
  "HTTP/2": (begin, options) =>
    http2.createServer(async (_req, res) => sender(options)(await begin(res), res, options)),
  Express: (begin, options) => viaExpress(express(), begin, options),
  "Express with compression()": (begin, options) =>
    viaExpress(express().use(compression({ filter: () => true, threshold: 0 })), begin, options),
  async Fastify(begin, options) {
    const app = Fastify().all("/", async (_request, reply) => {
      const result = await begin(reply.raw);
      reply.hijack();
      await sender(options)(result, reply.raw, options);
    });
    await app.ready();
    return app.server;
  },
  Hono(begin, options) {
    const app = new Hono().all("/", async (c) =>
      (options?.sse ? toSseResponse : toNdjsonResponse)(await begin(c.env.outgoing), {
        ...options,
        request: c.req.raw,
      }),
    );
    return http.createServer(getRequestListener(app.fetch, { overrideGlobalObjects: false }));
  },
};

/** Starts a server, and returns the function that sends it a request. */
export async function serve(framework, begin, options) {
  const url = await listen(await frameworks[framework](begin, options));
  return (...args) => (framework === "HTTP/2" ? requestHttp2 : request)(url, ...args);
}

const HEADERS = { "content-type": "application/json", "accept-encoding": "gzip" };

/** Sends a request. `answer` resolves with its status, headers and body; `leave` hangs up. */
export function request(url, method = "POST", headers = {}) {
  const req = http.request(url, { method, headers: { ...HEADERS, ...headers }, agent: false });
  const answer = new Promise((resolve) =>
    req.on("response", (body) => resolve({ status: body.statusCode, headers: body.headers, body })),
  );
  req.on("error", () => {}).end(method === "POST" ? "{}" : undefined);
  return { answer, leave: () => req.destroy() };
}

function requestHttp2(url, method = "POST", headers = {}) {
  const session = http2.connect(url).on("error", () => {});
  defer(() => session.destroy());
  const body = session.request({ ":method": method, ...HEADERS, ...headers }).on("error", () => {});
  body.end();
  const answer = new Promise((resolve) =>
    body.on("response", (headers) => resolve({ status: headers[":status"], headers, body })),
  );
  return { answer, leave: () => body.close(http2.constants.NGHTTP2_CANCEL) };
}

/** Serves one run with `sendNdjson`, to a client that reads only when asked. `prepare` gets the response first. */
export async function send(begin, options, prepare) {
  const [sent, errors, seen] = [deferred(), [], {}];
  const server = http.createServer(async (_req, res) => {
    prepare?.(res);
    Object.assign(seen, { res, result: await begin() });
    sent.resolve(sendNdjson(seen.result, res, { onError: (error) => errors.push(error), ...options }));
  });
  const { answer, leave } = request(await listen(server));
  const { body, headers } = await answer;
  return {
    body,
    headers,
    leave,
    errors,
    ...seen,
    outcome: sent.promise,
    records: () => text(body).then(parseLines),
  };
}

/** Gathers a body as it comes: `text()` is what has arrived, and `ended` rejects unless it ends cleanly. */
export function gather(body) {
  let text = "";
  body.setEncoding("utf8").on("data", (chunk) => {
    text += chunk;
  });
  const ended = once(body, "end").then(() => text);
  ended.catch(() => {});
  return { text: () => text, ended };
}
