import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createClient, createCluster, createSentinel } from "redis";
import { until } from "./observe.js";
import { freePort } from "./resources.js";

const quiet = (client) => client.on("error", () => {}).connect();

/** Connects to the Redis on a Unix socket. */
export const connectRedis = (path, { socket, ...options } = {}) =>
  quiet(createClient({ socket: { path, ...socket }, ...options }));

/** Starts a Redis of its own on a private Unix socket. `halt("SIGTERM")` saves its data for the next `launch`. */
export async function startRedis({
  program = process.env.REDIS_SERVER ?? "redis-server",
  args = [],
  config,
} = {}) {
  const dir = mkdtempSync(join(tmpdir(), "run-output-redis-"));
  const path = join(dir, "redis.sock");
  writeFileSync(join(dir, "redis.conf"), config ?? "save 86400 1\n");
  let server;
  const halt = async (signal = "SIGKILL") => {
    if (server.exitCode === null && server.signalCode === null)
      await (server.kill(signal) && once(server, "exit"));
  };
  const launch = async () => {
    const options = [
      join(dir, "redis.conf"),
      "--port",
      "0",
      "--bind",
      "127.0.0.1",
      "--unixsocket",
      path,
      "--dir",
      dir,
      ...args,
    ];
    server = spawn(program, options, { stdio: ["ignore", "pipe", "inherit"] });
    await new Promise((resolve, reject) => {
      server.on("error", reject).on("exit", () => reject(new Error(`${program} has exited.`)));
      server.stdout.on("data", (text) => /ready to accept|\+monitor/i.test(text) && resolve());
    });
  };
  await launch();
  return {
    path,
    halt,
    launch,
    connect: (options) => connectRedis(path, options),
    signal: (name) => server.kill(name),
    async stop() {
      await halt();
      rmSync(dir, { recursive: true, force: true });
    },
  };
}

/** Starts a Redis on a loopback port too, with a client to administer it. */
async function startNode(args, config) {
  const port = await freePort();
  const node = await startRedis({ args: ["--port", port, ...args], config });
  const admin = await node.connect();
  return {
    port,
    admin,
    send: (...command) => admin.sendCommand(command.map(String)),
    stop: () => admin.destroy() ?? node.stop(),
  };
}

/** Starts a Cluster of three masters. */
export async function startCluster() {
  const nodes = [];
  for (let index = 0; index < 3; index++) {
    const busPort = await freePort();
    const node = await startNode(["--cluster-enabled", "yes", "--cluster-port", busPort]);
    await node.send("CLUSTER", "ADDSLOTSRANGE", index * 5462, Math.min(index * 5462 + 5461, 16_383));
    await nodes[0]?.send("CLUSTER", "MEET", "127.0.0.1", node.port, busPort);
    nodes.push(node);
  }
  for (const { send } of nodes)
    await until(async () => (await send("CLUSTER", "INFO")).includes("cluster_state:ok"));
  const url = `redis://127.0.0.1:${nodes[0].port}`;
  return {
    nodes,
    url,
    connect: () => quiet(createCluster({ rootNodes: [{ url }] })),
    stop: () => Promise.all(nodes.map((node) => node.stop())),
  };
}

/** Starts a master, its replica and a Sentinel. `failOver()` resolves once the replica has taken over. */
export async function startSentinel() {
  const master = await startNode(["--repl-diskless-sync-delay", "0"]);
  const replica = await startNode(["--replicaof", "127.0.0.1", master.port]);
  await until(async () => (await replica.send("INFO", "replication")).includes("master_link_status:up"));
  const sentinel = await startNode(["--sentinel"], `sentinel monitor main 127.0.0.1 ${master.port} 1\n`);
  const nodes = [master, replica];
  return {
    nodes,
    connect: () =>
      quiet(
        createSentinel({ name: "main", sentinelRootNodes: [{ host: "127.0.0.1", port: sentinel.port }] }),
      ),
    async failOver() {
      await until(() => sentinel.send("SENTINEL", "FAILOVER", "main").catch(() => false));
      await until(
        async () =>
          Number((await sentinel.send("SENTINEL", "GET-MASTER-ADDR-BY-NAME", "main"))[1]) === replica.port,
      );
    },
    stop: () => Promise.all([sentinel, ...nodes].map((node) => node.stop())),
  };
}

/**
 * Starts a proxy in front of a Redis, for one instance's connections. In the mode "cut" it refuses them, and in
 * "frozen" it holds their data. `silence()` leaves the present ones open and dead. `loseReply()` drops the next reply.
 */
export async function startProxy({ path: target }, name) {
  const [path, pairs] = [`${target}.${name}`, new Set()];
  let [mode, losesReply] = ["open", false];
  const close = (pair) => pairs.delete(pair) && pair.map((socket) => socket.destroy());
  const server = createServer((client) => {
    const pair = [client, connect(target)];
    pairs.add(pair);
    for (const [index, socket] of pair.entries()) {
      socket.on("error", () => {}).on("close", () => close(pair));
      socket.on("data", (data) => {
        if (index === 1 && losesReply && /^:\d+\r\n$/.test(data)) losesReply = !close(pair);
        else if (!pair.isSilent) pair[1 - index].write(data);
      });
      if (mode === "frozen") socket.pause();
    }
    if (mode === "cut") close(pair);
  }).listen(path);
  await once(server, "listening");
  const set = (next) => {
    mode = next;
    for (const pair of pairs) {
      if (mode === "cut") close(pair);
      else for (const socket of pair) socket[mode === "frozen" ? "pause" : "resume"]();
    }
  };
  return {
    set,
    connect: (options) => connectRedis(path, options),
    silence: () => [...pairs].map((pair) => Object.assign(pair, { isSilent: true })),
    loseReply() {
      losesReply = true;
    },
    stop: () => set("cut") ?? server.close(),
  };
}
