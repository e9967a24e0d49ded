// Carries out a request: it reads the chat, makes a plan, and starts or follows a run.
import { randomUUID } from "node:crypto";
import type { OpenLines } from "../../lines/lines.js";
import type { StoredRun } from "../../lines/stored-run.js";
import type { ChatRequest } from "../../protocols/requests.js";
import type { Snapshot } from "../journal/snapshot.js";
import { withChat } from "../journal/with-chat.js";
import type { ChatRunOptions } from "../options.js";
import { lastRun, type Turn } from "../turns/facts.js";
import { followTurn } from "../turns/follow.js";
import { type Instance, startRun } from "./owner.js";
import { planRequest } from "./plan.js";
import { readSituation } from "./situation.js";
import { stopRun, turnAsKnownHere, waitForEnd } from "./stop.js";

/** One call of `send`, checked. */
export interface Sending {
  chatId: string;
  request: ChatRequest;
  runOptions: ChatRunOptions;
}

/** Resolves with the run that answers a request, or with `undefined` if the chat has changed since the snapshot. */
export async function sendRequest(
  instance: Instance,
  chat: Snapshot,
  { chatId, request, runOptions }: Sending,
): Promise<StoredRun | undefined> {
  const situation = await readSituation(chat, request);
  // A Stop on this instance counts before it is saved.
  if (chat.latest && turnAsKnownHere(instance, chat.latest).isStopping) situation.isStopping = true;
  const plan = planRequest(situation, request, {
    runId: randomUUID(),
    turnId: randomUUID(),
    time: new Date().toISOString(),
    maxHistoryTurns: instance.maxHistoryTurns,
  });

  if (plan.action === "refuse") throw plan.error;
  if (plan.action === "follow") return followRun(instance, chat, plan.turn, plan.after);
  if (plan.action === "wait") {
    await waitForEnd(instance, chat);
    return undefined;
  }
  const started = await startRun(instance, chatId, chat, plan.additions, runOptions);
  if (!started) return undefined;
  const { after } = lastRun(started.turn);
  return followRun(instance, chat, started.turn, after, started.live);
}

/** Returns a turn's records after the first `after`. @param live the lines of a run that has just been started. */
export function followRun(
  instance: Instance,
  chat: Snapshot,
  turn: Turn,
  after: number,
  live?: OpenLines,
): StoredRun {
  const { lineStore, joinWatch, cache } = instance;
  const { runId } = lastRun(turn);

  async function stopIfGoing(now: Snapshot): Promise<boolean | undefined> {
    const isGoing = now.latest?.runs.at(-1)?.runId === runId && !now.latest.end;
    return isGoing ? stopRun(instance, now) : false;
  }

  const stop = () => withChat(chat.journal, cache, stopIfGoing);
  return followTurn(chat, turn, { after, live, lineStore, joinWatch, stop });
}
