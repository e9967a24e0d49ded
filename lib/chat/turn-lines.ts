import { type LineSource, type Lines, mapSource, splitLines } from "../lines/lines.js";
import { linesOf, type StoredLines, type StoredRun, toStoredRun } from "../lines/stored-run.js";
import { iterate } from "../run/source.js";
import { errorLine } from "../store/keep-lines.js";
import type { LatestTurn, TurnRun } from "./saved-chat.js";
import { recordOf } from "./turns.js";

/**
 * Returns a turn as one sequence: the saved lines that precede its last run, and then that run from the store.
 * @param stored without it, the saved lines are all that there is.
 */
export function joinTurn(
  id: string,
  saved: string[],
  { runId, after: before }: TurnRun,
  stored: StoredRun | undefined,
  after: number,
): StoredRun {
  const live = linesOf(stored);
  const open = (from: number): LineSource => {
    const rest = saved.slice(from, live ? before : undefined);
    let first: Lines | undefined =
      rest.length > 0 ? { text: `${rest.join("\n")}\n`, count: rest.length } : undefined;
    const source = live?.open(Math.max(from - before, 0)) ?? {
      read() {},
      ended: true,
      onReadable() {},
      close() {},
    };
    if (!first) return source as LineSource;
    return mapSource(source as LineSource, () => {
      const lines = first ?? (source as LineSource).read();
      first = undefined;
      return lines;
    });
  };
  const total = live ? live.total && before + live.total : saved.length;
  return toStoredRun(runId, { after, total, turnId: id, open });
}

/** Returns a turn whose owner died or could not save it. The store may have more of what its client was sent. */
export async function recoverTurn(turn: LatestTurn, stored: StoredRun | undefined): Promise<LatestTurn> {
  const lines = turn.lines.slice(0, turn.runs.at(-1)?.after);
  if (stored)
    for await (const batch of iterate((linesOf(stored) as StoredLines).open(0)))
      for (const line of splitLines(batch)) lines.push(line);
  const last = recordOf(lines.at(-1) ?? "{}");
  // An answer that was not saved does not pass for complete.
  const ending = last.type === "error" || last.type === "completed" ? lines.pop() : undefined;
  const errorText = last.type === "error" ? (ending as string) : errorLine("run_lost").text.slice(0, -1);
  const isWithdrawn = last.type === "error" && last.error?.code === "guardrail_tripped";
  return {
    ...turn,
    lines: [...(lines.length > turn.lines.length ? lines : turn.lines), errorText],
    end: { isWithdrawn },
  };
}
