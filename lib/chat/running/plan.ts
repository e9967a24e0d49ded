// Decides what a request does to a chat. Nothing here reads, writes or waits.
import { isDeepStrictEqual } from "node:util";
import { type Refusal, refusal } from "../../protocols/refusal.js";
import type { ChatMessage, ChatRequest, Decision, PageResult } from "../../protocols/requests.js";
import { factsTakenOver } from "../history/taken-over.js";
import type { Addition } from "../journal/append.js";
import { withPlaceholders } from "../journal/placeholders.js";
import { TURN_TAGS } from "../journal/tags.js";
import { addFacts, copyTurn, type Fact, type Turn, type TurnRun } from "../turns/facts.js";
import type { Pause } from "./pause.js";
import type { Situation } from "./situation.js";

/** What a run that may start is given from outside the chat. */
export interface NewRun {
  runId: string;
  turnId: string;
  time: string;
  maxHistoryTurns: number | undefined;
}

/** What to do with a request. */
export type Plan =
  /** The request is a repeat. `after` is where the run that it started begins. */
  | { action: "follow"; turn: Turn; after: number }
  | { action: "refuse"; error: Refusal }
  /** The latest turn's run is being stopped, or will pause again on the calls that the request answers. */
  | { action: "wait" }
  /** The last of the additions belongs to the run that is to start. */
  | { action: "start"; additions: Addition[] };

type MessageRequest = ChatRequest & { message: ChatMessage };

/** Returns the plan for a request. */
export function planRequest(situation: Situation, request: ChatRequest, newRun: NewRun): Plan {
  return request.message ? planMessage(situation, request, newRun) : planAnswers(situation, request, newRun);
}

/** The refusal of a message while another is being answered. */
export function stillRunning(): Refusal {
  return refusal("turn_running", "The last message is still being answered.");
}

/** Returns whether `id` is that of a turn, or of its message. */
export function hasId(turn: Turn, id: string): boolean {
  return id === turn.id || id === turn.message?.id;
}

function planMessage(situation: Situation, request: MessageRequest, newRun: NewRun): Plan {
  const { latest, named, parent, isStopping } = situation;
  const regenerated = named && hasSameContent(named, request.message) ? named : undefined;
  if (named && isRepeat(situation, request, regenerated)) return follow(named, named.runs[0]);
  if (isBehind(situation, request) || dropsUnseenTurns(situation, request)) return refuseAsChanged();
  if (latest && !latest.end) {
    return isStopping ? { action: "wait" } : { action: "refuse", error: stillRunning() };
  }

  if (!latest?.end?.pause) {
    return { action: "start", additions: [newTurn(parent, regenerated, request, newRun)] };
  }

  const left: Fact[] = [{ type: "left", results: awaitedResults(latest, request) }];
  // A regenerate of the paused turn takes over the results that come with it.
  const takenOver = regenerated === latest ? addFacts(copyTurn(latest), left) : regenerated;
  return { action: "start", additions: [{ facts: left }, newTurn(parent, takenOver, request, newRun)] };
}

function isRepeat(
  { isRequestKnown, isStopping }: Situation,
  request: MessageRequest,
  regenerated?: Turn,
): boolean {
  const isReplacing = request.replace || request.requestId !== undefined;
  if (isRequestKnown || !isReplacing) return true;
  // A regenerate of a turn that is still at its first attempt is taken for a second click.
  return regenerated !== undefined && !regenerated.end && !isStopping && regenerated.runs.length === 1;
}

/** Large files are compared by their digests, so that none is read. */
function hasSameContent(turn: Turn, message: ChatMessage): boolean {
  return isDeepStrictEqual(withPlaceholders(turn.message?.content), withPlaceholders(message.content));
}

/** An id that the chat does not know is no proof that the page has seen its latest turn. */
function isBehind({ lastTurns }: Situation, { lastSeen }: ChatRequest): boolean {
  if (!lastSeen || lastTurns.length === 0) return false;
  return !lastTurns.some((turn) => hasId(turn, lastSeen));
}

function dropsUnseenTurns({ named, lastTurns }: Situation, { lastSeen, after }: ChatRequest): boolean {
  if (!named || lastSeen || after || lastTurns.length === 0) return false;
  return !lastTurns.some(({ number }) => number === named.number);
}

