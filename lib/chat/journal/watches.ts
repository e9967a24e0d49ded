// An instance polls once for a run that another instance owns, however many follow it or wait for its end.
import { setTimeout as sleep } from "node:timers/promises";
import { NO_LINES } from "../../lines/lines.js";
import { toError } from "../../sdk/errors.js";
import { deferred } from "../../store/deferred.js";
import { MemoryRun } from "../../store/memory-run.js";
import { encodeLines } from "../turns/turn-lines.js";
import type { StoredTurn } from "./entries.js";
import { POLL_MS } from "./journal.js";
import { createPoller } from "./poller.js";
import type { Snapshot } from "./snapshot.js";

/** The poll of one run. */
export interface Watch {
  /** The snapshot that it began at, which may be older or newer than that of a later caller. */
  readonly chat: Snapshot;
  /** The lines that come after those of `chat.latest`. */
  readonly lines: MemoryRun;
  /** Why `lines` has ended before the run did. */
  error?: Error;
  /** Resolves with the turn at the run's end. Rejects if the storage has not answered for `leaseMs`. */
  readonly ended: Promise<StoredTurn>;
  /** How many use it. The poll stops when none does. */
  users: number;
}

/** Joins the poll of a snapshot's running turn. Call `leave` when the run is of no more interest. */
export type JoinWatch = (chat: Snapshot) => { watch: Watch; leave(): void };

/**
 * Returns one instance's way to join a poll.
 * @param isClosing says that the instance is shutting down. Followers are then cut, so that they resume elsewhere.
 */
export function createWatches(isClosing: () => boolean): JoinWatch {
  const watches = new Map<string, Watch>();

  function begin(name: string, chat: Snapshot): Watch {
    const ended = deferred<StoredTurn>();
    const watch: Watch = { chat, lines: new MemoryRun(), ended: ended.promise, users: 1 };
    watches.set(name, watch);
    ended.resolve(pollToEnd(watch, () => watches.delete(name)));
    watch.ended.catch((thrown) => cut(watch, toError(thrown)));
    return watch;
  }

  async function pollToEnd(watch: Watch, onStop: () => void): Promise<StoredTurn> {
    const { turn, poll } = createPoller(watch.chat);
    let answeredAt = performance.now();
    try {
      for (let pauseMs = 10; ; pauseMs = Math.min(2 * pauseMs, POLL_MS)) {
        if (isClosing()) cut(watch, new Error("The follower was cut because the chat's store was closed."));
        await sleep(pauseMs);
        if (watch.users === 0) break;
        try {
          const lines = encodeLines(await poll());
          answeredAt = performance.now();
          if (!watch.error) watch.lines.append(lines, turn.end !== undefined);
          if (turn.end) break;
        } catch (thrown) {
          if (performance.now() - answeredAt >= watch.chat.journal.leaseMs) throw thrown;
        }
      }
    } finally {
      onStop();
    }
    return turn;
  }

  return (chat) => {
    const name = `${chat.journal.key} ${chat.latest?.runs.at(-1)?.runId}`;
    const running = watches.get(name);
    if (running) running.users++;
    const watch = running ?? begin(name, chat);
    let hasLeft = false;

    function leave(): void {
      if (!hasLeft) watch.users--;
      hasLeft = true;
    }

    return { watch, leave };
  };
}

function cut(watch: Watch, error: Error): void {
  if (watch.error) return;
  watch.error = error;
  watch.lines.append(NO_LINES, true);
}
