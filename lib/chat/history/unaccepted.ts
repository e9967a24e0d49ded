// Finds the parts of a history that no model has accepted yet, which means that no request with them was answered.
import type { AgentInputItem } from "@openai/agents";
import type { Turn } from "../turns/facts.js";
import { hasFiles, isMessageUsable, realResults, stepItems } from "./items.js";
import { lastTurnOmitted, type Part, union } from "./left-out.js";
import type { TurnSource } from "./selection.js";

/** The parts that a try may do without. The message of the turn that is being tried is not among them. */
export interface Unaccepted {
  /** Those whose own turn ended on a failed request, so that they are the likelier cause. */
  failed: Part[];
  all: Part[];
}

/** Resolves with the unaccepted parts of a turn's input. */
export async function findUnaccepted(source: TurnSource, own: Turn): Promise<Unaccepted> {
  const turns = await readSinceAnswer(source, own);
  const waiting: Part[] = [];
  for (const turn of turns) addTurn(waiting, turn);
  const exceptOwnMessage = waiting.filter((part) => part.turn !== own.number || part.kind !== "message");
  const setAside = turns.flatMap((turn) => turn.setAside);
  const lately = own.leftOut.lately.parts;
  const { parts: all = [] } = union({ parts: lately }, { parts: exceptOwnMessage }, { parts: setAside });

  const failed = [...setAside];
  for (const part of all) {
    const hasTurnFailed = part.turn === own.number || (await source.turn(part.turn))?.failure;
    if (hasTurnFailed) failed.push(part);
  }
  return { failed, all };
}

/** Resolves with the turns from the latest that was answered, whose `leftOut` says what its request lacked. */
async function readSinceAnswer(source: TurnSource, own: Turn): Promise<Turn[]> {
  const turns = [own];
  if (own.isEarlierAccepted) return turns;
  for await (const turn of source.newestFirst(own.parent, 1)) {
    if (turn.number <= lastTurnOmitted(own.leftOut.forGood)) break;
    turns.push(turn);
    if (turn.answered || turn.isEarlierAccepted) break;
  }
  return turns.reverse();
}

/** Adds a turn's parts to `waiting`, and takes out those that the model has answered after. */
function addTurn(waiting: Part[], turn: Turn): void {
  const { number, message } = turn;
  const isImported = turn.runs.length === 0 && !turn.view;
  if (isImported && message && hasFiles(message.content)) waiting.push({ kind: "files", turn: number });
  // An imported answer is not this model's, so the earlier turns' parts and this turn's files go on waiting.
  const countAfterAnswer = isImported ? waiting.length : 0;
  if (message && isMessageUsable(turn)) waiting.push({ kind: "message", turn: number });

  /** The results that a handoff's input filter kept from the model. They are first sent in the next turn. */
  const filtered: Part[] = [];
  for (const step of turn.steps.keys()) {
    const items = stepItems(turn, step);
    if (wasAnswered(turn, step, items)) waiting.length = countAfterAnswer;
    if (realResults(items).length === 0) continue;
    const list = turn.steps[step + 1]?.isFiltered ? filtered : waiting;
    list.push({ kind: "results", turn: number, step });
  }
  waiting.push(...filtered);
}

/**
 * Returns whether the model answered a step's request. A response that is empty, or has only a refusal, is no answer.
 * @param sent stands for the response if that was cut, so that the step has no items of its own.
 */
function wasAnswered({ steps, failure }: Turn, step: number, sent: AgentInputItem[]): boolean {
  const wasRefused = failure?.kind === "refusal" && step === steps.length - 1;
  const items = steps[step]?.items ?? sent;
  return !wasRefused && items.some(isPartOfAnswer);
}

function isPartOfAnswer(item: AgentInputItem): boolean {
  if ("role" in item && item.role === "assistant") {
    return item.content.some(({ type }) => type !== "refusal");
  }
  return item.type !== "reasoning";
}
