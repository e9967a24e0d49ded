// Chat format 2. A journal's entries hold facts, and a turn is what its facts add up to. Nothing here waits.
import type { AgentInputItem } from "@openai/agents";
import type { ChatMessage, PageResult } from "../../protocols/requests.js";
import type { RunView } from "../../wire/view.js";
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

export type { Answers };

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

/**
 * What a failed model request has cost. Each string names a turn's message by the turn's number, as in `"3"`, the
 * results of one of its steps, as in `"3.0"`, or the files and system items of an appended turn, as in `"3+"`.
 */
export interface Blame {
  /** One request has failed with each of these. */
  suspects: string[];
  setAside: string[];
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
  /** The SDK's own items of the current step. Even an empty list shows that the model has answered. */
  | { type: "items"; items: AgentInputItem[] }
  | { type: "sent"; lines: Line[] }
  /** Some instance asks the owner to stop the run. */
  | { type: "stop" }
  | ({ type: "blame" } & Blame)
  | ({ type: "end" } & RunEnd)
  /** The user has gone on from a pause without resuming it. */
  | { type: "left"; results?: PageResult[] | undefined; isStopped?: true };

/** One model request, with its response and its tools' results. */
export interface Step {
  /** Unset until the response is whole. */
  items?: AgentInputItem[];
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
export interface Turn extends TurnStart, Blame {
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
  /** The latest step's pause, with what has been answered since. */
  asked?: (Answers & Pick<Pause, "approvals">) | undefined;
  /** Unset while a run is going. It has a `pause` only while that can be resumed. */
  end?: RunEnd | undefined;
}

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
    suspects: [],
    setAside: [],
  };
}

/** Returns a copy of a turn, to which facts can be added without changing the original. */
export function copyTurn(turn: Turn): Turn {
  return { ...turn, runs: [...turn.runs], lines: [...turn.lines], steps: [...turn.steps] };
}

/** Adds facts to a turn, in place, and returns it. */
export function addFacts(turn: Turn, facts: Fact[]): Turn {
  for (const fact of facts) {
    if (fact.type === "sent") for (const line of fact.lines) turn.lines.push(line);
    else if (fact.type === "step") {
      turn.steps.push({ after: turn.lines.length, isFiltered: fact.isFiltered });
      turn.agent = fact.agent ?? turn.agent;
      turn.asked = undefined;
    } else if (fact.type === "items") {
      const { after, isFiltered, rejected, items = [] } = turn.steps.pop() as Step;
      turn.steps.push({ after, isFiltered, rejected, items: items.concat(fact.items) });
    } else if (fact.type === "turn") Object.assign(turn, fact);
    else if (fact.type === "run") addRun(turn, fact);
    else if (fact.type === "checked") turn.isChecked = true;
    else if (fact.type === "stop") turn.isStopping = true;
    else if (fact.type === "blame") {
      turn.suspects = [...turn.suspects, ...fact.suspects];
      turn.setAside = [...turn.setAside, ...fact.setAside];
    } else if (fact.type === "end") {
      turn.end = fact;
      turn.isStopping = false;
      turn.agent = fact.agent ?? turn.agent;
      const approvals = fact.pause?.approvals ?? fact.abandoned;
      if (approvals) turn.asked = { approvals };
    } else {
      addAnswers(turn, { results: fact.results }, fact.isStopped ? "stopped" : "left");
      turn.end = { status: fact.isStopped ? "cancelled" : "completed" };
    }
  }
  return turn;
}

function addRun(turn: Turn, { runId, decisions, results }: Answers & { runId: string }): void {
  if (turn.runs.length === 0) turn.keptSteps = turn.steps.length;
  else addAnswers(turn, { decisions, results }, "resumed");
  turn.runs.push({ runId, decisions, results, after: turn.lines.length });
  turn.end = undefined;
}

function addAnswers(turn: Turn, answers: Answers, ending: PauseEnding): void {
  const isRejected = (id?: string) =>
    answers.decisions?.some((each) => each.approvalId === id && !each.approved);
  const rejected = turn.asked?.approvals.flatMap(({ approvalId, callId }) =>
    isRejected(approvalId) ? callId : [],
  );
  const step = rejected?.length ? turn.steps.pop() : undefined;
  if (step) turn.steps.push({ ...step, rejected: (step.rejected ?? []).concat(rejected ?? []) });
  turn.asked = turn.asked && { ...turn.asked, ...answers };
  turn.lines.push(...answerPause(turn.lines.pop(), answers, ending));
}
