import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { request } from "node:http";
import { json } from "node:stream/consumers";
import { readRunOutput } from "run-output-stream/client";
import { startLoopbackProxy } from "./loopback-proxy.js";
import { drain } from "./observe.js";
import { startServer } from "./process.js";
import { defer, tempPath } from "./resources.js";

/**
 * Starts two processes of chat-server.js on one database, each behind a proxy of its own if that is a server.
 * `payments()` gives `[callId, message]` for each run of their tool, and `crashes` has what a process printed if
 * it exited by itself.
 */
export async function startInstances(database, server, options) {
  const [ledger, crashes] = [tempPath("ledger"), []];
  writeFileSync(ledger, "");

  async function startInstance() {
    const proxy = server.path && (await startLoopbackProxy(server.path));
    if (proxy) defer(proxy.stop);
    const settings = JSON.stringify({ database, address: (proxy ?? server).address, ledger, ...options });
    let current;
    async function launch() {
      current = await startServer(["spec/support/chat-server.js", settings]);
      const { child, printed } = current;
      child.on("close", (_code, signal) => signal === "SIGKILL" || crashes.push(printed()));
    }
    await launch();
    return {
      ...{ proxy, launch },
      signal: (name) => current.child.kill(name),
      open: (...args) => open(current.url, ...args),
      call: (...args) => open(current.url, ...args).then(read, (error) => ({ error })),
    };
  }

  const payments = () =>
    Array.from(readFileSync(ledger, "utf8").matchAll(/(\S+) (.*)\n/g), ([, ...fields]) => fields);
  return { instances: await Promise.all([startInstance(), startInstance()]), payments, crashes };
}

/** Each request has its own connection, so that a freeze does not make an idle one time out under it. */
async function open(url, method, chatId, body = {}) {
  const headers = { "content-type": "application/json" };
  const sent = request(`${url}/${method}/${chatId}`, { method: "POST", headers, agent: false });
  const [response] = await once(sent.on("error", () => {}).end(JSON.stringify(body)), "response");
  return response;
}

/** Resolves with `{ value }`, with `{ turnId, records }` for a run, or with `{ error }`. A run can have an error too. */
async function read(response) {
  const turnId = response.headers["run-id"];
  if (turnId) {
    const { events, error } = await drain(readRunOutput(response));
    return { turnId, records: events, error };
  }
  if (response.statusCode === 204) return { value: null };
  return json(response).then(
    (value) => (response.statusCode === 200 ? { value } : { error: value }),
    (error) => ({ error }),
  );
}
