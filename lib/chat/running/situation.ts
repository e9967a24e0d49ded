// Reads the turns that a request concerns.
import type { ChatRequest } from "../../protocols/requests.js";
import type { Snapshot } from "../journal/snapshot.js";
import { TURN_TAGS } from "../journal/tags.js";
import type { Turn } from "../turns/facts.js";
import { isShown } from "../turns/list-turns.js";

/** What a plan must know of a chat. */
export interface Situation {
  latest: Turn | undefined;
  /** The latest turn's run is being stopped. */
  isStopping: boolean;
  /** The turn that has had this very request, or else the latest with its message, its decisions or its `turnId`. */
  named: Turn | undefined;
  /** The chat has had this message under this `requestId`. */
  isRequestKnown: boolean;
  /** The turn that a message would follow. */
  parent: Turn | undefined;
  /** The chat's last turns, back to the latest that a page is shown. Empty if it is shown none. */
  lastTurns: Turn[];
}

/** Returns every tag that {@link readSituation} looks up for a request, so that one read has them all. */
export function tagsFor(request: ChatRequest): string[] {
  return [...namingTags(request), ...parentTags(request)];
}

/** Resolves with the turns that a request concerns. */
export async function readSituation(chat: Snapshot, request: ChatRequest): Promise<Situation> {
  const numbers = await chat.find(namingTags(request));
  const named = await chat.turn(numbers.find(Boolean));
  const parentNumber = request.after ? await lastKnownOf(chat, request) : (named?.parent ?? chat.count);
  const mayBeBehind = request.lastSeen || named;
  return {
    latest: chat.latest,
    isStopping: chat.latest?.isStopping ?? false,
    named,
    isRequestKnown: request.requestId !== undefined && numbers[0] !== undefined,
    parent: request.message && (await chat.turn(parentNumber)),
    lastTurns: mayBeBehind ? await lastTurnsOf(chat) : [],
  };
}

/** Resolves with the number of the last turn of `after` that the chat knows, or with 0. */
async function lastKnownOf(chat: Snapshot, request: ChatRequest): Promise<number> {
  const numbers = await chat.find(parentTags(request));
  let last = numbers.findLast(Boolean) ?? 0;
  // The page cannot name what the server has appended unseen, and that must not be dropped.
  for (;;) {
    const [appended] = await chat.find([TURN_TAGS.appendedAfter(last)]);
    if (appended === undefined) return last;
    last = appended;
  }
}

async function lastTurnsOf(chat: Snapshot): Promise<Turn[]> {
  const turns: Turn[] = [];
  for (let turn = chat.latest; turn; turn = await chat.turn(turn.parent)) {
    turns.push(turn);
    if (isShown(turn)) return turns;
  }
  return [];
}

/** The first of these that is set leads to the turn that the request names. */
function namingTags({ message, requestId, decisions = [], turnId }: ChatRequest): string[] {
  if (!message) {
    const tags = decisions.map(({ approvalId }) => TURN_TAGS.withDecision(approvalId));
    return turnId ? [...tags, ...tagsOfId(turnId)] : tags;
  }
  const tag = TURN_TAGS.withMessage(message.id);
  return requestId === undefined ? [tag] : [TURN_TAGS.withRequest(message.id, requestId), tag];
}

function parentTags({ after = [] }: ChatRequest): string[] {
  return after.flatMap(tagsOfId);
}

function tagsOfId(id: string): string[] {
  return [TURN_TAGS.withMessage(id), TURN_TAGS.withId(id)];
}
