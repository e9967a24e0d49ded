import type { RunUsage } from "../wire/answer.js";
import type { StreamedRun } from "./events.js";
import { addUsage, combineUsage, NO_USAGE, type SdkUsage, toUsage } from "./usage.js";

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

/** A run whose SDK loop is still going. */
interface RunOnContext {
  /** Another run has used the same `RunContext` at the same time. */
  hasSharedContext: boolean;
}

/** The time in which at least one sub-agent is at work. */
interface SubAgentPeriod {
  atWork: number;
  /** The context's total when the period began, and the responses that have been counted since. */
  accountedFor: RunUsage;
  /** One of the sub-agents lacks `reportSubAgent`, so its responses were not seen. */
  hasUnreported: boolean;
}

/** By a context's usage, which is one object for all of its runs. */
const runsOnContext = new WeakMap<SdkUsage, Set<RunOnContext>>();

const subtract = (a: RunUsage, b: RunUsage) => combineUsage(a, b, (x, y) => Math.max(x - y, 0));
const least = (a: RunUsage, b: RunUsage) => combineUsage(a, b, Math.min);

/** Starts to measure a run. */
export function meterSpend(result: StreamedRun): SpendMeter {
  const total = result.state.usage;
  const run = joinContext(result);
  let spent = toUsage(NO_USAGE);
  let period: SubAgentPeriod | undefined;

  /** A sub-agent that does not report shows only as growth of the total, and other runs make that grow too. */
  function endPeriod({ accountedFor, hasUnreported }: SubAgentPeriod): void {
    period = undefined;
    if (!hasUnreported || run.hasSharedContext) return;
    const unreported = subtract(toUsage(total), accountedFor);
    spent = addUsage(spent, unreported);
  }

  return {
    count(response) {
      const usage = toUsage(response);
      spent = addUsage(spent, usage);
      if (!period) return;
      // The stream is behind the total, which may have had this response when the period began.
      period.accountedFor = least(addUsage(period.accountedFor, usage), toUsage(total));
    },
    enterSubAgent() {
      period ??= { atWork: 0, accountedFor: toUsage(total), hasUnreported: false };
      const entered = period;
      entered.atWork++;
      return (hasReported) => {
        entered.atWork--;
        if (!hasReported) entered.hasUnreported = true;
        if (entered.atWork === 0) endPeriod(entered);
      };
    },
    spent: () => spent,
  };
}

function joinContext(result: StreamedRun): RunOnContext {
  const { usage } = result.state;
  const runs = runsOnContext.get(usage) ?? new Set();
  runsOnContext.set(usage, runs);
  // Where there are several, each is marked already.
  if (runs.size === 1) {
    for (const other of runs) other.hasSharedContext = true;
  }
  const run = { hasSharedContext: runs.size > 0 };
  runs.add(run);
  const leave = () => runs.delete(run);
  result.completed.then(leave, leave);
  return run;
}
