// Chooses the items of a request from a branch's turns. It loads no large value, so the items may hold placeholders.
import type { AgentInputItem } from "@openai/agents";
import type { Snapshot } from "../journal/snapshot.js";
import type { Turn } from "../turns/facts.js";
import { cleanItems } from "./clean-items.js";
import { isResult, isSystemItem, turnItems } from "./items.js";
import { allOf, keyOf, lastTurnOmitted, lastTurnWithoutState, type Omission, type Part } from "./left-out.js";
import { isSignedReasoning, withoutState } from "./provider-state.js";

/** A history of more characters than this is neither loaded nor sent. */
export const MAX_HISTORY_SIZE = 64 * 2 ** 20;

/** What is read of a chat to make its history. */
export interface TurnSource extends Pick<Snapshot, "load" | "sizeOf"> {
  turn(number: number): Promise<Turn | undefined>;
  newestFirst(last: number, expected: number): AsyncIterable<Turn>;
}

/** The items that a request has of one turn. */
export interface GivenTurn {
  turn: Turn;
  items: AgentInputItem[];
}

/** The history of one request. */
export interface Selection {
  /** The system items of the oldest turns, which are otherwise left out. */
  systemOnly: GivenTurn[];
  /** The earlier turns, oldest first. */
  earlier: GivenTurn[];
  /** The number of the turn before the first of `earlier`, or 0. */
  startsAfter: number;
  /** The turn that ends on results which Claude has yet to answer. It may need the thinking of those calls. */
  inToolLoop: Turn | undefined;
  /** All of the request's items, with those of its own turn. */
  items: AgentInputItem[];
  /** About how many characters of JSON those are, once they are loaded. */
  size: number;
}

/** A turn that has ended never changes, so its items are made and measured once. */
const itemsByTurn = new WeakMap<Turn, AgentInputItem[]>();
const sizeByItems = new WeakMap<AgentInputItem[], number>();

/** Returns a turn as it was when its first run began: its message, and the steps that a regenerate took over. */
export function atFirstRun(turn: Turn): Turn {
  return {
    ...turn,
    steps: turn.steps.slice(0, turn.keptSteps),
    isChecked: true,
    end: undefined,
    asked: undefined,
  };
}

/**
 * Resolves with the input of a turn's first request. It reads no turn before the first that it gives.
 * @param own the turn, as {@link atFirstRun} returns it.
 */
export async function selectHistory(source: TurnSource, own: Turn, without: Omission): Promise<Selection> {
  const partsByTurn = groupByTurn(without.parts);
  const { turns, startsAfter, isFull } = await readEarlier(source, own, without, partsByTurn);
  const systemOnly = isFull ? [] : await readSystemItems(source, without);

  const inToolLoop = own.steps.length === 0 ? findToolLoop(turns) : undefined;
  const earlier = turns.map(({ turn, items }) => {
    if (turn.number <= lastTurnWithoutState(without)) return { turn, items: withoutState(items) };
    // Claude's thinking is valid only after the history that it was made with. A tool loop needs it all the same.
    const mayBeInvalid = turn !== inToolLoop && items.some(isSignedReasoning);
    if (!mayBeInvalid || hasSameHistory(turn, startsAfter, without)) return { turn, items };
    return { turn, items: items.filter((item) => !isSignedReasoning(item)) };
  });
  const current = { turn: own, items: turnItems(own, partsByTurn.get(own.number)) };

  const given = [...systemOnly, ...earlier, current];
  const size = sizeOfTurns(source, given);
  return {
    systemOnly,
    earlier,
    startsAfter,
    inToolLoop,
    items: joinTurns(given, lastTurnWithoutState(without)),
    size,
  };
}

/** Returns about how many characters of JSON the items of these turns are, once they are loaded. */
export function sizeOfTurns(source: TurnSource, turns: GivenTurn[]): number {
  let total = 0;
  for (const { items } of turns) {
    const size = sizeByItems.get(items) ?? source.sizeOf(items);
    sizeByItems.set(items, size);
    total += size;
  }
  return total;
}

