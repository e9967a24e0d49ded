import { type Lines, NO_LINES } from "../../lines/lines.js";
import { MemoryRun } from "../memory-run.js";
import type { RedisRun } from "./connections.js";
import { APPEND, CREATE, DISCARD, ENDED, LOST, RENEW } from "./scripts.js";

/** How often an ended run is checked, within one lease. A failover can lose writes that were acknowledged. */
const LATE_CHECKS = 4;

/** Sets a timer that holds neither the process nor the request that started the run. */
export type Later = (callback: () => void, delayMs: number) => void;

/** What Redis says when a lease is renewed. */
export interface Renewal {
  /** How many records it has, or else `LOST` or `ENDED`. */
  stored: number;
  isAskedToCancel: boolean;
}

/**
 * Writes a run's lines. It keeps a copy of the acknowledged ones, from which it replaces any that Redis loses. It
 * knows nothing else of the run, so that its late checks hold only the lines.
 */
export class RedisWriter {
  readonly copy = new MemoryRun();
  /** The owner's answer to a cancel, which goes with the next renewal or the last lines. */
  cancelAnswer: "" | "yes" | "no" = "";
  readonly #run: RedisRun;
  readonly #leaseMs: string;
  readonly #keepMs: string;
  readonly #later: Later;
  #isAbandoned = false;

  constructor(run: RedisRun, keepMs: number, later: Later) {
    this.#run = run;
    this.#leaseMs = String(Math.ceil(run.connections.leaseMs));
    this.#keepMs = String(Math.ceil(keepMs));
    this.#later = later;
  }

  /** Takes the id and the lease. Resolves with false if the id is in use. */
  async create(): Promise<boolean> {
    const { connections, keys, token } = this.#run;
    const reply = await connections.run(CREATE, keys, [token, this.#leaseMs, this.#keepMs]);
    return reply === 1;
  }

  /** Ends the copy on a line that Redis must not get. A repair that is under way would send it as a live record. */
  abandon(last: Lines): void {
    this.#isAbandoned = true;
    this.copy.append(last, true);
  }

  /** Frees the id. */
  discard(): Promise<unknown> {
    const { connections, keys, token } = this.#run;
    return connections.run(DISCARD, keys, [token]);
  }

  async renew(): Promise<Renewal> {
    const { connections, keys, token } = this.#run;
    const reply = await connections.run(RENEW, keys, [token, this.#leaseMs, this.#keepMs, this.cancelAnswer]);
    const [stored, isAsked] = reply as [number, 0 | 1];
    return { stored, isAskedToCancel: isAsked === 1 };
  }

  /** Stores the lines that follow the copy's. If that does not resolve with 1, `repair` must follow. */
  append(lines: Lines, isLast: boolean): Promise<unknown> {
    return this.#send(this.copy.count, lines, isLast);
  }

  /** Asks how many records Redis has, and sends it the rest: those of the copy, and then `pending` if there are any. */
  async repair(pending?: Lines, isLast = false): Promise<void> {
    for (;;) {
      const { stored } = await this.renew();
      if (stored === LOST) throw new Error("Its lines could not be stored.");
      // Redis has `pending` already, and only the reply was lost.
      if (stored === ENDED || stored > this.copy.count) return;
      const reached = await this.#resendCopy(stored);
      if (reached < this.copy.count) continue;
      if (!pending || (await this.#send(reached, pending, isLast)) === 1) return;
    }
  }

  /** Goes on repairing an ended run for a lease. */
  checkLate(checksLeft = LATE_CHECKS): void {
    const { connections } = this.#run;
    const check = async (): Promise<void> => {
      if (!connections.isWanted()) return;
      await this.repair(NO_LINES, true);
      if (checksLeft > 1) this.checkLate(checksLeft - 1);
    };
    this.#later(() => check().catch(() => {}), connections.leaseMs / (LATE_CHECKS + 1));
  }

  /** Sends the copy's lines after the first `stored`, for as long as Redis takes them. Resolves with how far it came. */
  async #resendCopy(stored: number): Promise<number> {
    let position = stored;
    for (;;) {
      if (this.#isAbandoned) throw new Error("Its owner has given it up.");
      const lines = this.copy.linesAfter(position);
      if (!lines || (await this.#send(position, lines, false)) !== 1) return position;
      position += lines.count;
    }
  }

  /** Resolves with 1, or with 0 if Redis does not have exactly the first `from` records. */
  #send(from: number, lines: Lines, isLast: boolean): Promise<unknown> {
    const { connections, keys, token } = this.#run;
    const args = [token, String(from), String(from + lines.count), lines.text];
    if (isLast) args.push(this.#keepMs, this.cancelAnswer);
    return connections.run(APPEND, keys, args);
  }
}
