// Stops a chat's run from any instance.
import { setTimeout as sleep } from "node:timers/promises";
import { DEFAULT_GRACE_MS } from "../../run/run.js";
import { readToEnd } from "../journal/follow.js";
import { appendTo, type Snapshot, type StoredTurn } from "../journal/snapshot.js";
import type { Turn, TurnRun } from "../turns/facts.js";
import { endingRun, type Instance, type OwnedRun } from "./owner.js";
import { stillRunning } from "./plan.js";

/** Returns a turn's current run, if this instance owns it or the caller is its `onEnd`. */
export function ownedRun({ owned }: Instance, turn: StoredTurn | undefined): OwnedRun | undefined {
  const ending = endingRun.getStore();
  const runId = turn?.runs.at(-1)?.runId;
  return ending && ending.turn.runs.at(-1)?.runId === runId ? ending : owned.get(runId as string);
}

/**
 * Stops the latest turn, which is running, and waits until its ending is saved.
 * @returns whether it has ended as cancelled, or `undefined` if the chat has changed since the snapshot.
 */
export async function stopTurn(
  instance: Instance,
  chat: Snapshot,
  turn: StoredTurn,
): Promise<boolean | undefined> {
  const owned = ownedRun(instance, turn);
  if (owned && owned === endingRun.getStore()) return false;
  if (!owned && !turn.isStopping) {
    // The entry carries on what is left of the lease, so that it keeps no dead owner alive.
    const leaseMs = Math.ceil((turn.leaseMs as number) - chat.ageMs);
    if (!(await appendTo(chat, [{ leaseMs, facts: [{ type: "stop" }] }]))) return undefined;
    instance.store.cancel((turn.runs.at(-1) as TurnRun).runId).catch(() => {});
  }

  const isCancelled = await owned?.stop();
  const { end } = await waitForEnd(instance, chat, turn);
  return isCancelled ?? end?.status === "cancelled";
}

/** Resolves with the latest turn once the ending of its run is saved. */
export function waitForEnd(instance: Instance, chat: Snapshot, turn: StoredTurn): Promise<Turn> {
  const owned = ownedRun(instance, turn);
  const waiting = new AbortController();
  const ended = owned?.done.then(() => owned.turn) ?? readToEnd(chat, turn, () => !waiting.signal.aborted);
  // After a Stop, the owner waits for the run's tools and may take a lease to save. Only `onEnd` or a log takes longer.
  const limitMs = (instance.startOptions.toolGraceMs ?? DEFAULT_GRACE_MS) + 2 * instance.leaseMs;
  const late = sleep(Math.min(limitMs, 2 ** 31 - 1), undefined, waiting).then(() =>
    Promise.reject(stillRunning()),
  );
  return Promise.race([ended, late]).finally(() => waiting.abort());
}
