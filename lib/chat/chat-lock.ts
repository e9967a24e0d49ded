// A chat has one run at a time, on any number of instances, because the store gives the id of its next run to one
// request only. If that request's process dies, the id's lease runs out, and the id after it is the lock.
import { setTimeout as sleep } from "node:timers/promises";
import { refusal } from "../protocol/requests.js";
import type { RunStore } from "../store/run-store.js";
import type { Head, SavedChat } from "./saved-chat.js";

/** Thrown when another request has got there first, so that the chat has to be read again. */
export const CHANGED = new Error("The chat has changed.");

const LONGEST_PAUSE_MS = 100;
/** How long a request waits for another that holds the lock and has not saved its turn yet. */
const PATIENCE_MS = 20_000;

/** Returns the number of the chat's next run. An id that has ended was lost, or belongs to a deleted chat. */
export async function nextRun(
  store: RunStore,
  chat: SavedChat,
  head: Pick<Head, "run">,
): Promise<{ number: number; isTaken: boolean }> {
  const number = head.run + 1;
  const status = await store.status(chat.runIdOf(number));
  return status === "ended"
    ? nextRun(store, chat, { run: number })
    : { number, isTaken: status === "running" };
}

/** Runs `attempt` again until it does not meet another request. */
export async function retry<T>(attempt: () => Promise<T>): Promise<T> {
  const deadline = Date.now() + PATIENCE_MS;
  for (let pause = 1; Date.now() <= deadline; pause = Math.min(2 * pause, LONGEST_PAUSE_MS)) {
    try {
      return await attempt();
    } catch (thrown) {
      if (thrown !== CHANGED && (thrown as { code?: unknown })?.code !== "run_exists") throw thrown;
    }
    await sleep(pause);
  }
  throw refusal("chat_busy", "The chat is busy with another request.");
}

/** Cancels the chat's run, and resolves once that has been saved and has ended. */
export async function cancelRun(store: RunStore, chat: SavedChat): Promise<boolean> {
  const head = await chat.getHead();
  // A request may hold the next id without having saved its turn yet.
  const { number, isTaken } = await nextRun(store, chat, head);
  const runId = chat.runIdOf(isTaken ? number : head.run);
  const isCancelled = await store.cancel(runId);
  for (let pause = 1; (await store.status(runId)) === "running"; pause *= 2)
    await sleep(Math.min(pause, LONGEST_PAUSE_MS));
  return isCancelled;
}

/** Deletes a chat under the lock, so that no request that has read it writes it back. */
export async function deleteChat(store: RunStore, chat: SavedChat): Promise<void> {
  await cancelRun(store, chat);
  const head = await chat.getHead();
  if (head.run === 0) return;
  // A function that throws gives its id back.
  const deleted = new Error("The chat was deleted.");
  async function begin(): Promise<never> {
    const isGoing = (await store.status(chat.runIdOf(head.run))) === "running";
    if (isGoing || (await chat.getHead()).run !== head.run) throw CHANGED;
    await chat.deleteTurn(head.run);
    await chat.setHead({ run: 0, turns: [] });
    // Keyv reports a failure only by its result, which is the same for a key that is not there.
    throw (await chat.getHead()).run === 0
      ? deleted
      : new Error("The chat could not be deleted: the storage still has it.");
  }
  const runId = chat.runIdOf((await nextRun(store, chat, head)).number);
  await store.start(begin, { runId }).catch((thrown) => thrown === deleted || Promise.reject(thrown));
}
