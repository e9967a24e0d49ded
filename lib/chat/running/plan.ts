// Decides what a request does to a chat. Nothing here reads, writes or waits.
import { isDeepStrictEqual } from "node:util";
import {
  type ChatRequest,
  type Decision,
  type PageResult,
  type Refusal,
  refusal,
} from "../../protocols/requests.js";
import { readCall } from "../../sdk/tools/tool-items.js";
import { keptSteps } from "../history/history.js";
import { TAGS } from "../journal/journal.js";
import type { Addition, StoredTurn } from "../journal/snapshot.js";
import type { Fact, Turn, TurnRun } from "../turns/facts.js";
import { keptLines, viewOf } from "../turns/turn-lines.js";
import type { Pause } from "./pause.js";

/** The turns that a request concerns. */
export interface Situation {
  latest: StoredTurn | undefined;
  /** The turn that has had this very request, or else the latest with its message, its decisions or its `turnId`. */
  named: StoredTurn | undefined;
  /** The chat has had this message under this `requestId`. */
  isRequestKnown: boolean;
  /** The turn that a message would follow. */
  parent: Turn | undefined;
}

/** What a new run is given from outside. */
export interface Fresh {
  runId: string;
  turnId: string;
  time: string;
  maxHistoryTurns: number | undefined;
}

/** What to do with a request. The last of the additions belongs to the run that is to start. */
export type Plan =
  | { action: "follow"; turn: StoredTurn; after: number }
  | { action: "refuse"; error: Refusal }
  /** The latest turn's run is being stopped, or will pause again on the calls that the request answers. */
  | { action: "wait"; turn: StoredTurn }
  | { action: "start"; additions: Addition[] };

/** From this many characters of shared values on, a regenerate or an edit refers to them and does not copy them. */
const WORTH_SHARING = 16_384;

/** Returns the plan for a request. */
export function planRequest(situation: Situation, request: ChatRequest, fresh: Fresh): Plan {
  return request.message ? planMessage(situation, request, fresh) : planAnswers(situation, request, fresh);
}

/** The refusal of a message while another is being answered. */
export function stillRunning(): Refusal {
  return refusal("turn_running", "The last message is still being answered.");
}

function planMessage(
  { latest, named, isRequestKnown, parent }: Situation,
  request: ChatRequest & { message: object },
  { runId, turnId, time, maxHistoryTurns }: Fresh,
): Plan {
  const { message, requestId } = request;
  const isReplacing = request.replace || requestId !== undefined;
  const isSame = named !== undefined && isDeepStrictEqual(named.message?.content, message.content);
  const isRetryGoing = isSame && !named.end && !named.isStopping && named.runs.length === 1;
  if (named && (isRequestKnown || !isReplacing || isRetryGoing)) return follow(named, named.runs[0]);
  if (latest && !latest.end)
    return latest.isStopping ? { action: "wait", turn: latest } : { action: "refuse", error: stillRunning() };

  const left: Addition[] = latest?.end?.pause
    ? [{ facts: [{ type: "left", results: awaited(latest, request) }] }]
    : [];
  const kept = isSame ? keptFacts(named, (latest as Turn).number + 1) : [];
  const firstAgent = isSame && named.isChecked ? (named.agent ?? named.firstAgent) : undefined;
  const lastAgent = parent?.agent ?? parent?.lastAgent;
  const facts: Fact[] = [
    {
      type: "turn",
      id: turnId,
      time,
      parent: parent?.number ?? 0,
      message,
      lastAgent,
      firstAgent,
      maxHistoryTurns,
    },
    ...blameOfOthers(named),
    ...kept,
    { type: "run", runId },
  ];
  const size = named?.shared.reduce<number>(
    (sum, value) => sum + (typeof value === "string" ? value.length : 0),
    0,
  );
  const base = named && (size as number) >= WORTH_SHARING ? (named.base ?? named.number) : undefined;
  const tags = requestId === undefined ? [] : [TAGS.request(message.id, requestId)];
  return { action: "start", additions: [...left, { facts, base, tags }] };
}

