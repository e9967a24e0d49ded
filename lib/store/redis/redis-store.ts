import { AsyncResource } from "node:async_hooks";
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { checkDelays } from "../../sdk/options.js";
import { type Backend, DEFAULT_KEEP_MS, type FoundRun, type Owner } from "../backend.js";
import { type RunStore, storeOn } from "../run-store.js";
import { checkClient, type RedisClient } from "./client.js";
import { Connections, type RedisRun } from "./connections.js";
import { Follower, LOST_LINE, RECHECK_MS } from "./follower.js";
import { LeasedRun, takeLease } from "./leased-run.js";
import { type Later, RedisWriter } from "./redis-writer.js";
import { CANCEL, FIND, type FindReply, keysOf } from "./scripts.js";

/** Options of {@link createRedisRunStore}. */
export interface RedisStoreOptions {
  /** How long a run can be followed after its end. @defaultValue 600,000 */
  keepMs?: number | undefined;
  /** How long a run's owner, or Redis, may be silent before the run is given up. @defaultValue 15,000 */
  leaseMs?: number | undefined;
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
  checkClient(client);
  return storeOn(redisBackend(new Connections(client, leaseMs), keepMs));
}

/** A run as Redis has it just now. */
interface Sighting {
  run: RedisRun;
  /** An unowned run has neither a lease nor an end. */
  state: "live" | "unowned" | "ended";
  /** How many records it has, if it has ended. */
  total: number | undefined;
}

function redisBackend(connections: Connections, keepMs: number): Backend {
  const ownRuns = new Map<string, LeasedRun>();
  const later: Later = AsyncResource.bind((callback, delayMs) => {
    setTimeout(callback, delayMs).unref();
  });

  /** @param lostToken is the token of a run to end as lost, if it still has no lease. */
  async function look(runId: string, lostToken = ""): Promise<Sighting | undefined> {
    await connections.checkAccess();
    const keys = keysOf(runId);
    const reply = await connections.run(FIND, keys, [lostToken, LOST_LINE.text]);
    const [token, state, count] = reply as FindReply;
    if (!token || !state) return undefined;
    const total = state === "ended" ? Number(count) : undefined;
    return { run: { connections, keys, token }, state, total };
  }

  /** Takes a second look at an unowned run, and ends it as lost, unless its owner may yet return. */
  async function lookAgain(runId: string, { token }: RedisRun): Promise<Sighting | undefined> {
    await sleep(RECHECK_MS);
    return look(runId, connections.isSteady() ? token : "");
  }

  async function create(runId: string, owner: Owner): Promise<LeasedRun | undefined> {
    await connections.checkAccess();
    const run = { connections, keys: keysOf(runId), token: randomUUID() };
    const writer = new RedisWriter(run, keepMs, later);
    const leasedAt = await takeLease(writer, connections.leaseMs);
    if (leasedAt === undefined) return undefined;
    const onRelease = (): void => {
      if (ownRuns.get(runId) === leased) ownRuns.delete(runId);
    };
    const leased = new LeasedRun({ run, writer, owner, leasedAt, onRelease });
    ownRuns.set(runId, leased);
    return leased;
  }

  async function find(runId: string): Promise<FoundRun | undefined> {
    const own = ownRuns.get(runId);
    if (own) return own;
    const seen = await look(runId);
    if (!seen) return undefined;
    const { run, total } = seen;
    return { total, open: (after) => new Follower(run, { after, total }) };
  }

  async function openShared(runId: string, after: number): Promise<Follower | undefined> {
    const seen = await look(runId);
    return seen && new Follower(seen.run, { after, failsIfLost: true });
  }

  async function status(runId: string): Promise<"running" | "ended" | undefined> {
    if (ownRuns.has(runId)) return "running";
    let seen = await look(runId);
    if (seen?.state === "unowned") seen = await lookAgain(runId, seen.run);
    if (!seen) return undefined;
    return seen.state === "ended" ? "ended" : "running";
  }

  async function cancel(runId: string): Promise<boolean> {
    const own = ownRuns.get(runId);
    if (own) return own.cancel();
    const seen = await look(runId);
    if (!seen || seen.state === "ended") return false;
    const { run } = seen;
    // The owner answers, ends its run or loses its lease, so this loop ends too.
    for (let pauseMs = 1; ; pauseMs = Math.min(2 * pauseMs, RECHECK_MS)) {
      const answer = await connections.run(CANCEL, run.keys, [run.token]);
      if (answer === "yes" || answer === "no") return answer === "yes";
      if (answer === "unowned") await lookAgain(runId, run);
      else await sleep(pauseMs);
    }
  }

  return { create, find, openShared, status, cancel, close: () => connections.close() };
}
