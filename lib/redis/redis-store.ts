import { randomUUID } from "node:crypto";
import { checkDelays } from "../run/options.js";
import { type RunStore, storeOn } from "../store/run-store.js";
import { DEFAULT_KEEP_MS } from "../store/storage.js";
import { Connections, type RedisClient } from "./connections.js";
import { type Feed, Follower, parseNews } from "./follower.js";
import { OwnedRun } from "./owned-run.js";
import { CANCEL, CREATE, channelOf, FIND, keysOf } from "./scripts.js";

/** Options of {@link createRedisRunStore}. */
export interface RedisStoreOptions {
  /** How long a run can be followed after its end. @defaultValue 600,000 */
  keepMs?: number;
  /** How long a run's owner, or Redis, may be silent before the run is given up. @defaultValue 15,000 */
  leaseMs?: number;
}

/**
 * Returns a store that keeps runs in Redis 6.2 or later, so that any instance can follow or cancel them.
 *
 * @param client your connected node-redis client. The store opens two connections like it, and leaves it open.
 */
export function createRedisRunStore(client: RedisClient, options: RedisStoreOptions = {}): RunStore {
  const { keepMs = DEFAULT_KEEP_MS, leaseMs = 15_000 } = options;
  checkDelays({ keepMs });
  checkDelays({ leaseMs }, 1);
  if (typeof client?.evalSha !== "function" || !client.isOpen) {
    throw new TypeError(
      "createRedisRunStore takes a connected node-redis client: await createClient().connect().",
    );
  }
  const connections = new Connections(client, leaseMs);
  /** By token. */
  const owned = new Map<string, OwnedRun>();

  return storeOn({
    async create(runId, owner) {
      const run = { connections, keys: keysOf(runId), token: randomUUID(), leaseMs };
      const terms = [run.token, String(Math.ceil(leaseMs)), String(Math.ceil(keepMs))];
      if ((await connections.run(CREATE, run.keys, terms)) !== 1) return undefined;
      const writer = new OwnedRun(run, terms, owner, () => owned.delete(run.token));
      owned.set(run.token, writer);
      return writer;
    },

    async find(runId) {
      const keys = keysOf(runId);
      const [token, total] = (await connections.run(FIND, keys, [])) as [string?, number?];
      if (!token) return undefined;
      const feed: Feed = (listener) =>
        total === undefined
          ? connections.listen(channelOf(token, "lines"), (message) => listener(parseNews(message)))
          : () => {};
      return {
        total,
        open: (after) =>
          owned.get(token)?.open(after) ?? new Follower({ connections, keys, token, leaseMs }, feed, after),
      };
    },

    cancel: async (runId) => (await connections.run(CANCEL, keysOf(runId), [])) === 1,
    close: () => connections.close(),
  });
}
