// What each try of a turn does without, in order. The tries that cost the model least come first.
import type { Turn } from "../turns/facts.js";
import { isSystemItem } from "./items.js";
import { type Doubt, type Evidence, lastOldest, type Omission, union } from "./left-out.js";
import {
  type GivenTurn,
  MAX_HISTORY_SIZE,
  type Selection,
  sizeOfTurns,
  type TurnSource,
} from "./selection.js";
import { findUnaccepted } from "./unaccepted.js";

/** What is known of a turn's tries so far. It changes between one omission and the next. */
export interface Progress {
  readonly source: TurnSource;
  readonly turn: Turn;
  readonly requestsLeft: number;
  /** The tries that have failed, in order. */
  readonly evidence: Evidence[];
  select(without: Omission): Promise<Selection>;
}

/** The share of the history that the first try without the oldest turns keeps. */
const MOST = 3 / 4;
/** By how many requests there are for them: the shares that the tries after it keep. */
const SMALLER_SHARES = [[], [1 / 2], [1 / 2, 1 / 8], [1 / 2, 1 / 4, 1 / 16]];

/** The parts that no model has accepted yet. Those of turns that failed are the likelier cause. */
interface Suspects {
  failed: Omission;
  all: Omission;
}

/** Yields the omission of each try, the first too. */
export async function* omissionsInOrder(progress: Progress): AsyncGenerator<Omission, void> {
  yield {};
  const { failed, all } = await findUnaccepted(progress.source, progress.turn);
  const suspects = { failed: { parts: failed }, all: { parts: all } };
  const omissions = afterFailure(progress, suspects);
  while (!wasRefused(progress)) {
    const { value: omission } = await omissions.next();
    if (!omission) return;
    // The record must go on saying that these were never accepted, since their turns may come back.
    const parts = all.filter(({ turn }) => turn <= lastOldest(omission));
    yield union(omission, { parts });
  }
  yield* afterRefusal(progress, suspects);
}

/**
 * A try lacks what those before it lacked, unless a comment says otherwise. Where few requests are left, it skips
 * tries, so that the last two can be one without every unaccepted part and one without every earlier turn.
 */
async function* afterFailure(progress: Progress, { failed, all }: Suspects): AsyncGenerator<Omission, void> {
  const doubted = yield* doubtAgain(progress);

  const state = { stateThrough: progress.turn.parent };
  if (progress.requestsLeft > 2) yield union(doubted, state);

  // Claude may refuse a tool loop without its thinking, or with thinking that is invalid, so tries of both kinds follow.
  const { inToolLoop } = await progress.select({});
  const stateBeforeLoop = inToolLoop ? { stateThrough: inToolLoop.parent } : state;
  if (progress.requestsLeft > 2) yield union(doubted, stateBeforeLoop, failed);
  const withoutParts = union(doubted, state, all);
  if (progress.requestsLeft > 1) yield withoutParts;

  const selection = await progress.select(withoutParts);
  const size = Math.min(sizeOfTurns(progress.source, selection.earlier), MAX_HISTORY_SIZE);
  const keeping = (share: number) => oldestBeyond(progress.source, selection, share * size);
  // A history that is merely too long should not cost the newest results and messages, so this try has them again.
  if (progress.requestsLeft > 2) yield union(stateBeforeLoop, { oldest: doubted.oldest }, keeping(MOST));
  for (const share of smallerShares(progress.requestsLeft - 1)) yield union(withoutParts, keeping(share));
  yield union(withoutParts, keeping(0));
}

/** A model refuses for what a message or a result says, so only a try without those can help. */
function* afterRefusal(progress: Progress, { failed, all }: Suspects): Generator<Omission> {
  const { turn, evidence } = progress;
  const { stateThrough, parts } = turn.leftOut.doubt;
  const refused = (evidence.at(-1) as Evidence).without;
  const doubted = parts ? union(refused, { stateThrough, parts }) : refused;
  if (progress.requestsLeft > 2) yield doubted;
  if (progress.requestsLeft > 1) yield union(doubted, failed);
  yield union(doubted, all);
  // The refusal may have hidden that the provider no longer knows its own state.
  if (!wasRefused(progress)) yield union(doubted, all, { stateThrough: turn.parent });
}

function wasRefused({ evidence }: Progress): boolean {
  return evidence.at(-1)?.failure.kind === "refusal";
}

/** Yields what helped in the turn before, which is the likeliest to help again, and returns that. */
async function* doubtAgain(progress: Progress): AsyncGenerator<Omission, Omission> {
  const { doubt, lately } = progress.turn.leftOut;
  // After weak evidence, the tries that keep the oldest turns are made again, since they may have failed by chance.
  const oldest = doubt.weakCount ? undefined : doubt.oldest;
  const between = oldest ? await fewerOldest(progress, doubt) : [];
  // Those tries leave few requests for any other cause, so they go by all that the turn before did without.
  const without =
    between.length > 0 ? lately : { stateThrough: doubt.stateThrough, parts: doubt.parts, oldest };
  for (const fewer of between) yield { ...without, oldest: fewer.oldest };
  yield without;
  return without;
}

/** The turn before may have gone from far too much history to far too little. This resolves with what lies between. */
async function fewerOldest(progress: Progress, doubt: Doubt): Promise<Omission[]> {
  const { source } = progress;
  const selection = await progress.select({ ...progress.turn.leftOut.lately, oldest: undefined });
  const sizeAfter = (number: number) => {
    const later = selection.earlier.filter(({ turn }) => turn.number > number);
    return sizeOfTurns(source, later);
  };
  const failedSize = Math.min(sizeAfter(doubt.failedThrough ?? 0), MAX_HISTORY_SIZE);
  const keepsMuchMore = (omission: Omission) =>
    sizeAfter(lastOldest(omission)) > 1.5 * sizeAfter(lastOldest(doubt));
  return [MOST, ...smallerShares(2)]
    .map((share) => oldestBeyond(source, selection, share * failedSize))
    .filter(keepsMuchMore);
}

/** Returns the omission of as many of the oldest turns as it takes for the others to be smaller than `size`. */
function oldestBeyond(source: TurnSource, { systemOnly, earlier }: Selection, size: number): Omission {
  const dropped = [...earlier];
  let room = size;
  while (dropped.length > 0) {
    room -= sizeOfTurns(source, dropped.slice(-1));
    if (room <= 0) break;
    dropped.pop();
  }
  const last = dropped.at(-1);
  const withSystemItems = [...systemOnly, ...dropped].filter(hasSystemItem).map(({ turn }) => turn.number);
  return { oldest: last && { through: last.turn.number, withSystemItems } };
}

function smallerShares(requests: number): number[] {
  return SMALLER_SHARES[Math.min(requests, SMALLER_SHARES.length - 1)] ?? [];
}

function hasSystemItem({ items }: GivenTurn): boolean {
  return items.some(isSystemItem);
}
