// Follows a turn from any instance, through the journal alone if need be.
import { setTimeout as sleep } from "node:timers/promises";
import { type LineSource, mapSource } from "../../lines/lines.js";
import { linesOf, type StoredRun, toStoredRun } from "../../lines/stored-run.js";
import { maskedError } from "../../records/to-record.js";
import { toError } from "../../sdk/errors.js";
import { MemoryRun } from "../../store/memory-run.js";
import type { ErrorRecord } from "../../wire/records.js";
import type { JournalVersion } from "../storages/storage.js";
import { addFacts, copyTurn, type Fact, type Turn, type TurnRun } from "../turns/facts.js";
import { encodeLines } from "../turns/turn-lines.js";
import { encodeEntry, type PackedEntry, unpackFacts } from "./entries.js";
import { END, type Journal, POLL_MS, parseEntry } from "./journal.js";
import type { Snapshot, StoredTurn } from "./snapshot.js";

/** One read may be stale, so a chat counts as deleted only after this many in a row have not found it. */
const MISSES = 3;
const DELETED: ErrorRecord = {
  type: "error",
  error: { ...maskedError("run_aborted").error, reason: "cancel" },
};

/**
 * Ends a turn whose lease has run out. Whoever finds one does this, so that all agree on it and the owner can write
 * no more. It does nothing if the journal has grown meanwhile.
 */
export function endAsLost(journal: Journal, version: JournalVersion, turn: number): Promise<unknown> {
  const facts: Fact[] = [
    { type: "sent", lines: [[maskedError("run_lost")]] },
    { type: "end", status: "failed" },
  ];
  return journal.append(version, [encodeEntry({ turn, facts })]);
}

/**
 * Reads on from a snapshot up to the end of the latest turn's current run, and resolves with the turn as it is then.
 * @param onLines is called with the turn after each entry. @param isWanted ends the reading once it gives false.
 * @throws what the storage throws, once it has not answered for `leaseMs`.
 */
export async function readToEnd(
  { journal, version: first }: Pick<Snapshot, "journal" | "version">,
  stored: StoredTurn,
  isWanted: () => boolean,
  onLines?: (turn: Turn) => void,
): Promise<Turn> {
  const [turn, shared] = [copyTurn(stored), [...stored.shared]];
  let [version, leaseMs, misses, answeredAt] = [
    first as JournalVersion,
    stored.leaseMs,
    0,
    performance.now(),
  ];

  async function poll(): Promise<void> {
    const page = await journal.read(version.length, END);
    answeredAt = performance.now();
    if (page?.incarnation !== version.incarnation) {
      if (++misses < MISSES) return;
      addFacts(turn, [
        { type: "sent", lines: [[DELETED]] },
        { type: "end", status: "cancelled" },
      ]);
      return onLines?.(turn);
    }
    misses = 0;
    for (const text of page.entries) {
      const entry = parseEntry<PackedEntry>(journal, text);
      [version, leaseMs] = [{ ...version, length: version.length + 1 }, entry.leaseMs];
      addFacts(turn, unpackFacts(entry, shared));
      onLines?.(turn);
      if (turn.end) return;
    }
    if (page.length === version.length && page.ageMs >= (leaseMs ?? 0))
      await endAsLost(journal, version, turn.number);
  }

  for (let pause = 10; !turn.end && isWanted(); pause = Math.min(2 * pause, POLL_MS)) {
    await sleep(pause);
    await poll().catch(
      (thrown) => performance.now() - answeredAt < journal.leaseMs || Promise.reject(thrown),
    );
  }
  return turn;
}

/** How a turn is followed. */
export interface Following {
  /** How many of its records to leave out. */
  after: number;
  /** Its current run in a store, which is faster than the journal. */
  live: StoredRun | undefined;
  stop(): Promise<unknown>;
  /** This instance is shutting down, so a follower of another's run is cut and can resume elsewhere. */
  isClosed(): boolean;
}

/** Returns a turn as one sequence, up to the end of its current run. */
export function followTurn(
  snapshot: Pick<Snapshot, "journal" | "version">,
  turn: StoredTurn,
  { after, live, stop, isClosed }: Following,
): StoredRun {
  const { runId, after: before } = turn.runs.at(-1) as TurnRun;
  const inStore = linesOf(live);

  function open(from: number): LineSource {
    if (!inStore) return openJournalLines(snapshot, turn, from, isClosed);
    const source = inStore.open(Math.max(from - before, 0));
    const earlier = from < before ? [encodeLines(turn.lines.slice(from, before))] : [];
    return earlier.length > 0 ? mapSource(source, () => earlier.pop() ?? source.read()) : source;
  }

  const total = turn.end ? turn.lines.length : inStore?.total && before + inStore.total;
  return toStoredRun(runId, { after, total, turnId: turn.id, open, stop });
}

function openJournalLines(
  snapshot: Pick<Snapshot, "journal" | "version">,
  turn: StoredTurn,
  from: number,
  isClosed: () => boolean,
): LineSource {
  const run = new MemoryRun();
  const follower = run.open(0);
  let [isOpen, known, error] = [true, from, undefined as Error | undefined];
  const onLines = ({ lines, end }: Turn): void => {
    const added = lines.slice(known);
    known += added.length;
    run.append(encodeLines(added), end !== undefined);
  };
  onLines(turn);
  const isWanted = () => {
    if (isClosed()) throw new Error("The follower was cut because the chat's store was closed.");
    return isOpen;
  };
  readToEnd(snapshot, turn, isWanted, onLines).catch((thrown) => {
    error = toError(thrown);
    run.append(encodeLines([]), true);
  });
  return Object.defineProperties(follower, {
    error: { get: () => error },
    close: { value: () => (isOpen = false) },
  });
}
