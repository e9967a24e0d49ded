import { setImmediate as nextTurn } from "node:timers/promises";
import type { RunUsage } from "../protocol/answer.js";
import { combineUsage, type SdkUsage, toUsage } from "./usage.js";

/** The runs in flight on one context, and how much of the context's total is known to be someone's. */
interface Account {
  meters: Set<SpendMeter>;
  counted: RunUsage;
}

const accounts = new WeakMap<SdkUsage, Account>();
const add = (a: RunUsage, b: RunUsage) => combineUsage(a, b, (x, y) => x + y);

/**
 * Measures what one run spends. The SDK keeps only a total for each context, which also holds what came before a
 * pause and what other runs used. So a run counts the responses in its stream, and then takes what is left
 * unexplained in the total: a sub-agent that does not report, a response that failed, a closing request.
 */
export class SpendMeter {
  /** Final once `close` has resolved. */
  spent = toUsage({ requests: 0, inputTokens: 0, outputTokens: 0, totalTokens: 0 });
  /** The run has called an agent as a tool, so unexplained tokens are likely to be its own. */
  hasSubAgents = false;
  readonly #total: SdkUsage;
  readonly #account: Account;

  constructor(total: SdkUsage) {
    this.#total = total;
    this.#account = accounts.get(total) ?? { meters: new Set(), counted: toUsage(total) };
    this.#account.meters.add(this);
    accounts.set(total, this.#account);
  }

  /** Counts a response of the run's own, or of a sub-agent that reports. */
  count(response: SdkUsage): void {
    const usage = toUsage(response);
    this.spent = add(this.spent, usage);
    // A response that came before the run was adapted is in `counted` already.
    this.#account.counted = combineUsage(add(this.#account.counted, usage), toUsage(this.#total), Math.min);
  }

  /** Settles the tokens so far, between one step of the run and the next. */
  checkpoint(): void {
    const isAlone = this.#account.meters.size === 1;
    // These can only be those of a run that has no adapter.
    if (isAlone && !this.hasSubAgents) this.#account.counted = toUsage(this.#total);
    // Taken now, before another run's sub-agent adds to them.
    else if (!isAlone && this.hasSubAgents) void this.#takeUnexplained();
  }

  /** Ends the measurement. */
  async close(): Promise<void> {
    await this.#takeUnexplained();
    this.#account.meters.delete(this);
    if (this.#account.meters.size === 0) accounts.delete(this.#total);
  }

  async #takeUnexplained(): Promise<void> {
    const account = this.#account;
    // The total grows a moment before a run reads the response. Between turns of the event loop, they agree.
    if (account.meters.size > 1) await nextTurn();
    if (!this.hasSubAgents && [...account.meters].some((meter) => meter.hasSubAgents)) return;
    const total = toUsage(this.#total);
    this.spent = add(
      this.spent,
      combineUsage(total, account.counted, (all, counted) => Math.max(all - counted, 0)),
    );
    account.counted = total;
  }
}
