// The real databases of the chat tests. `start()` resolves with a server, whose `address` is plain data that
// another process can use. `connect(address)` resolves with a client, its storage, and `rows()`, which gives all
// that the database holds.
import { mkdtempSync, rmSync } from "node:fs";
import { createRequire, isBuiltin } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createClient, createCluster } from "redis";
import { postgresStorage, redisStorage, sqliteStorage } from "run-output-stream/chat";
import { connectPostgres, startPostgres } from "./postgres.js";
import { startCluster, startRedis } from "./redis.js";
import { defer } from "./resources.js";

export const TABLES = ["run_output_chat_tags", "run_output_chat_entries", "run_output_chats"];
export const hasNodeSqlite = isBuiltin("node:sqlite");

/** Loads a package of spec/e2e/clients, which `npm run test:e2e` installs. */
export const requireClient = createRequire(new URL("../e2e/clients/", import.meta.url));

const sqlite = (open) => ({
  open,
  async start() {
    const dir = mkdtempSync(join(tmpdir(), "run-output-sqlite-"));
    return { address: { file: join(dir, "chats.db") }, stop: () => rmSync(dir, { recursive: true }) };
  },
  async connect({ file }, options = {}) {
    const client = open(file, options);
    return {
      client,
      storage: sqliteStorage(client),
      rows: async () => TABLES.flatMap((table) => client.prepare(`SELECT * FROM ${table}`).all()),
      clear: async () =>
        client.exec(
          `PRAGMA journal_mode = DELETE; ${TABLES.map((table) => `DROP TABLE IF EXISTS ${table}`).join(";")}`,
        ),
      close: () => client.close(),
    };
  },
});

const postgres = {
  async start() {
    const server = await startPostgres();
    return { ...server, address: { host: server.host } };
  },
  async connect(address, options) {
    const client = connectPostgres(address, options);
    const select = TABLES.map((table) => `SELECT to_json(${table}) FROM ${table}`).join(" UNION ALL ");
    return {
      client,
      storage: postgresStorage(client),
      rows: async () => (await client.query(select)).rows,
      clear: () => client.query(`DROP TABLE IF EXISTS ${TABLES}`),
      close: () => client.end(),
    };
  },
};

const redis = (start, create) => ({
  async start(options) {
    const server = await start(options);
    const crash = () => server.halt().then(server.launch);
    return { ...server, crash, address: server.url ? { url: server.url } : { path: server.path } };
  },
  async connect(address, options) {
    const client = create(address, options).on("error", () => {});
    await client.connect();
    const onEach = async (job) =>
      Promise.all(
        (await Promise.all(client.masters?.map((node) => client.nodeClient(node)) ?? [client])).map(job),
      );
    const hashesOf = async (node) =>
      Promise.all((await node.keys("run-output-stream:journal:*")).map((key) => node.hGetAll(key)));
    return {
      client,
      storage: redisStorage(client),
      rows: async () => (await onEach(hashesOf)).flat(),
      clear: () => onEach((node) => node.flushAll()),
      close: () => client.destroy(),
    };
  },
});
const single = (socket, options) =>
  createClient({ socket: { ...socket, reconnectStrategy: 50 }, ...options });

export const databases = {
  "node:sqlite": sqlite((...args) => new (requireClient("node:sqlite").DatabaseSync)(...args)),
  "better-sqlite3": sqlite((...args) => new (requireClient("better-sqlite3"))(...args)),
  PostgreSQL: postgres,
  Redis: redis(startRedis, single),
  "Redis with node-redis 5": redis(startRedis, (socket) => requireClient("redis").createClient({ socket })),
  Valkey: redis(() => startRedis({ program: process.env.VALKEY_SERVER ?? "valkey-server" }), single),
  "a Redis Cluster": redis(startCluster, (node) => createCluster({ rootNodes: [node] })),
  "a Redis Cluster with node-redis 5": redis(startCluster, (node) =>
    requireClient("redis").createCluster({ rootNodes: [node] }),
  ),
};

/** Starts a database for the current `describe`, and empties it for each test. `connect` lasts for one test. */
export function useDatabase(name) {
  const database = databases[name];
  const used = {
    async connect(options, address = used.server.address) {
      const connection = await database.connect(address, options);
      defer(connection.close);
      return connection;
    },
  };
  before(async () => {
    used.server = await database.start();
  });
  beforeEach(async () => (await used.connect()).clear());
  after(() => used.server?.stop());
  return used;
}
