// Stops a chat's turn from any instance.
import { setTimeout as sleep } from "node:timers/promises";
import { DEFAULT_GRACE_MS } from "../../run/run.js";
import { MAX_DELAY } from "../../sdk/options.js";
import { appendTo } from "../journal/append.js";
import type { StoredTurn } from "../journal/entries.js";
import type { Snapshot } from "../journal/snapshot.js";
import { lastRun, type Turn } from "../turns/facts.js";
import { endingRun, type Instance, type OwnedRun } from "./owner.js";
import { hasId, stillRunning } from "./plan.js";

/** Returns a turn's current run, if this instance owns it or the caller is its `onEnd`. */
export function ownedRun({ owned }: Instance, turn: Turn): OwnedRun | undefined {
  const ending = endingRun.getStore();
  const runId = turn.runs.at(-1)?.runId;
  if (ending && ending.turn.runs.at(-1)?.runId === runId) return ending;
  return owned.get(runId as string);
}

/** Returns a turn as this instance knows it. A run of its own is ahead of the storage, but ends only once that is saved. */
export function turnAsKnownHere(instance: Instance, turn: StoredTurn): Turn {
  const running = ownedRun(instance, turn)?.turn;
  return running && !running.end ? running : turn;
}

/**
 * Stops the latest turn, if it is running. With `turnId`, it stops only that turn, and ends its pause too.
 * @returns whether it has stopped a turn, or `undefined` if the chat has changed since the snapshot.
 */
export async function cancelTurn(
  instance: Instance,
  chat: Snapshot,
  turnId: string | undefined,
): Promise<boolean | undefined> {
  const { latest } = chat;
  if (!latest || (turnId !== undefined && !hasId(latest, turnId))) return false;
  if (latest.end?.pause && turnId !== undefined) return endPause(chat);
  if (latest.end) return false;
  const isStopped = await stopRun(instance, chat);
  // The run may have reached a pause before the Stop reached the run.
  const mayHavePaused = isStopped === false && turnId !== undefined && !isCalledByOnEnd(instance, latest);
  return mayHavePaused ? undefined : isStopped;
}

/**
 * Stops the run of the latest turn, which is going, and waits until its ending is saved.
 * @returns whether it has ended as cancelled, or `undefined` if the chat has changed since the snapshot.
 */
export async function stopRun(instance: Instance, chat: Snapshot): Promise<boolean | undefined> {
  const turn = chat.latest as StoredTurn;
  if (isCalledByOnEnd(instance, turn)) return false;
  const owned = ownedRun(instance, turn);
  if (!owned && !(await askToStop(instance, chat))) return undefined;
  const isCancelled = await owned?.stop();
  const { end } = await waitForEnd(instance, chat);
  return isCancelled ?? end?.status === "cancelled";
}

/** Tells the latest turn's owner to stop. Resolves with false if the chat has changed since the snapshot. */
export async function askToStop({ lineStore }: Instance, chat: Snapshot): Promise<boolean> {
  const turn = chat.latest as StoredTurn;
  if (turn.isStopping) return true;
  // The entry carries on what is left of the lease, so that it keeps no dead owner alive.
  const leaseMs = Math.ceil((turn.leaseMs as number) - chat.ageMs);
  if (!(await appendTo(chat, [{ leaseMs, facts: [{ type: "stop" }] }]))) return false;
  lineStore.cancel(lastRun(turn).runId);
  return true;
}

/** Resolves with the latest turn once the ending of its run is saved. Rejects with `turn_running` if that takes too long. */
export async function waitForEnd(instance: Instance, chat: Snapshot): Promise<Turn> {
  const owned = ownedRun(instance, chat.latest as Turn);
  if (owned) {
    await withinStopTime(instance, owned.done);
    return owned.turn;
  }
  const { watch, leave } = instance.joinWatch(chat);
  return withinStopTime(instance, watch.ended).finally(leave);
}

/** A run ends only after its `onEnd`, so that must not wait for the run's end. */
export function isCalledByOnEnd(instance: Instance, turn: Turn): boolean {
  const ending = endingRun.getStore();
  return ending !== undefined && ending === ownedRun(instance, turn);
}

async function endPause(chat: Snapshot): Promise<true | undefined> {
  const appended = await appendTo(chat, [{ facts: [{ type: "left", isStopped: true }] }]);
  return appended ? true : undefined;
}

/** After a Stop, the owner waits for the run's tools and may take a lease to save. Only `onEnd` or a log takes longer. */
function withinStopTime<T>({ startOptions, leaseMs }: Instance, ended: Promise<T>): Promise<T> {
  const limitMs = (startOptions.toolGraceMs ?? DEFAULT_GRACE_MS) + 2 * leaseMs;
  const waiting = new AbortController();
  const tooLate = sleep(Math.min(limitMs, MAX_DELAY), undefined, { signal: waiting.signal }).then(() => {
    throw stillRunning();
  });
  return Promise.race([ended, tooLate]).finally(() => waiting.abort());
}
