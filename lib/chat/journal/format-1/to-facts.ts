// Restates a chat of format 1 as facts. That format has two values: a head with the earlier turns, and the latest turn.
import type { AgentInputItem } from "@openai/agents";
import type { ProtocolRecord } from "../../../protocols/protocol.js";
import type { ChatMessage, Decision } from "../../../protocols/requests.js";
import { maskedError } from "../../../records/to-record.js";
import { resultOf } from "../../../sdk/tools/tool-items.js";
import type { RunView } from "../../../wire/view.js";
import { assistantMessage, MAY_HAVE_RUN, NOT_RUN } from "../../history/items.js";
import type { Pause } from "../../running/pause.js";
import { parseState } from "../../running/saved-state.js";
import type { Fact } from "../../turns/facts.js";
import { type Line, parseLine } from "../../turns/turn-lines.js";
import type { Addition } from "../append.js";
import { TURN_TAGS } from "../tags.js";

interface OldTurn {
  id: string;
  message: ChatMessage;
  isChecked: boolean;
  isBlocked?: boolean;
  /** All that an earlier turn adds to the history. Of the latest turn, only what a regenerate has kept. */
  items: AgentInputItem[];
}

/** The value under a chat's own key. */
export interface Head {
  run: number;
  turns: (OldTurn & { view: RunView })[];
}

/** The value under the key with the number of the latest run. */
export interface LatestTurn extends OldTurn {
  runs: { runId: string; after: number; decisions?: Decision[] }[];
  lines: string[];
  calls: {
    at: number;
    call: AgentInputItem & { type: "function_call" };
    result?: AgentInputItem;
    isRefused?: boolean;
  }[];
  end?: {
    items?: AgentInputItem[];
    isWithdrawn?: boolean;
    pause?: { state: string; approvals: Pause["approvals"] };
  };
}

/** Returns one addition for each of a chat's turns. */
export function additionsOf(head: Head, latest: LatestTurn | undefined): Addition[] {
  const additions: Addition[] = head.turns.map((turn, index) => ({ facts: earlierFacts(turn, index) }));
  if (latest) additions.push(latestAddition(latest, additions.length));
  return additions;
}

function startFacts({ id, message, isChecked }: OldTurn, parent: number, view?: RunView): Fact[] {
  const start: Fact = { type: "turn", id, parent, message, view };
  return isChecked ? [start, { type: "checked" }] : [start];
}

function stepFacts(items: AgentInputItem[]): Fact[] {
  return items.length > 0 ? [{ type: "step" }, { type: "items", items }] : [];
}

function earlierFacts(turn: Head["turns"][number], parent: number): Fact[] {
  const { view, items, isBlocked } = turn;
  return [
    ...startFacts(turn, parent, view),
    ...stepFacts(items),
    { type: "end", status: "completed", isBlocked },
  ];
}

function latestAddition(turn: LatestTurn, parent: number): Addition {
  const { runs, end, isBlocked } = turn;
  const lines = turn.lines.map((line) => parseLine(`${line}\n`));
  if (!end) lines.push([maskedError("run_lost")]);
  const pause = end?.pause && { ...end.pause, state: parseState(end.pause.state) };
  const items = end?.items ?? (pause ? pausedItems(pause.state) : brokenItems(turn, lines));
  const last = lines.at(-1)?.at(-1);
  const facts: Fact[] = [
    ...startFacts(turn, parent),
    { type: "sent", lines: lines.slice(0, runs[0]?.after) },
    ...runs.flatMap(({ runId, after, decisions }, index): Fact[] => [
      { type: "run", runId, decisions },
      { type: "sent", lines: lines.slice(after, runs[index + 1]?.after) },
    ]),
    ...stepFacts([...turn.items, ...items]),
    {
      type: "end",
      status: end?.items || pause ? "completed" : "failed",
      agent: typeof last === "object" && last.type === "completed" ? last.lastAgent?.name : undefined,
      pause,
      isBlocked,
    },
  ];
  return {
    facts,
    tags: runs.flatMap(({ decisions = [] }) =>
      decisions.map(({ approvalId }) => TURN_TAGS.withDecision(approvalId)),
    ),
  };
}

function pausedItems(state: object): AgentInputItem[] {
  const { generatedItems } = state as { generatedItems: { type: string; rawItem: AgentInputItem }[] };
  return generatedItems.flatMap(({ type, rawItem }) => (type === "tool_approval_item" ? [] : rawItem));
}

/** Of a turn that broke off, format 1 has only the calls, each with its place in the text that was sent. */
function brokenItems({ calls, runs, end }: LatestTurn, lines: Line[]): AgentInputItem[] {
  const shown = end?.isWithdrawn ? lines.slice(0, runs.at(-1)?.after) : lines;
  const textBetween = (from = 0, to = Infinity) => {
    const records = shown.slice(from, to).flat();
    const text = records.map(textIn).join("");
    return text ? [assistantMessage(text)] : [];
  };
  const items = calls.flatMap(({ at, call, result, isRefused }, index) => [
    ...textBetween(calls[index - 1]?.at, at),
    call,
    result ?? resultOf(call, isRefused ? NOT_RUN : MAY_HAVE_RUN),
  ]);
  return [...items, ...textBetween(calls.at(-1)?.at)];
}

function textIn(record: string | ProtocolRecord): string {
  if (typeof record === "string") return record;
  return record.type === "text_delta" ? record.delta : "";
}