function planAnswers({ latest, named = latest }: Situation, request: ChatRequest, { runId }: Fresh): Plan {
  const runs = named?.runs ?? [];
  // A client that lost the reply to one answer sends it again with the next.
  const decisions = (request.decisions ?? []).filter(
    (decision) => !runs.some((run) => hasDecision(run, decision)),
  );
  const results = named && awaited(named, request);
  // An approval gets a new id once a decision on another has resumed the run.
  const approvals = named && !(named.asked?.decisions?.length && !named.end) ? openCalls(named) : [];
  const isAwaited = ({ approvalId }: Decision) => approvals.some((each) => each.approvalId === approvalId);
  if ((decisions.length > 0 || results) && decisions.every(isAwaited)) {
    if (named && !named.end) return { action: "wait", turn: named };
    const tags = decisions.map(({ approvalId }) => TAGS.decision(approvalId));
    return { action: "start", additions: [{ facts: [{ type: "run", runId, decisions, results }], tags }] };
  }
  const started = runs.findLast(
    (run) =>
      request.decisions?.some((decision) => hasDecision(run, decision)) ||
      request.results?.some(({ callId }) => run.results?.some((known) => known.callId === callId)),
  );
  if (named && started && decisions.length === 0 && isAbout(named, request)) return follow(named, started);
  const what = request.decisions ? "decision" : "result";
  return { action: "refuse", error: refusal("not_awaited", `No call is waiting for that ${what}.`) };
}

function follow(turn: StoredTurn, run: TurnRun | undefined): Plan {
  if (run) return { action: "follow", turn, after: run.after };
  return { action: "refuse", error: refusal("already_answered", "That message has been answered already.") };
}

function hasDecision({ decisions }: TurnRun, { approvalId, approved }: Decision): boolean {
  return decisions?.some((known) => known.approvalId === approvalId && known.approved === approved) ?? false;
}

function isAbout({ id, message }: Turn, { turnId = id }: ChatRequest): boolean {
  return turnId === id || turnId === message?.id;
}

/** Returns the calls of a turn's pause. While a resume is going, those are the ones that it has no result for. */
function openCalls({ end, asked }: Turn): Pause["approvals"] {
  if (end) return end.pause?.approvals ?? [];
  return (
    asked?.approvals.filter(({ callId }) => !asked.results?.some((result) => result.callId === callId)) ?? []
  );
}

/** Returns the request's results for the calls that this turn's page has been asked to run, if it has any. */
function awaited(turn: Turn, request: ChatRequest): PageResult[] | undefined {
  const asked = isAbout(turn, request) ? openCalls(turn) : [];
  const results = asked.flatMap(
    ({ inBrowser, callId }) =>
      (inBrowser && request.results?.find((result) => result.callId === callId)) || [],
  );
  return results.length > 0 ? results : undefined;
}

/** What a replaced turn has found out about the turns before it still holds. */
function blameOfOthers(replaced: Turn | undefined): Fact[] {
  const others = (names: string[] = []) =>
    names.filter((name) => Number.parseInt(name, 10) !== replaced?.number);
  const [suspects, setAside] = [others(replaced?.suspects), others(replaced?.setAside)];
  return suspects.length + setAside.length > 0 ? [{ type: "blame", suspects, setAside }] : [];
}

/** A regenerate takes over the calls that have run, so that a payment is not made again, and their failed requests. */
function keptFacts(retried: Turn, number: number): Fact[] {
  const suspects = retried.suspects
    .filter((name) => Number.parseInt(name, 10) === retried.number)
    .map((name) => name.replace(/^\d+/, `${number}`));
  const steps = keptSteps(retried);
  const callIds = new Set(steps.flat().map((item) => readCall(item)?.callId));
  return [
    ...(retried.isChecked && !retried.end?.isBlocked ? [{ type: "checked" } as const] : []),
    ...(suspects.length > 0 ? [{ type: "blame" as const, suspects, setAside: [] }] : []),
    ...steps.flatMap((items): Fact[] => [{ type: "step" }, { type: "items", items }]),
    { type: "sent", lines: viewOf(retried).parts.flatMap((part) => keptLines(part, callIds)) },
  ];
}
