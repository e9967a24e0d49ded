// What the model is given of a chat, apart from the tries of a new turn, which are in `tries.ts`.
import type { AgentInputItem } from "@openai/agents";
import type { StoredTurn } from "../journal/entries.js";
import type { Snapshot } from "../journal/snapshot.js";
import { emptyTurn, type Turn } from "../turns/facts.js";
import { cleanItems } from "./clean-items.js";
import { isMessageUsable, turnItems } from "./items.js";
import { allOf, lastTurnOmitted, type Omission } from "./left-out.js";
import { atFirstRun, selectHistory, type TurnSource } from "./selection.js";

/**
 * Resolves with the items that the next turn's first request would have before its message.
 * @param freshest gives a turn that this instance is running as it is now.
 */
export async function nextHistory(
  chat: Snapshot,
  maxHistoryTurns: number | undefined,
  freshest: (turn: StoredTurn) => Turn,
): Promise<AgentInputItem[]> {
  if (!chat.latest) return [];
  const latest = freshest(chat.latest);
  const next = { ...emptyTurn(latest.number + 1), parent: latest.number, maxHistoryTurns };
  const { items } = await selectHistory(withLatest(chat, latest), next, latest.leftOut.forGood);
  // The turns are kept for later calls, so the caller gets none of their objects. Large values need no copy.
  return cleanItems(await chat.load(structuredClone(items)));
}

/** Resolves with the input that a paused turn's first run had, which the pause does not store. */
export async function inputOfPause(chat: Snapshot, turn: Turn): Promise<AgentInputItem[]> {
  const own = atFirstRun(turn);
  // Only a turn of an older format can pause without the fact `answered`.
  if (!turn.answered) return chat.load(await inputOfFormat2Pause(chat, own));
  const { items } = await selectHistory(chat, own, allOf(turn.leftOut));
  return chat.load(items);
}

/** Returns whether the model lacks a turn's message, or one of its files or results. @param latest the chat's latest turn. */
export function isLeftOut(turn: Turn, latest: Turn): boolean {
  if (turn.message && turn.end && !isMessageUsable(turn)) return true;
  const { forGood, lately } = latest.leftOut;
  return concernsTurn(forGood, turn) || concernsTurn(lately, turn);
}

/** Returns a chat's turns with `latest` in place of the stored turn of that number, since it has newer facts. */
export function withLatest(chat: Snapshot, latest: Turn): TurnSource {
  return {
    load: chat.load,
    sizeOf: chat.sizeOf,
    turn: async (number) => (number === latest.number ? latest : chat.turn(number)),
    newestFirst: (last, expected) =>
      last === latest.number ? newestFirstFrom(chat, latest, expected) : chat.newestFirst(last, expected),
  };
}

function concernsTurn(omission: Omission, { number }: Turn): boolean {
  if (number <= lastTurnOmitted(omission)) return true;
  return omission.parts?.some((part) => part.turn === number) ?? false;
}

async function* newestFirstFrom(chat: Snapshot, latest: Turn, expected: number): AsyncIterable<Turn> {
  yield latest;
  yield* chat.newestFirst(latest.parent, Math.max(expected - 1, 1));
}

/** Release 0.4 counted every turn towards the limit, and left out what it had set aside. */
async function inputOfFormat2Pause(chat: Snapshot, own: Turn): Promise<AgentInputItem[]> {
  const turns = [...(await chat.branch(own.parent, own.maxHistoryTurns ?? Infinity)), own];
  const setAside = turns.flatMap((turn) => turn.setAside);
  const items = turns.flatMap((turn) => {
    const without = setAside.filter((part) => part.turn === turn.number);
    return turnItems(turn, without);
  });
  const compaction = items.findLastIndex(({ type }) => type === "compaction");
  return items.slice(Math.max(compaction, 0));
}
