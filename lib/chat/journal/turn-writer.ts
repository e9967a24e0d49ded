// Writes the entries of a running turn, each exactly once, to a storage that may fail or lose its answers.
import { setTimeout as sleep } from "node:timers/promises";
import { type Appended, type Batch, batchOfLarge, type JournalEnd, notYetStored } from "./append.js";
import { type Entry, encodeEntry, parseEntry } from "./entries.js";
import { END, type Journal, POLL_MS } from "./journal.js";
import type { LargeValues } from "./placeholders.js";

/** What a writer needs of its lease. */
export interface WriterLease {
  /** Returns whether the lease still holds. */
  check(): boolean;
  /** @param because completes "The chat's run was lost because …". */
  lose(because: string): void;
  /** Another instance has asked for a Stop. */
  onStop(): void;
}

/** Writes one turn's entries, one at a time. */
export interface TurnWriter {
  /** Tries until the entry is written or the lease is lost, and resolves with whether it is written. */
  write(entry: Entry): Promise<boolean>;
  /** Resolves with whether another instance has added to the journal, or deleted it. */
  hasChanged(): Promise<boolean>;
  /** Returns the storage's latest error. */
  lastFailure(): unknown;
}

/** Returns the writer that goes on from an append. */
export function turnWriter(journal: Journal, appended: Appended, lease: WriterLease): TurnWriter {
  let end: JournalEnd = appended;
  let failure: unknown;

  async function write(entry: Entry): Promise<boolean> {
    const large: LargeValues = new Map();
    const text = encodeEntry(entry, appended.index, large);
    let batch: Batch | undefined;
    for (let pauseMs = 1; lease.check(); pauseMs = Math.min(2 * pauseMs, POLL_MS)) {
      const before = end;
      try {
        // A repeat must be the same batch, so that it can be recognised if the try before has landed after all.
        batch ??= await batchFor(text, large);
        if (await append(batch)) return true;
      } catch (thrown) {
        failure = storageErrorIn(thrown);
      }
      // A Stop has taken the batch's place, and its tags name positions.
      if (end !== before) batch = undefined;
      await sleep(pauseMs);
    }
    return false;
  }

  async function batchFor(text: string, large: LargeValues): Promise<Batch> {
    const missing = await notYetStored(journal, end.version, large);
    const batch = batchOfLarge(missing, end.version.length, end.largeCount);
    batch.entries.push(text);
    return batch;
  }

  async function append(batch: Batch): Promise<boolean> {
    const { incarnation, length } = end.version;
    let isWritten = false;
    try {
      isWritten = (await journal.append(end.version, batch.entries, batch.tags)) !== undefined;
    } catch (thrown) {
      // A database that refuses writes, such as a full Redis, can still show that the chat has been deleted.
      failure = storageErrorIn(thrown);
    }
    isWritten ||= await catchUp(batch);
    if (isWritten) {
      end = { version: { incarnation, length: length + batch.entries.length }, largeCount: batch.largeCount };
    }
    return isWritten;
  }

  /** Reads what has got in the way of a batch, and acts on it. Resolves with whether that is the batch itself. */
  async function catchUp(batch: Batch): Promise<boolean> {
    const { incarnation, length } = end.version;
    const page = await journal.read(length, END);
    if (page?.incarnation !== incarnation) {
      lease.lose("the chat is gone from its storage");
      return false;
    }
    if (page.entries[batch.entries.length - 1] === batch.entries.at(-1)) return true;
    if (!page.entries.every(isStop)) lease.lose("another instance took it for dead (leaseMs)");
    else if (page.entries.length > 0) {
      end = { version: { incarnation, length: page.length }, largeCount: end.largeCount };
      lease.onStop();
    }
    return false;
  }

  function isStop(text: string): boolean {
    const entry = parseEntry(journal.key, text);
    return "adds" in entry && entry.adds[0]?.type === "stop";
  }

  async function hasChanged(): Promise<boolean> {
    const head = await journal.read(0, 0);
    return head?.incarnation !== end.version.incarnation || head.length > end.version.length;
  }

  return { write, hasChanged, lastFailure: () => failure };
}

/** `callStorage` wraps a storage's own error in a refusal. */
function storageErrorIn(thrown: unknown): unknown {
  return (thrown as Error).cause ?? thrown;
}
