// The owner's end of a running turn. Each entry that it appends renews its lease, and each append is conditional, so
// an owner that has been overtaken writes nothing.
import { annotate } from "../../sdk/errors.js";
import { addFacts, type Fact, type Turn } from "../turns/facts.js";
import type { Appended } from "./append.js";
import { type Journal, POLL_MS } from "./journal.js";
import { turnWriter } from "./turn-writer.js";

/** The right to add to a turn. */
export interface Lease {
  /** It has the facts that are not saved yet too. */
  readonly turn: Turn;
  /** The fact is saved within `POLL_MS`. */
  add(fact: Fact): void;
  /** Resolves once every fact so far is saved. Rejects if the lease is lost, and never waits longer than it lasts. */
  save(): Promise<void>;
  /** Returns whether the lease still holds. A timer can be late, and a tool must not start meanwhile. */
  check(): boolean;
  /** Stops renewing it. */
  release(): void;
  /** Set by the owner. Another instance has asked for a Stop. */
  onStop(): void;
  /** Set by the owner. */
  onLost(error: Error): void;
}

/**
 * Holds the lease that an append has just taken.
 * @param takenAt when that append was sent, by `performance.now()`. The storage counts from some time after that.
 */
export function holdLease(journal: Journal, turn: Turn, appended: Appended, takenAt: number): Lease {
  const { leaseMs } = journal;
  const writer = turnWriter(journal, appended, { check, lose, onStop: () => lease.onStop() });
  let renewedAt = takenAt;
  let unsaved: Fact[] = [];
  let lastWrite: Promise<void> = Promise.resolve();
  let waitingWrites = 0;
  let isPolling = false;
  let lost: Error | undefined;
  let rejectSaves: (error: Error) => void;
  const whenLost = new Promise<never>((_, reject) => {
    rejectSaves = reject;
  });
  whenLost.catch(() => {});
  // The run's own work keeps the process alive. Its lease is no reason to.
  const timer = setInterval(tick, Math.min(POLL_MS, leaseMs / 6)).unref();

  function lose(because: string): void {
    if (lost) return;
    const error = new Error(`The chat's run was lost because ${because}.`, { cause: writer.lastFailure() });
    lost = annotate(error, { code: "run_lost" });
    clearInterval(timer);
    rejectSaves(lost);
    lease.onLost(lost);
  }

  function check(): boolean {
    if (performance.now() - renewedAt >= leaseMs) lose("nothing could be saved for leaseMs");
    return !lost;
  }

  function tick(): void {
    if (!check() || waitingWrites > 0) return;
    const isRenewalDue = performance.now() - renewedAt >= leaseMs / 3;
    if (unsaved.length > 0 || isRenewalDue) queue(writeUnsaved).catch(() => {});
    else if (!isPolling) poll().catch(() => {});
  }

  /** Looks for a Stop or a delete. The write then finds out which it is, since its condition fails. */
  async function poll(): Promise<void> {
    isPolling = true;
    try {
      if (await writer.hasChanged()) await queue(writeUnsaved);
    } finally {
      isPolling = false;
    }
  }

  /** Calls `write` once the writes before it are done. */
  function queue(write: () => Promise<void> | undefined): Promise<void> {
    check();
    waitingWrites++;
    lastWrite = lastWrite.then(write).finally(() => waitingWrites--);
    return Promise.race([whenLost, lastWrite]);
  }

  /** Writes an entry even if there is no fact for it, since that renews the lease. */
  async function writeUnsaved(): Promise<void> {
    const facts = unsaved;
    unsaved = [];
    const sentAt = performance.now();
    const isWritten = await writer.write({
      turn: turn.number,
      leaseMs: turn.end ? undefined : leaseMs,
      facts,
    });
    if (!isWritten) throw lost;
    renewedAt = sentAt;
  }

  function add(fact: Fact): void {
    if (turn.end) return;
    addFacts(turn, [fact]);
    const last = unsaved.at(-1);
    if (last?.type === "sent" && fact.type === "sent") last.lines.push(...fact.lines);
    else unsaved.push(fact);
  }

  const lease: Lease = {
    turn,
    add,
    save: () => queue(() => (unsaved.length > 0 ? writeUnsaved() : undefined)),
    check,
    release: () => clearInterval(timer),
    onStop() {},
    onLost() {},
  };
  return lease;
}
