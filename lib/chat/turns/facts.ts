// A journal's entries hold facts, and a turn is what its facts add up to. Nothing here waits.
import type { AgentInputItem } from "@openai/agents";
import type { ChatMessage, PageResult } from "../../protocols/requests.js";
import type { RunView } from "../../wire/view.js";
import {
  type Evidence,
  type Failure,
  type LeftOut,
  NOTHING_LEFT_OUT,
  type Part,
} from "../history/left-out.js";
import type { Pause } from "../running/pause.js";
import { type Answers, answerPause, type Line, type PauseEnding } from "./turn-lines.js";

/** What is known of a turn when it begins. */
export interface TurnStart {
  id: string;
  time?: string;
  /** The number of the turn that it follows, or 0. Turns are numbered from 1, in the order of the journal. */
  parent: number;
  message?: ChatMessage | undefined;
  /** The name of the agent that ended the turn before. */
  lastAgent?: string | undefined;
  /** For a regenerate: the name of the agent that goes on. */
  firstAgent?: string | undefined;
  /** The option, as it was then. A resume must rebuild the same input. */
  maxHistoryTurns?: number | undefined;
  /** Only from chat format 1, which kept an earlier turn's view and not its lines. */
  view?: RunView;
}

/** How one of a turn's runs ended. */
export interface RunEnd {
  status: "completed" | "failed" | "cancelled";
  agent?: string | undefined;
  pause?: Pause | undefined;
  /** The calls of a pause that ended in an error instead, so that nothing can answer them. */
  abandoned?: Pause["approvals"] | undefined;
  /** An input guardrail has blocked the message. */
  isBlocked?: boolean | undefined;
  /** A guardrail has blocked the text that the run sent. */
  isWithdrawn?: boolean | undefined;
  /** The SDK refused to start it, so no approved call has run. */
  neverStarted?: boolean | undefined;
}

/** The request with which a model began to answer a turn. */
export interface Answered {
  /** Its history began after the turn with this number. Unset if it began at the chat's start. */
  startsAfter?: number | undefined;
  /** The tries that failed before it, in order. */
  evidence?: Evidence[] | undefined;
}

/** One thing that has happened in a turn. */
export type Fact =
  | ({ type: "turn" } & TurnStart)
  /** A run begins: the turn's first, or one that goes on from a pause. */
  | ({ type: "run"; runId: string } & Answers)
  /** The input guardrails have passed the message. */
  | { type: "checked" }
  /** A model request is about to be made, so the step before has finished. */
  | { type: "step"; agent?: string | undefined; isFiltered?: boolean | undefined }
  /** The SDK's own items of the current step. */
  | { type: "items"; items: AgentInputItem[] }
  | { type: "sent"; lines: Line[] }
  /** Some instance asks the owner to stop the run. */
  | { type: "stop" }
  | ({ type: "answered" } & Answered)
  /** The turn that this one regenerates was answered, so a model has accepted the turns before both. */
  | { type: "earlier_accepted" }
  /** All that the history lacks from here on. It replaces any earlier fact of this type. */
  | ({ type: "left_out" } & LeftOut)
  /** The turn ends on a model request that failed, perhaps for what it held. */
  | ({ type: "request_failed" } & Failure)
  /** Only from chat format 2. See {@link Turn.setAside}. */
  | { type: "blame"; setAside: string[] }
  | ({ type: "end" } & RunEnd)
  /** A pause has ended without a resume: the user has gone on from it, or has stopped it. */
  | { type: "left"; results?: PageResult[] | undefined; isStopped?: true | undefined };

/** One model request, with its response and its tools' results. */
export interface Step {
  /** Unset until the response is whole. */
  items?: AgentInputItem[] | undefined;
  /** How many of the turn's lines precede it. */
  after: number;
  /** A handoff's input filter has kept results of the step before out of this step's request. */
  isFiltered?: boolean | undefined;
  /** The ids of its calls that the user has rejected. */
  rejected?: string[] | undefined;
}

/** One of a turn's runs. */
export interface TurnRun extends Answers {
  runId: string;
  /** How many of the turn's lines precede this run's. */
  after: number;
}

/** A turn, as far as its facts are known. */
export interface Turn extends TurnStart {
  number: number;
  /** The name of the agent that has the turn. */
  agent?: string | undefined;
  isChecked: boolean;
  isStopping: boolean;
  runs: TurnRun[];
  lines: Line[];
  steps: Step[];
  /** How many of the steps a regenerate has taken over. They are part of the first run's input. */
  keptSteps: number;
  /** Unset until a model has begun to answer, and in every turn of chat formats 1 and 2. */
  answered?: Answered | undefined;
  /** A model had accepted the turns before this one when it began, apart from what `leftOut` has. */
  isEarlierAccepted?: true;
  /** Why its last model request failed, unless that was an outage or the account. */
  failure?: Failure | undefined;
  /** What the history of its branch lacks. Each turn takes this over from the one before. */
  leftOut: LeftOut;
  /** What release 0.4 left out after this turn, without evidence. The model is given these again. */
  setAside: Part[];
  /** The latest step's pause, with what has been answered since. */
  asked?: (Answers & Pick<Pause, "approvals">) | undefined;
  /** Unset while a run is going. It has a `pause` only while that can be resumed. */
  end?: RunEnd | undefined;
}

