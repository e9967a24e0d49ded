// What a page is given of a chat's turns.
import { refusal } from "../../protocols/refusal.js";
import type { ChatTurn } from "../../protocols/requests.js";
import { isLeftOut } from "../history/history.js";
import { allOf, isEmpty } from "../history/left-out.js";
import type { StoredTurn } from "../journal/entries.js";
import type { Snapshot } from "../journal/snapshot.js";
import { digest, TURN_TAGS } from "../journal/tags.js";
import type { Turn } from "./facts.js";
import { viewOf } from "./turn-lines.js";

/** Which turns to list. */
export interface TurnsPage {
  limit: number;
  before: string | undefined;
  all: boolean;
}

/**
 * Resolves with a page of turns, oldest first.
 * @param asKnownHere gives a turn as this instance knows it, which may be ahead of the storage.
 */
export async function listTurns(
  chat: Snapshot,
  page: TurnsPage,
  asKnownHere: (turn: StoredTurn) => Turn,
): Promise<ChatTurn[]> {
  const stored = await readPage(chat, page);
  const latest = chat.latest && asKnownHere(chat.latest);
  const light = stored.map(asKnownHere).map((turn) => ({
    id: turn.id,
    time: turn.time,
    message: turn.message,
    view: turn.view,
    lines: [...turn.lines],
    leftOut: isLeftOut(turn, latest as Turn),
  }));
  // The turns are kept for later calls, so the caller gets none of their objects. Large values are loaded for this
  // call alone, and a copy of those would double its memory.
  const loaded = await chat.load(structuredClone(light));
  const turns = loaded.map((turn) => {
    const listed: ChatTurn = { id: turn.id, view: viewOf(turn) };
    if (turn.time) listed.time = turn.time;
    if (turn.message) listed.message = turn.message;
    if (turn.leftOut) listed.leftOut = true;
    return listed;
  });
  const last = turns.at(-1);
  const version = latest && leftOutVersionOf(latest);
  if (last && version) last.leftOutVersion = version;
  return turns;
}

/** Returns a short text that differs for each set of turns and parts that the model does without. */
function leftOutVersionOf(latest: Turn): string | undefined {
  const { parts, oldest } = allOf(latest.leftOut);
  return isEmpty({ parts, oldest }) ? undefined : digest([parts, oldest?.through], 16);
}

/** A blocked message is not shown, nor is a turn that `append` made of system items alone. */
export function isShown(turn: Turn): boolean {
  return turn.message ? !turn.end?.isBlocked : viewOf(turn).parts.length > 0;
}

async function readPage(chat: Snapshot, { limit, before, all }: TurnsPage): Promise<StoredTurn[]> {
  const next = before === undefined ? undefined : await turnWithId(chat, before);
  if (!all) return chat.branch(next?.parent ?? chat.count, limit, isShown);
  const last = next ? next.number - 1 : chat.count;
  return chat.range(Math.max(last - limit + 1, 1), last);
}

async function turnWithId(chat: Snapshot, id: string): Promise<StoredTurn> {
  const [number] = await chat.find([TURN_TAGS.withId(id)]);
  const turn = await chat.turn(number);
  if (!turn) throw refusal("unknown_turn", "before names no turn of this chat.");
  return turn;
}
