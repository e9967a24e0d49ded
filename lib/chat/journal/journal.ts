// One chat's journal in the user's storage. Its first entry names the format that it was begun in.
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { refusal } from "../../protocols/refusal.js";
import type { ChatStorage, JournalPage, JournalVersion } from "../storages/storage.js";
import { digest, type Tag } from "./tags.js";

/** The format that this release writes, and the newest that it reads. */
export const CHAT_FORMAT = 3;

/** A position past the end of any journal. */
export const END = 2 ** 31 - 1;

/** How often an instance looks for what another has written. */
export const POLL_MS = 250;

/** How many reads one call has under way at once, so that it leaves some of a pool's connections to others. */
const PARALLEL_READS = 8;

/** A chat's storage, with a limit on each wait. */
export interface Journal {
  key: string;
  leaseMs: number;
  read(from: number, to: number, tags?: string[]): Promise<JournalPage | undefined>;
  /**
   * Resolves with the new version, or with `undefined` if another writer came first.
   * Without `version`, it begins the journal.
   */
  append(
    version: JournalVersion | undefined,
    entries: string[],
    tags?: Tag[],
  ): Promise<JournalVersion | undefined>;
  delete(version: JournalVersion): Promise<boolean>;
}

/** Says that what a call has read of a chat no longer holds, so that the call must read the chat again. */
export class StaleRead extends Error {
  override message = "The chat was deleted while it was being read, or its storage gave an old copy of it.";
}

/** Returns the journal of a chat, which need not exist. */
export function openJournal(storage: ChatStorage, chatId: string, leaseMs: number): Journal {
  if (typeof chatId !== "string" || !chatId)
    throw new TypeError("chatId must be a string that is not empty.");
  const key = `chat-${digest(chatId, 40)}`;

  function read(from: number, to: number, tags: string[] = []) {
    return callStorage(leaseMs, () => storage.read(key, from, to, tags));
  }

  async function append(given: JournalVersion | undefined, entries: string[], tags: Tag[] = []) {
    const version = given ?? (await create());
    if (!version || entries.length === 0) return version;
    return write(version, entries, tags);
  }

  /** This write has no content, so that it brings none back if it lands after a delete. */
  function create() {
    return write({ incarnation: randomUUID(), length: 0 }, [JSON.stringify({ format: CHAT_FORMAT })], []);
  }

  async function write({ incarnation, length }: JournalVersion, entries: string[], tags: Tag[]) {
    const next = { incarnation, length: length + entries.length };
    let failure: unknown;
    try {
      const append = () => storage.append(key, { incarnation, length }, entries, tags);
      if (await callStorage(leaseMs, append)) return next;
    } catch (thrown) {
      // A storage that is silent would only keep the caller waiting again.
      if (isSilence(thrown)) throw thrown;
      failure = thrown;
    }
    // The write may have landed although its answer was lost. An append's ids are in its last entry.
    const page = await read(next.length - 1, next.length);
    if (page?.incarnation === incarnation && page.entries[0] === entries.at(-1)) return next;
    if (failure) throw failure;
    return undefined;
  }

  function remove({ incarnation, length }: JournalVersion) {
    return callStorage(leaseMs, () => storage.delete(key, { incarnation, length }));
  }

  return { key, leaseMs, read, append, delete: remove };
}

/** Calls a storage. Rejects with a refusal if it fails, with its error as the `cause`, or if it is `leaseMs` late. */
export function callStorage<T>(leaseMs: number, call: () => T | PromiseLike<T>): Promise<T> {
  return new Promise<T>((resolve, reject) => {
    const fail = (cause: unknown) =>
      reject(refusal("storage_unavailable", "The chat's storage has failed.", { cause }));
    const giveUp = () =>
      reject(refusal("storage_unavailable", "The chat's storage did not answer in time (leaseMs)."));
    try {
      const answer = call();
      if (!isPromise(answer)) return resolve(answer);
      const timer = setTimeout(giveUp, leaseMs);
      void Promise.resolve(answer)
        .then(resolve, fail)
        .then(() => clearTimeout(timer));
    } catch (thrown) {
      fail(thrown);
    }
  });
}

/** Returns whether a rejection of {@link callStorage} is for a storage that did not answer, and not one that failed. */
export function isSilence(thrown: unknown): boolean {
  return (thrown as { code?: unknown }).code === "storage_unavailable" && !("cause" in (thrown as Error));
}

/** Repeats `attempt` while it gives `undefined`, which says that another writer or a stale read got in its way. */
export async function untilSettled<T>(
  { leaseMs }: Journal,
  attempt: () => Promise<T | undefined>,
): Promise<T> {
  let result = await attempt();
  const deadline = performance.now() + leaseMs;
  let wasLastTry = false;
  for (let pauseMs = 1; result === undefined; pauseMs = Math.min(2 * pauseMs, POLL_MS)) {
    if (wasLastTry) throw refusal("chat_busy", "The chat is busy with another request.");
    // An attempt may outlast the deadline by waiting for a run's end, and one more then follows it.
    wasLastTry = performance.now() > deadline;
    await sleep(pauseMs * Math.random());
    result = await attempt();
  }
  return result;
}

/** Calls `read` for each of `subjects`, a few at a time, and resolves with the results in order. */
export async function readEach<TSubject, TResult>(
  subjects: TSubject[],
  read: (subject: TSubject) => Promise<TResult>,
): Promise<TResult[]> {
  const results: TResult[] = [];
  for (let first = 0; first < subjects.length; first += PARALLEL_READS) {
    const reads = subjects.slice(first, first + PARALLEL_READS).map(read);
    results.push(...(await Promise.all(reads)));
  }
  return results;
}

/** Parses a stored value. @throws an error that names the chat, if the storage has changed or lost the value. */
export function parseStored<T>(key: string, text: string | undefined): T {
  try {
    return JSON.parse(text as string);
  } catch (cause) {
    const message = `The chat at ${key} is not JSON. The storage must give back the very strings that it was given.`;
    throw new Error(message, { cause });
  }
}

function isPromise<T>(value: T | PromiseLike<T>): value is PromiseLike<T> {
  return typeof (value as PromiseLike<T> | undefined)?.then === "function";
}
