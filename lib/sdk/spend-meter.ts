import type { RunUsage } from "../wire/answer.js";
import type { StreamedRun } from "./events.js";
import { combineUsage, type SdkUsage, toUsage } from "./usage.js";

/**
 * Measures what one run spends. The SDK keeps only a total for each context, which also holds what came before a
 * pause and what other runs used, so a run counts the responses that it sees itself.
 */
export interface SpendMeter {
  /** Counts a response of the run's own, or of a sub-agent that reports. */
  count(response: SdkUsage): void;
  /** Says that a sub-agent is at work. Returns the function to call at its end. */
  enterSubAgent(): (hasReported: boolean) => void;
  spent(): RunUsage;
}

/** By context: the runs whose SDK loop is still going, and whether each has ever had company. */
const runsOnContext = new WeakMap<SdkUsage, Set<{ isAlone: boolean }>>();

const add = (a: RunUsage, b: RunUsage) => combineUsage(a, b, (x, y) => x + y);
const subtract = (a: RunUsage, b: RunUsage) => combineUsage(a, b, (x, y) => Math.max(x - y, 0));
const NOTHING = toUsage({ requests: 0, inputTokens: 0, outputTokens: 0, totalTokens: 0 });

/** Starts to measure a run. */
export function meterSpend(result: StreamedRun): SpendMeter {
  const total = result.state.usage;
  const runs = runsOnContext.get(total) ?? new Set();
  const self = { isAlone: runs.size === 0 };
  // Where there were several, they have already marked each other.
  if (runs.size === 1) for (const other of runs) other.isAlone = false;
  runsOnContext.set(total, runs.add(self));
  const leave = () => runs.delete(self);
  result.completed.then(leave, leave);

  let spent = NOTHING;
  /** While sub-agents are at work: how many, and the part of the total that is not their unreported tokens. */
  let window: { open: number; explained: RunUsage; hasSilent: boolean } | undefined;

  return {
    count(response) {
      const usage = toUsage(response);
      spent = add(spent, usage);
      if (window) window.explained = combineUsage(add(window.explained, usage), toUsage(total), Math.min);
    },
    // A sub-agent that does not report shows only as growth of the total, which is this run's only if it is alone.
    enterSubAgent() {
      window ??= { open: 0, explained: toUsage(total), hasSilent: false };
      const entered = window;
      entered.open++;
      return (hasReported) => {
        entered.hasSilent ||= !hasReported;
        if (--entered.open > 0) return;
        window = undefined;
        if (entered.hasSilent && self.isAlone)
          spent = add(spent, subtract(toUsage(total), entered.explained));
      };
    },
    spent: () => spent,
  };
}
