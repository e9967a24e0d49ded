import { readCall } from "../../sdk/tools/tool-items.js";
import type { Fact, Turn } from "../turns/facts.js";
import { keptLines, viewOf } from "../turns/turn-lines.js";
import { keptSteps } from "./history.js";

/** A regenerate takes over the calls that have run, so that a payment is not made again. */
export function factsTakenOver(_parent: Turn | undefined, retried: Turn | undefined): Fact[] {
  if (!retried) return [];
  const steps = keptSteps(retried);
  const callIds = new Set(steps.flat().map((item) => readCall(item)?.callId));
  return [
    ...(retried.isChecked && !retried.end?.isBlocked ? [{ type: "checked" } as const] : []),
    ...steps.flatMap((items): Fact[] => [{ type: "step" }, { type: "items", items }]),
    { type: "sent", lines: viewOf(retried).parts.flatMap((part) => keptLines(part, callIds)) },
  ];
}
