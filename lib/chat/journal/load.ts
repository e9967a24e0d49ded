// Reads what a call needs of a chat, once any lost run is ended and any chat of format 1 is moved.
import type { ChatRequest } from "../../protocols/requests.js";
import type { Situation } from "../running/plan.js";
import { endAsLost } from "./follow.js";
import { type KeyValueStorage, migrate } from "./format-1.js";
import { type Journal, TAGS } from "./journal.js";
import { openSnapshot, type Snapshot, type StoredTurn } from "./snapshot.js";

/** Opens a snapshot. A chat without turns may still be in one of the old storages. */
export async function loadChat(
  journal: Journal,
  oldStorages: KeyValueStorage[],
  tags: string[],
): Promise<Snapshot> {
  const chat = await openSnapshot(journal, tags);
  if (chat.count > 0 || oldStorages.length === 0) return chat;
  if (await migrate(chat, oldStorages)) return Object.assign(chat, { isStale: true });
  // Another instance may have moved it just now.
  return openSnapshot(journal, tags);
}

/** Resolves with the latest turn. If its lease has run out, this ends it, which makes the snapshot stale. */
export async function latestTurn(chat: Snapshot): Promise<StoredTurn | undefined> {
  const turn = await chat.turn(chat.count);
  if (turn && chat.version && !turn.end && chat.ageMs >= (turn.leaseMs as number)) {
    await endAsLost(chat.journal, chat.version, turn.number);
    chat.isStale = true;
  }
  return turn;
}

/** Returns every tag that {@link loadSituation} may look up for a request, so that one read has them all. */
export function tagsFor(request: ChatRequest): string[] {
  return [...namingTags(request), ...parentTags(request)];
}

/** Resolves with the turns that a request concerns. */
export async function loadSituation(chat: Snapshot, request: ChatRequest): Promise<Situation> {
  const latest = await latestTurn(chat);
  const numbers = await chat.find(namingTags(request));
  const named = await chat.turn(numbers.find(Boolean));
  const isRequestKnown = request.requestId !== undefined && numbers[0] !== undefined;
  if (!request.message) return { latest, named, isRequestKnown, parent: undefined };

  let parent = named?.parent ?? chat.count;
  if (request.after) {
    parent = (await chat.find(parentTags(request))).findLast(Boolean) ?? 0;
    // The page cannot name what the server has appended unseen, and that must not be dropped.
    for (
      let next: number | undefined = parent;
      next !== undefined;
      [next] = await chat.find([TAGS.appendedAfter(parent)])
    )
      parent = next;
  }
  return { latest, named, isRequestKnown, parent: await chat.turn(parent) };
}

/** The first of these that is set leads to the turn that the request names. */
function namingTags({ message, requestId, decisions = [], turnId }: ChatRequest): string[] {
  if (message)
    return [
      ...(requestId === undefined ? [] : [TAGS.request(message.id, requestId)]),
      TAGS.message(message.id),
    ];
  return [
    ...decisions.map(({ approvalId }) => TAGS.decision(approvalId)),
    ...(turnId ? tagsOfId(turnId) : []),
  ];
}

function parentTags({ after = [] }: ChatRequest): string[] {
  return after.flatMap(tagsOfId);
}

function tagsOfId(id: string): string[] {
  return [TAGS.message(id), TAGS.turn(id)];
}
