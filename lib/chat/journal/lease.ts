// The owner's end of a running turn. Each entry that it appends renews its lease, and each is conditional, so an
// owner that has been overtaken writes nothing.
import { setTimeout as sleep } from "node:timers/promises";
import { annotate } from "../../sdk/errors.js";
import type { JournalVersion } from "../storages/storage.js";
import { addFacts, type Fact, type Turn } from "../turns/facts.js";
import { type Entry, encodeEntry, type SharedIndex } from "./entries.js";
import { END, type Journal, POLL_MS, parseEntry } from "./journal.js";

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
export function holdLease(
  journal: Journal,
  turn: Turn,
  { version, index }: { version: JournalVersion; index: SharedIndex },
  takenAt: number,
): Lease {
  const { leaseMs } = journal;
  let renewedAt = takenAt;
  let unsaved: Fact[] = [];
  let saving: Promise<void> = Promise.resolve();
  let [writes, isPolling] = [0, false];
  let [lost, cause]: [Error?, unknown?] = [];
  let rejectSaves: (error: Error) => void;
  const whenLost = new Promise<never>((_, reject) => (rejectSaves = reject));
  whenLost.catch(() => {});
  // The run's own work keeps the process alive. Its lease is no reason to.
  const timer = setInterval(tick, Math.min(POLL_MS, leaseMs / 6)).unref();

  function lose(because: string): void {
    if (lost) return;
    lost = annotate(new Error(`The chat's run was lost because ${because}.`, { cause }), {
      code: "run_lost",
    });
    clearInterval(timer);
    rejectSaves(lost);
    lease.onLost(lost);
  }

  function check(): boolean {
    if (performance.now() - renewedAt >= leaseMs) lose("nothing could be saved for leaseMs");
    return !lost;
  }

  function tick(): void {
    if (!check() || writes > 0) return;
    if (unsaved.length > 0 || performance.now() - renewedAt >= leaseMs / 3) void save().catch(() => {});
    else if (!isPolling) void poll().catch(() => {});
  }

  /** A write finds out what has changed, since its condition then fails. */
  async function poll(): Promise<void> {
    isPolling = true;
    const head = await journal.read(0, 0).finally(() => (isPolling = false));
    if (head?.incarnation !== version.incarnation || head.length > version.length) await save(true);
  }

  /** @param isForced writes an entry even without facts, which renews the lease. */
  function save(isForced = true): Promise<void> {
    check();
    writes++;
    saving = saving.then(() => write(isForced)).finally(() => writes--);
    return Promise.race([whenLost, saving]);
  }

  async function write(isForced: boolean): Promise<void> {
    const facts = unsaved;
    unsaved = [];
    if (facts.length === 0 && !isForced) return;
    const entry = encodeEntry({ turn: turn.number, leaseMs: turn.end ? undefined : leaseMs, facts }, index);
    const sentAt = performance.now();
    for (let pause = 1; check(); pause = Math.min(2 * pause, POLL_MS)) {
      try {
        const next = (await journal.append(version, [entry])) ?? (await catchUp(entry));
        if (next) {
          [version, renewedAt] = [next, sentAt];
          return;
        }
      } catch (thrown) {
        cause = (thrown as Error).cause ?? thrown;
      }
      await sleep(pause);
    }
    throw lost;
  }

  /** Reads what has got in the way of an entry. Resolves with the version after that entry, if it is there itself. */
  async function catchUp(entry: string): Promise<JournalVersion | undefined> {
    const page = await journal.read(version.length, END);
    if (page?.incarnation !== version.incarnation) return void lose("the chat is gone from its storage");
    if (page.entries[0] === entry) return { ...version, length: version.length + 1 };
    const isStop = (text: string) => parseEntry<Entry>(journal, text).facts[0]?.type === "stop";
    if (!page.entries.every(isStop)) return void lose("another instance took it for dead (leaseMs)");
    if (page.entries.length === 0) return;
    version = page;
    lease.onStop();
  }

  const lease: Lease = {
    turn,
    add(fact) {
      if (turn.end) return;
      addFacts(turn, [fact]);
      const last = unsaved.at(-1);
      if (last?.type === "sent" && fact.type === "sent") last.lines.push(...fact.lines);
      else unsaved.push(fact);
    },
    save: () => save(false),
    check,
    release: () => clearInterval(timer),
    onStop() {},
    onLost() {},
  };
  return lease;
}