function newTurn(
  parent: Turn | undefined,
  regenerated: Turn | undefined,
  { message, requestId }: MessageRequest,
  { runId, turnId, time, maxHistoryTurns }: NewRun,
): Addition {
  const start: Fact = {
    type: "turn",
    id: turnId,
    time,
    parent: parent?.number ?? 0,
    message,
    lastAgent: parent?.agent ?? parent?.lastAgent,
    firstAgent: regenerated?.isChecked ? (regenerated.agent ?? regenerated.firstAgent) : undefined,
    maxHistoryTurns,
  };
  return {
    facts: [start, ...factsTakenOver(parent, regenerated), { type: "run", runId }],
    tags: requestId === undefined ? [] : [TURN_TAGS.withRequest(message.id, requestId)],
  };
}

function planAnswers(situation: Situation, request: ChatRequest, { runId }: NewRun): Plan {
  const turn = situation.named ?? situation.latest;
  if (!turn) return refuseAsNotAwaited(request);
  // A client that lost the reply to one answer sends it again with the next.
  const decisions = (request.decisions ?? []).filter(
    (each) => !turn.runs.some((run) => hasDecision(run, each)),
  );
  const results = awaitedResults(turn, request);
  const hasNewAnswers = decisions.length > 0 || results !== undefined;
  const repeated = hasNewAnswers ? undefined : runStartedBy(turn, request);
  if (repeated) return follow(turn, repeated);
  if (isBehind(situation, request)) return refuseAsChanged();
  if (!hasNewAnswers || !decisions.every((each) => isAwaited(turn, each))) return refuseAsNotAwaited(request);
  if (!turn.end) return { action: "wait" };

  const tags = decisions.map(({ approvalId }) => TURN_TAGS.withDecision(approvalId));
  return { action: "start", additions: [{ facts: [{ type: "run", runId, decisions, results }], tags }] };
}

/** Returns the latest of a turn's runs that was given one of the request's answers. */
function runStartedBy(turn: Turn, request: ChatRequest): TurnRun | undefined {
  if (!isAbout(turn, request)) return undefined;
  const { decisions = [], results = [] } = request;
  return turn.runs.findLast(
    (run) => decisions.some((each) => hasDecision(run, each)) || results.some((each) => hasResult(run, each)),
  );
}

function hasDecision({ decisions = [] }: TurnRun, { approvalId, approved }: Decision): boolean {
  return decisions.some((known) => known.approvalId === approvalId && known.approved === approved);
}

function hasResult({ results = [] }: Pick<TurnRun, "results">, { callId }: { callId: string }): boolean {
  return results.some((known) => known.callId === callId);
}

function isAbout(turn: Turn, { turnId }: ChatRequest): boolean {
  return turnId === undefined || hasId(turn, turnId);
}

function isAwaited(turn: Turn, { approvalId }: Decision): boolean {
  // An approval gets a new id once a decision on another has resumed the run.
  if (!turn.end && turn.asked?.decisions?.length) return false;
  return openCalls(turn).some((call) => call.approvalId === approvalId);
}

/** Returns the calls of a turn's pause. While a resume is going, those are the ones that it has no result for. */
function openCalls({ end, asked }: Turn): Pause["approvals"] {
  if (end) return end.pause?.approvals ?? [];
  return asked?.approvals.filter((call) => !hasResult(asked, call)) ?? [];
}

/** Returns the request's results for the calls that this turn's page has been asked to run, if it has any. */
function awaitedResults(turn: Turn, request: ChatRequest): PageResult[] | undefined {
  if (!isAbout(turn, request)) return undefined;
  const results = openCalls(turn)
    .filter(({ inBrowser }) => inBrowser)
    .flatMap((call) => request.results?.find(({ callId }) => callId === call.callId) ?? []);
  return results.length > 0 ? results : undefined;
}

function follow(turn: Turn, run: TurnRun | undefined): Plan {
  if (run) return { action: "follow", turn, after: run.after };
  return { action: "refuse", error: refusal("already_answered", "That message has been answered already.") };
}

function refuseAsChanged(): Plan {
  const error = refusal("chat_changed", "The chat has gone on since this page loaded it.");
  return { action: "refuse", error };
}

function refuseAsNotAwaited({ decisions }: ChatRequest): Plan {
  const error = refusal("not_awaited", `No call is waiting for that ${decisions ? "decision" : "result"}.`);
  return { action: "refuse", error };
}
