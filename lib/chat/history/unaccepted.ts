// Finds the parts of a history that no model has accepted yet, which means that no request with them was answered.
import type { AgentInputItem } from "@openai/agents";
import type { Turn } from "../turns/facts.js";
import { hasFiles, isMessageUsable, realResults, stepItems } from "./items.js";
import { lastOldest, type Part, union } from "./left-out.js";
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
  const fresh = waiting.filter((part) => part.turn !== own.number || part.kind !== "message");
  const setAside = turns.flatMap((turn) => turn.setAside);
  const all = union({ parts: own.leftOut.lately.parts }, { parts: fresh }, { parts: setAside }).parts ?? [];

  const failed = [...setAside];
  for (const part of all) {
    if (part.turn === own.number || (await source.turn(part.turn))?.failure) failed.push(part);
  }
  return { failed, all };
}

/** Resolves with the turns from the latest that was answered, whose `leftOut` says what its request lacked. */
async function readSinceAnswer(source: TurnSource, own: Turn): Promise<Turn[]> {
  const turns = [own];
  if (own.isEarlierAccepted) return turns;
  for await (const turn of source.newestFirst(own.parent)) {
    if (turn.number <= lastOldest(own.leftOut.forGood)) break;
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
  // An answer that was imported shows nothing of what this model takes, but its turn is not split for that.
  const countAfterAnswer = isImported ? waiting.length : 0;
  if (message && isMessageUsable(turn)) waiting.push({ kind: "message", turn: number });

  /** The results that a handoff's input filter kept from the model. They are first sent in the next turn. */
  const filtered: Part[] = [];
  for (const step of turn.steps.keys()) {
    const items = stepItems(turn, step);
    const wasRefused = turn.failure?.kind === "refusal" && step === turn.steps.length - 1;
    if (!wasRefused && isAnswer(turn.steps[step]?.items ?? items)) waiting.length = countAfterAnswer;
    if (realResults(items).length === 0) continue;
    const list = turn.steps[step + 1]?.isFiltered ? filtered : waiting;
    list.push({ kind: "results", turn: number, step });
  }
  waiting.push(...filtered);
}

/** A refusal is a response with nothing in it, or with a part of that type. */
function isAnswer(items: AgentInputItem[]): boolean {
  return items.some((item) => {
    if ("role" in item && item.role === "assistant")
      return item.content.some(({ type }) => type !== "refusal");
    return item.type !== "reasoning";
  });
}
