import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createClient } from "redis";

/** Connects to the Redis on a Unix socket. */
export const connectRedis = (path, options) =>
  createClient({ socket: { path }, ...options })
    .on("error", () => {})
    .connect();

/** Starts a Redis of its own on a private Unix socket. `halt("SIGTERM")` saves its data for the next `launch`. */
export async function startRedis(...args) {
  const dir = mkdtempSync(join(tmpdir(), "run-output-redis-"));
  const path = join(dir, "redis.sock");
  let server;
  const halt = async (signal = "SIGKILL") => {
    if (server.exitCode === null && server.signalCode === null)
      await (server.kill(signal) && once(server, "exit"));
  };
  const launch = async () => {
    const options = ["--port", "0", "--unixsocket", path, "--dir", dir, "--save", "86400", "1", ...args];
    server = spawn(process.env.REDIS_SERVER ?? "redis-server", options, {
      stdio: ["ignore", "pipe", "inherit"],
    });
    await new Promise((resolve, reject) => {
      server.on("error", reject).on("exit", () => reject(new Error("redis-server has exited.")));
      server.stdout.on("data", (text) => /ready to accept/i.test(text) && resolve());
    });
  };
  await launch();
  return {
    path,
    halt,
    launch,
    signal: (name) => server.kill(name),
    async stop() {
      await halt();
      rmSync(dir, { recursive: true, force: true });
    },
  };
}