type FactOf<TType extends Fact["type"]> = Extract<Fact, { type: TType }>;

/** Returns a turn that has no facts yet. */
export function emptyTurn(number: number): Turn {
  return {
    number,
    id: "",
    parent: 0,
    isChecked: false,
    isStopping: false,
    keptSteps: 0,
    runs: [],
    lines: [],
    steps: [],
    leftOut: NOTHING_LEFT_OUT,
    setAside: [],
  };
}

/** Returns a copy of a turn, to which facts can be added without changing the original. */
export function copyTurn(turn: Turn): Turn {
  return { ...turn, runs: [...turn.runs], lines: [...turn.lines], steps: [...turn.steps] };
}

/** Adds facts to a turn, in place, and returns it. */
export function addFacts(turn: Turn, facts: Fact[]): Turn {
  for (const fact of facts) addFact(turn, fact);
  return turn;
}

function addFact(turn: Turn, fact: Fact): void {
  switch (fact.type) {
    case "sent":
      for (const line of fact.lines) turn.lines.push(line);
      break;
    case "turn":
      Object.assign(turn, fact);
      break;
    case "run":
      addRun(turn, fact);
      break;
    case "checked":
      turn.isChecked = true;
      break;
    case "step":
      turn.steps.push({ after: turn.lines.length, isFiltered: fact.isFiltered });
      turn.agent = fact.agent ?? turn.agent;
      turn.asked = undefined;
      break;
    case "items":
      changeLastStep(turn, ({ items = [] }) => ({ items: items.concat(fact.items) }));
      break;
    case "stop":
      turn.isStopping = true;
      break;
    case "answered":
      turn.answered = fact;
      break;
    case "earlier_accepted":
      turn.isEarlierAccepted = true;
      break;
    case "left_out":
      turn.leftOut = { forGood: fact.forGood, lately: fact.lately, doubt: fact.doubt };
      break;
    case "request_failed":
      turn.failure = fact;
      break;
    case "blame":
      turn.setAside = [...turn.setAside, ...fact.setAside.map(readFormat2Part)];
      break;
    case "end":
      addEnd(turn, fact);
      break;
    case "left":
      addAnswers(turn, { results: fact.results }, fact.isStopped ? "stopped" : "left");
      turn.end = { status: fact.isStopped ? "cancelled" : "completed" };
      break;
  }
}

function addRun(turn: Turn, { runId, decisions, results }: FactOf<"run">): void {
  if (turn.runs.length === 0) turn.keptSteps = turn.steps.length;
  else addAnswers(turn, { decisions, results }, "resumed");
  turn.runs.push({ runId, decisions, results, after: turn.lines.length });
  turn.end = undefined;
}

function addEnd(turn: Turn, end: FactOf<"end">): void {
  turn.end = end;
  turn.isStopping = false;
  turn.agent = end.agent ?? turn.agent;
  const approvals = end.pause?.approvals ?? end.abandoned;
  if (approvals) turn.asked = { approvals };
}

function addAnswers(turn: Turn, answers: Answers, ending: PauseEnding): void {
  const rejections = answers.decisions?.filter(({ approved }) => !approved) ?? [];
  const callIds = (turn.asked?.approvals ?? [])
    .filter(({ approvalId }) => rejections.some((rejection) => rejection.approvalId === approvalId))
    .map(({ callId }) => callId);
  if (callIds.length > 0)
    changeLastStep(turn, ({ rejected = [] }) => ({ rejected: rejected.concat(callIds) }));
  if (turn.asked) turn.asked = { ...turn.asked, ...answers };
  const lastLine = turn.lines.pop();
  turn.lines.push(...answerPause(lastLine, answers, ending));
}

/** Replaces the step, since a copy of the turn may share it. */
function changeLastStep({ steps }: Turn, change: (step: Step) => Partial<Step>): void {
  const step = steps.pop();
  if (!step) return;
  const { after, isFiltered, rejected, items } = step;
  steps.push(Object.assign({ after, isFiltered, rejected, items }, change(step)));
}

/** Format 2 wrote turn 3's message as `"3"`, the results of its first step as `"3.0"`, and its files as `"3+"`. */
function readFormat2Part(name: string): Part {
  const turn = Number.parseInt(name, 10);
  const [, step] = name.split(".");
  if (step !== undefined) return { kind: "results", turn, step: Number(step) };
  return { kind: name.endsWith("+") ? "files" : "message", turn };
}

/** Returns the run that a turn has started last. Call it only for a turn that has one. */
export function lastRun({ runs }: Turn): TurnRun {
  return runs.at(-1) as TurnRun;
}

/** Returns whether a turn's last run goes on from a pause. */
export function isResumed({ runs }: Turn): boolean {
  return runs.length > 1;
}
