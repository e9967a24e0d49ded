import { AsyncResource } from "node:async_hooks";
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { checkDelays } from "../../sdk/options.js";
import { DEFAULT_KEEP_MS } from "../backend.js";
import { type RunStore, storeOn } from "../run-store.js";
import { connect } from "./connections.js";
import { follow, LOST_LINE, RECHECK_MS } from "./follower.js";
import type { RedisClient } from "./link.js";
import { type OwnedRun, ownRun } from "./owned-run.js";
import { CANCEL, FIND, keysOf } from "./scripts.js";

type Found = [token?: string, state?: "live" | "unowned" | "ended", total?: string];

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
 * @param client your connected node-redis client, cluster or sentinel. The store opens two connections like it, and leaves it open.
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
  if (typeof client.duplicate !== "function") {
    throw new TypeError(
      "createRedisRunStore opens connections of its own with client.duplicate(), which this client lacks. In place of a pool, pass createClient(). For Sentinel, upgrade node-redis.",
    );
  }
  const connections = connect(client, leaseMs);
  const owned = new Map<string, OwnedRun>();
  const later = AsyncResource.bind(
    (callback: () => void, delayMs: number) => void setTimeout(callback, delayMs).unref(),
  );

  async function find(runId: string, lostToken = ""): Promise<Found> {
    await connections.checkAccess();
    return (await connections.run(FIND, keysOf(runId), [lostToken, LOST_LINE.text])) as Found;
  }

  /** Takes a second look at a run without a lease, and ends it as lost, unless its owner may yet return. */
  async function settle(runId: string, token: string): Promise<Found> {
    await sleep(RECHECK_MS);
    return find(runId, connections.isSettled() ? token : "");
  }

  return storeOn({
    async create(runId, owner) {
      await connections.checkAccess();
      const onRelease = () => void (owned.get(runId) === writer && owned.delete(runId));
      const run = { connections, keys: keysOf(runId), token: randomUUID() };
      const writer = await ownRun(run, owner, { keepMs, onRelease, later });
      if (writer) owned.set(runId, writer);
      return writer;
    },

    async find(runId) {
      const own = owned.get(runId);
      if (own) return own;
      const [token, state, count] = await find(runId);
      const total = state === "ended" ? Number(count) : undefined;
      return token
        ? {
            total,
            open: (after) =>
              follow({ connections, keys: keysOf(runId), token }, after, total, "add a last line"),
          }
        : undefined;
    },

    async openShared(runId, after) {
      const [token] = await find(runId);
      return token
        ? follow({ connections, keys: keysOf(runId), token }, after, undefined, "fail")
        : undefined;
    },

    async status(runId) {
      if (owned.has(runId)) return "running";
      const first = await find(runId);
      const [, state] = first[1] === "unowned" ? await settle(runId, first[0] as string) : first;
      return state && (state === "ended" ? "ended" : "running");
    },

    async cancel(runId) {
      const own = owned.get(runId);
      if (own) return own.cancel();
      const [token, state] = await find(runId);
      if (!token || state === "ended") return false;
      // The owner answers, ends its run or loses its lease, so this loop ends too.
      for (let pause = 1; ; pause = Math.min(2 * pause, RECHECK_MS)) {
        const answer = await connections.run(CANCEL, keysOf(runId), [token]);
        if (answer === "yes" || answer === "no") return answer === "yes";
        await (answer === "unowned" ? settle(runId, token) : sleep(pause));
      }
    },

    close: () => connections.close(),
  });
}
