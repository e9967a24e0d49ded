import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { format } from "node:util";

export const root = fileURLToPath(new URL("../..", import.meta.url));

const cleanups = [];

/** Runs `cleanup` after the current test. */
export const defer = (cleanup) => cleanups.push(cleanup);

export async function cleanUp() {
  for (const cleanup of cleanups.splice(0).reverse()) await cleanup();
}

export function tempPath(name = "", parent = tmpdir()) {
  const folder = mkdtempSync(join(parent, "run-output-"));
  defer(() => rmSync(folder, { recursive: true, force: true }));
  return join(folder, name);
}

/** Starts a server on loopback for the current test, and returns its URL. */
export async function listen(server) {
  const sockets = new Set();
  server.on("connection", (socket) => sockets.add(socket));
  await once(server.listen(0, "127.0.0.1"), "listening");
  defer(() => {
    for (const socket of sockets) socket.destroy();
    return new Promise((resolve) => server.close(resolve));
  });
  return `http://127.0.0.1:${server.address().port}`;
}

/** Collects what is printed during the current test. */
export function captureConsole() {
  const printed = [];
  for (const method of ["log", "info", "warn", "error"]) {
    const original = console[method];
    console[method] = (...args) => printed.push(format(...args));
    defer(() => {
      console[method] = original;
    });
  }
  return printed;
}

/** Returns a loopback port that is free just now, for a program that cannot choose its own. */
export async function freePort() {
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = probe.address();
  await once(probe.close(), "close");
  return port;
}
