// Stops a chat's run from any instance.
import { setTimeout as sleep } from "node:timers/promises";
import { refusal } from "../protocol/requests.js";
import { DEFAULT_GRACE_MS } from "../run/run.js";
import type { TurnRun } from "./facts.js";
import { readToEnd } from "./follow.js";
import { endingRun, type Instance, type OwnedRun } from "./owner.js";
import { appendTo, type Snapshot, type StoredTurn } from "./snapshot.js";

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

  const waiting = new AbortController();
  const ended = owned
    ? owned.stop().then((isCancelled) => owned.done.then(() => isCancelled))
    : readToEnd(chat, turn, () => !waiting.signal.aborted).then(({ end }) => end?.status === "cancelled");
  // The owner waits for the run's tools, and may take a lease to save. Only its `onEnd` or its log can take longer.
  const limitMs = (instance.startOptions.toolGraceMs ?? DEFAULT_GRACE_MS) + 2 * instance.leaseMs;
  const late = sleep(Math.min(limitMs, 2 ** 31 - 1), undefined, waiting).then(() => {
    throw refusal("turn_running", "The last message is still being stopped.");
  });
  return Promise.race([ended, late]).finally(() => waiting.abort());
}
