// One chat's journal in the user's storage. Its first entry names the format, and each later one belongs to a turn.
import { hash, randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { type Refusal, refusal } from "../../protocols/requests.js";
import type { ChatStorage, JournalPage, JournalVersion } from "../storages/storage.js";

/** The format that this release writes, and the newest that it reads. */
export const CHAT_FORMAT = 2;

/** A position past the end of any journal. */
export const END = 2 ** 31 - 1;

/** How often an instance looks for what another has written. */
export const POLL_MS = 250;

/** A tag with its number. */
export type Tag = [tag: string, number: number];

/** The index of a journal. Each tag leads to a turn's number, unless it says otherwise. */
export const TAGS = {
  latest: "latest",
  /** Leads to the position of the latest turn's first entry. */
  latestStart: "latest-start",
  /** Leads to the position of that turn's first entry. */
  start: (turn: number) => `start-${turn}`,
  /** Leads to the turn without a message that `append` has put after that turn. */
  appendedAfter: (turn: number) => `appended-${turn}`,
  turn: (id: string) => `t${digest(id, 32)}`,
  message: (id: string) => `m${digest(id, 32)}`,
  request: (messageId: string, id: string) => `r${digest([messageId, id], 32)}`,
  decision: (approvalId: string) => `d${digest(approvalId, 32)}`,
};

/** A chat's storage, with a limit on each wait. */
export interface Journal {
  key: string;
  leaseMs: number;
  read(from: number, to: number, tags?: string[]): Promise<JournalPage | undefined>;
  /** Resolves with the new version, or `undefined` if another writer came first. Without `version`, it begins the journal. */
  append(
    version: JournalVersion | undefined,
    entries: string[],
    tags?: Tag[],
  ): Promise<JournalVersion | undefined>;
  delete(version: JournalVersion): Promise<boolean>;
}

/** Returns the journal of a chat, which need not exist. */
export function openJournal(storage: ChatStorage, chatId: string, leaseMs: number): Journal {
  if (typeof chatId !== "string" || !chatId)
    throw new TypeError("chatId must be a string that is not empty.");
  const key = `chat-${digest(chatId, 40)}`;
  const read: Journal["read"] = (from, to, tags = []) =>
    ask(leaseMs, () => storage.read(key, from, to, tags));

  async function add({ incarnation, length }: JournalVersion, entries: string[], tags: Tag[]) {
    const next = { incarnation, length: length + entries.length };
    let failure: Refusal | undefined;
    try {
      if (await ask(leaseMs, () => storage.append(key, { incarnation, length }, entries, tags))) return next;
    } catch (thrown) {
      failure = thrown as Refusal;
      // A storage that is silent would only keep the caller waiting again.
      if (!("cause" in failure)) throw failure;
    }
    // The write may have landed although its answer was lost. An append's ids are in its last entry.
    const page = await read(next.length - 1, next.length);
    if (page?.incarnation === incarnation && page.entries[0] === entries.at(-1)) return next;
    if (failure) throw failure;
  }

  return {
    key,
    leaseMs,
    read,
    async append(given, entries, tags = []) {
      // The write that creates a journal has no content, so that it brings none back if it lands after a delete.
      const version =
        given ?? (await add({ incarnation: randomUUID(), length: 0 }, [`{"format":${CHAT_FORMAT}}`], []));
      return version && entries.length > 0 ? add(version, entries, tags) : version;
    },
    delete: ({ incarnation, length }) => ask(leaseMs, () => storage.delete(key, { incarnation, length })),
  };
}

/** Calls a storage. Rejects with a refusal if it fails, with its error as the `cause`, or is `leaseMs` late. */
export function ask<T>(leaseMs: number, call: () => T | PromiseLike<T>): Promise<T> {
  return new Promise<T>((resolve, reject) => {
    const fail = (cause: unknown) =>
      reject(refusal("storage_unavailable", "The chat's storage has failed.", { cause }));
    const late = () =>
      reject(refusal("storage_unavailable", "The chat's storage did not answer in time (leaseMs)."));
    try {
      const answer = call();
      if (typeof (answer as PromiseLike<T> | undefined)?.then !== "function") return resolve(answer);
      const timer = setTimeout(late, leaseMs);
      void Promise.resolve(answer)
        .then(resolve, fail)
        .then(() => clearTimeout(timer));
    } catch (thrown) {
      fail(thrown);
    }
  });
}

/** Repeats `attempt` while it gives `undefined`, which says that another writer or a stale read got in its way. */
export async function untilSettled<T>(
  { leaseMs }: Journal,
  attempt: () => Promise<T | undefined>,
): Promise<T> {
  let result = await attempt();
  const deadline = performance.now() + leaseMs;
  for (let [pause, wasLastTry] = [1, false]; result === undefined; pause = Math.min(2 * pause, POLL_MS)) {
    if (wasLastTry) throw refusal("chat_busy", "The chat is busy with another request.");
    // An attempt may outlast the deadline by waiting for a run's end, and one more then follows it.
    wasLastTry = performance.now() > deadline;
    await sleep(pause * Math.random());
    result = await attempt();
  }
  return result;
}

/** Parses an entry. @throws an error that names the chat, if the storage has changed or lost it. */
export function parseEntry<T>({ key }: Pick<Journal, "key">, text: string): T {
  try {
    return JSON.parse(text);
  } catch (cause) {
    const message = `The chat at ${key} is not JSON. The storage must give back the very strings that it was given.`;
    throw new Error(message, { cause });
  }
}

/** A digest has a fixed length and alphabet, so no id can reach into another's keys. JSON keeps lone surrogates apart. */
function digest(value: unknown, length: number): string {
  return hash("sha256", JSON.stringify(value)).slice(0, length);
}
