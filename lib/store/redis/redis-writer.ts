import type { Lines } from "../../lines/lines.js";
import { MemoryRun } from "../memory-run.js";
import type { RedisRun } from "./follower.js";
import { APPEND, CREATE, ENDED, LOST, RENEW } from "./scripts.js";

/** How often an ended run is checked, within one lease. A failover can lose writes that were acknowledged. */
const LATE_CHECKS = 4;

/** Sets a timer that holds neither the process nor the request that started the run. */
export type Later = (callback: () => void, delayMs: number) => void;

/**
 * Returns the writer of a run's lines. It keeps a copy of the acknowledged ones, from which it replaces any that
 * Redis loses. It knows nothing else of the run, so that its late checks hold only the lines.
 */
export function redisWriter({ connections, keys, token }: RedisRun, keepMs: number, later: Later) {
  const [lease, keep] = [String(Math.ceil(connections.leaseMs)), String(Math.ceil(keepMs))];
  const copy = new MemoryRun();

  /** Resolves with 1, or with 0 if Redis does not have exactly the first `from` records. */
  function send(from: number, lines: Lines, isLast: boolean): Promise<unknown> {
    const args = [token, String(from), String(from + lines.count), lines.text];
    return connections.run(APPEND, keys, isLast ? [...args, keep, writer.answer] : args);
  }

  const writer = {
    copy,
    /** The owner's answer to a cancel, if it has had one. */
    answer: "",
    create: async () => (await connections.run(CREATE, keys, [token, lease, keep])) === 1,
    renew: () =>
      connections.run(RENEW, keys, [token, lease, keep, writer.answer]) as Promise<
        [stored: number, isAsked: number]
      >,

    /** Stores the lines that follow the copy's. If that does not resolve with 1, `repair` must follow. */
    append: (lines: Lines, isLast: boolean) => send(copy.count, lines, isLast),

    /** Asks how many records Redis has, and sends it the rest: those of the copy, and then `pending` if there are any. */
    async repair(pending?: Lines, isLast = false): Promise<void> {
      for (;;) {
        let [stored] = await writer.renew();
        if (stored === LOST) throw new Error("Its lines could not be stored.");
        if (stored === ENDED || stored > copy.count) return;
        for (
          let lines = copy.linesAfter(stored);
          lines && (await send(stored, lines, false)) === 1;
          lines = copy.linesAfter(stored)
        ) {
          stored += lines.count;
        }
        if (stored >= copy.count && (!pending || (await send(stored, pending, isLast)) === 1)) return;
      }
    },

    /** Goes on repairing an ended run for a lease. */
    checkLate(checksLeft = LATE_CHECKS): void {
      const check = async (): Promise<void> => {
        if (!connections.isWanted()) return;
        await writer.repair({ text: "", count: 0 }, true);
        if (checksLeft > 1) writer.checkLate(checksLeft - 1);
      };
      later(() => check().catch(() => {}), connections.leaseMs / (LATE_CHECKS + 1));
    },
  };
  return writer;
}
