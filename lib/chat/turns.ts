// How a turn reads for the model and for the page, and how it leads to the next run. Nothing here waits.

import { isDeepStrictEqual } from "node:util";
import type { AgentInputItem } from "@openai/agents";
import { applyRecords } from "../client/reduce-run.js";
import { recordIn } from "../lines/lines.js";
import { type ChatMessage, type Decision, refusal } from "../protocol/requests.js";
import { decodeRecord } from "../records/encode-record.js";
import { readResult, resultOf } from "../sdk/tools/tool-items.js";
import type { RunOutputRecord } from "../wire/records.js";
import { nameOf } from "../wire/tool-calls.js";
import type { RunPart, RunView } from "../wire/view.js";
import type { EarlierTurn, LatestTurn } from "./saved-chat.js";

const MAY_HAVE_RUN =
  "This call was under way when its turn ended. It may have had its effect, so check before you repeat it.";
const NOT_RUN = "This call was not run: the user went on without approving it.";

/** Returns a line's record, without the boundaries before it. */
export function recordOf(line: string): RunOutputRecord {
  return decodeRecord(recordIn(line));
}

/** Returns what the page shows of the latest turn. */
export function viewOf({ lines }: LatestTurn): RunView {
  return applyRecords(undefined, lines.map(recordOf));
}

/** Returns the latest turn as it is kept once another follows. A call that still awaits approval is not run. */
export function toEarlier(turn: LatestTurn): EarlierTurn {
  const { lines: _, calls: __, end, ...kept } = turn;
  const view = viewOf(turn);
  const isPaused = view.status === "approval_required";
  return {
    ...kept,
    view: isPaused ? { ...view, status: "completed", parts: withoutApprovals(view.parts) } : view,
    items: [...turn.items, ...(end?.items ?? itemsOfUnfinished(turn))],
  };
}

/** Returns the model's input. */
export function historyOf(turns: EarlierTurn[], { message, items }: LatestTurn): AgentInputItem[] {
  const asItem = ({ content }: ChatMessage): AgentInputItem => ({ type: "message", role: "user", content });
  return [
    ...turns.flatMap((turn) => (turn.isChecked ? [asItem(turn.message), ...turn.items] : turn.items)),
    asItem(message),
    ...items,
  ];
}

/**
 * Returns the turn that a message begins.
 * @param replaced the turn whose place it takes. With the same content, its finished calls are kept, and not made again.
 */
export function newTurn(
  runId: string,
  message: ChatMessage,
  isChecked: boolean,
  replaced?: EarlierTurn,
): LatestTurn {
  const retried =
    replaced && isDeepStrictEqual(replaced.message.content, message.content) ? replaced : undefined;
  const isFinished = (item: AgentInputItem) =>
    ![undefined, NOT_RUN].includes(readResult(item) && String(readResult(item)?.output));
  const items = retried?.items.slice(0, retried.items.findLastIndex(isFinished) + 1) ?? [];
  const lines = (retried?.view.parts ?? []).flatMap(toolRecords).map((record) => JSON.stringify(record));
  return {
    id: runId,
    message,
    runs: [{ runId, after: lines.length }],
    isChecked: retried?.isChecked || isChecked,
    items,
    lines,
    calls: [],
  };
}

/** Returns the turn as it goes on from its pause. @throws an error with the `status` 409 if a decision is not awaited. */
export function resumedTurn(runId: string, { end, ...turn }: LatestTurn, decisions: Decision[]): LatestTurn {
  const approvals = end?.pause?.approvals ?? [];
  if (!decisions.every((decision) => approvals.some(({ approvalId }) => approvalId === decision.approvalId)))
    throw notAwaited();
  const decisionOn = (approvalId?: string) =>
    decisions.find((decision) => decision.approvalId === approvalId)?.approved;
  // If the owner dies before the SDK has said so, the model must still know that these did not run.
  const notRun = new Set(
    approvals.flatMap(({ approvalId, callId }) => (decisionOn(approvalId) === false ? callId : [])),
  );
  const calls = turn.calls.map((saved) =>
    notRun.has(saved.call.callId) && !saved.result ? { ...saved, isRefused: true } : saved,
  );

  const lines = [...turn.lines];
  const last = recordOf(lines.at(-1) ?? "{}");
  if (last.type === "completed") {
    const interruptions = last.interruptions?.map((call) => ({
      ...call,
      approved: decisionOn(call.approvalId),
    }));
    lines.splice(-1, 1, JSON.stringify({ type: "paused", toolCalls: last.toolCalls, interruptions }));
  }
  return { ...turn, lines, calls, runs: [...turn.runs, { runId, after: lines.length, decisions }] };
}

/** The refusal of a decision that nothing awaits. */
export function notAwaited(): Error {
  return refusal("not_awaited", "No call is waiting for that decision.");
}

/** The SDK saves nothing of a response that broke off, so the history is made of what the user saw, and the calls. */
function itemsOfUnfinished({ lines, calls, runs, end }: LatestTurn): AgentInputItem[] {
  const shown = end?.isWithdrawn ? lines.slice(0, runs.at(-1)?.after) : lines;
  const awaiting = new Set(end?.pause?.approvals.map(({ callId }) => callId));
  let from = 0;
  const textUpTo = (to: number): AgentInputItem[] => {
    const text = shown
      .slice(from, to)
      .map(recordOf)
      .map((record) => (record.type === "text_delta" ? record.delta : ""))
      .join("");
    from = to;
    return text
      ? [
          {
            type: "message",
            role: "assistant",
            status: "completed",
            content: [{ type: "output_text", text }],
          },
        ]
      : [];
  };
  const items = calls.flatMap(({ at, call, result, isRefused }) => [
    ...textUpTo(at),
    call,
    result ?? resultOf(call, isRefused || awaiting.has(call.callId) ? NOT_RUN : MAY_HAVE_RUN),
  ]);
  return [...items, ...textUpTo(Infinity)];
}

function withoutApprovals(parts: RunPart[]): RunPart[] {
  return parts.map((part) =>
    part.type === "tool"
      ? {
          ...part,
          state: part.state === "awaiting_approval" ? "not_run" : part.state,
          ...(part.parts && { parts: withoutApprovals(part.parts) }),
        }
      : part,
  );
}

/** Restates a call that a retry keeps as records, so that the page goes on showing it. */
function toolRecords(part: RunPart): RunOutputRecord[] {
  if (part.type !== "tool" || part.state === "awaiting_approval" || part.state === "not_run") return [];
  const { state, output } = part;
  const status = state === "ok" || state === "failed" ? state : "unknown";
  return [
    { type: "tool_call", item: { ...nameOf(part), arguments: part.arguments } },
    { type: "tool_output", item: nameOf(part), output, status },
  ];
}