/** Reads back up to the oldest turns that are left out, or until `maxHistoryTurns` or a compaction makes it full. */
async function readEarlier(
  source: TurnSource,
  own: Turn,
  without: Omission,
  partsByTurn: Map<number, Part[]>,
) {
  const turns: GivenTurn[] = [];
  let room = own.maxHistoryTurns ?? Infinity;
  let startsAfter = own.parent;
  const isDone = () => room === 0 || startsAfter <= lastTurnOmitted(without);
  const newestFirst = isDone() ? [] : source.newestFirst(own.parent, room);
  for await (const turn of newestFirst) {
    const parts = partsByTurn.get(turn.number);
    const items = parts ? turnItems(turn, parts) : wholeItems(turn);
    const compaction = items.findLastIndex(isCompaction);
    turns.push({ turn, items: compaction > 0 ? items.slice(compaction) : items });
    startsAfter = turn.parent;
    // A turn that lacks a part, or gives the model nothing, does not count towards `maxHistoryTurns`.
    if (!parts && items.length > 0) room--;
    if (compaction >= 0) room = 0;
    if (isDone()) break;
  }
  return { turns: turns.reverse(), startsAfter, isFull: room === 0 };
}

/** Returns the turn that ends on a tool's result, if Claude's thinking led to that call and no answer has followed. */
function findToolLoop(turns: GivenTurn[]): Turn | undefined {
  const isFromModelOrTool = (item: AgentInputItem) => !("role" in item) || item.role === "assistant";
  // A blank answer is never sent, so it ends no loop.
  const last = turns.findLast(({ items }) => cleanItems(items).some(isFromModelOrTool));
  const items = cleanItems(last?.items ?? []);
  const isInLoop = isResult(items.at(-1)) && items.some(isSignedReasoning);
  return isInLoop ? last?.turn : undefined;
}

async function readSystemItems(source: TurnSource, { oldest }: Omission): Promise<GivenTurn[]> {
  const found: GivenTurn[] = [];
  for (const number of oldest?.withSystemItems ?? []) {
    const turn = (await source.turn(number)) as Turn;
    found.push({ turn, items: wholeItems(turn).filter(isSystemItem) });
  }
  return found;
}

function wholeItems(turn: Turn): AgentInputItem[] {
  const items = itemsByTurn.get(turn) ?? turnItems(turn);
  if (turn.end) itemsByTurn.set(turn, items);
  return items;
}

/** Returns whether a request has all that came before a turn's answer, as the model had it then. */
function hasSameHistory(turn: Turn, startsAfter: number, now: Omission): boolean {
  const then = allOf(turn.leftOut);
  const precedesAnswer = (part: Part) =>
    part.turn < turn.number || (part.turn === turn.number && part.kind === "message");
  const partsLacking = ({ parts = [] }: Omission) => parts.filter(precedesAnswer).map(keyOf).sort().join();
  return (
    (turn.answered?.startsAfter ?? 0) === startsAfter &&
    lastTurnWithoutState(then) <= lastTurnWithoutState(now) &&
    partsLacking(then) === partsLacking(now)
  );
}

/**
 * Joins the turns' items. A compaction stands for all before it.
 * @param stateThrough the system items of the turns up to this number go first, where every provider takes them.
 */
function joinTurns(given: GivenTurn[], stateThrough: number): AgentInputItem[] {
  const systemItems: AgentInputItem[] = [];
  const rest: AgentInputItem[] = [];
  for (const { turn, items } of given) {
    for (const item of items) {
      if (isCompaction(item)) rest.length = 0;
      if (turn.number <= stateThrough && isSystemItem(item)) systemItems.push(item);
      else rest.push(item);
    }
  }
  return systemItems.concat(rest);
}

function isCompaction({ type }: AgentInputItem): boolean {
  return type === "compaction";
}

function groupByTurn(parts: Part[] = []): Map<number, Part[]> {
  const groups = new Map<number, Part[]>();
  for (const part of parts) {
    const group = groups.get(part.turn) ?? [];
    group.push(part);
    groups.set(part.turn, group);
  }
  return groups;
}
