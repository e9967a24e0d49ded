// What each try of a turn does without, in order. The tries that cost the model least come first.
import type { Turn } from "../turns/facts.js";
import { isSystemItem } from "./items.js";
import { type Doubt, type Evidence, lastTurnOmitted, type Omission, union } from "./left-out.js";
import {
  type GivenTurn,
  MAX_HISTORY_SIZE,
  type Selection,
  sizeOfTurns,
  type TurnSource,
} from "./selection.js";
import { findUnaccepted } from "./unaccepted.js";

/** What is known of a turn's tries so far. It changes between one omission and the next. */
export interface TriesSoFar {
  readonly source: TurnSource;
  readonly turn: Turn;
  readonly requestsLeft: number;
  /** The tries that have failed, in order. */
  readonly evidence: Evidence[];
  select(without: Omission): Promise<Selection>;
}

/** The share of the history that the first try without the oldest turns keeps. */
const FIRST_SHARE = 3 / 4;
/** The shares that the tries after it keep. The index is the number of requests that are left for them. */
const SMALLER_SHARES = [[], [1 / 2], [1 / 2, 1 / 8], [1 / 2, 1 / 4, 1 / 16]];
/** A try between two sizes of history is worth its request only if it keeps this many times the smaller one. */
const MUCH_MORE = 1.5;

/** The parts that no model has accepted yet. Those of turns that failed are the likelier cause. */
interface Suspects {
  failed: Omission;
  all: Omission;
}

/** Yields the omission of each try, the first too. */
export async function* omissionsInOrder(tries: TriesSoFar): AsyncGenerator<Omission, void> {
  yield {};
  const { failed, all } = await findUnaccepted(tries.source, tries.turn);
  const suspects = { failed: { parts: failed }, all: { parts: all } };
  const omissions = afterFailure(tries, suspects);
  while (!wasRefused(tries)) {
    const { value: omission } = await omissions.next();
    if (!omission) return;
    // The omitted turns may come back, so the omission must go on naming their parts that no model has accepted.
    const parts = all.filter(({ turn }) => turn <= lastTurnOmitted(omission));
    yield union(omission, { parts });
  }
  yield* afterRefusal(tries, suspects);
}

/**
 * A try lacks what those before it lacked, unless a comment says otherwise. Where few requests are left, it skips
 * tries, so that the last two can be one without every unaccepted part and one without every earlier turn.
 */
async function* afterFailure(tries: TriesSoFar, { failed, all }: Suspects): AsyncGenerator<Omission, void> {
  const doubted = yield* repeatWhatHelped(tries);

  const withoutState = { stateThrough: tries.turn.parent };
  if (canSpare(tries, { keepBack: 2 })) yield union(doubted, withoutState);

  // Claude may refuse a tool loop without its thinking, or with thinking that is invalid, so tries of both kinds follow.
  const { inToolLoop } = await tries.select({});
  const stateBeforeLoop = inToolLoop ? { stateThrough: inToolLoop.parent } : withoutState;
  if (canSpare(tries, { keepBack: 2 })) yield union(doubted, stateBeforeLoop, failed);
  const withoutParts = union(doubted, withoutState, all);
  if (canSpare(tries, { keepBack: 1 })) yield withoutParts;

  const selection = await tries.select(withoutParts);
  const size = Math.min(sizeOfTurns(tries.source, selection.earlier), MAX_HISTORY_SIZE);
  const keeping = (share: number) => oldestBeyond(tries.source, selection, share * size);
  // A history that is merely too long should not cost the newest results and messages, so this try has them again.
  if (canSpare(tries, { keepBack: 2 }))
    yield union(stateBeforeLoop, { oldest: doubted.oldest }, keeping(FIRST_SHARE));
  for (const share of smallerShares(tries.requestsLeft - 1)) yield union(withoutParts, keeping(share));
  yield union(withoutParts, keeping(0));
}

/** A model refuses for what a message or a result says, so only a try without those can help. */
function* afterRefusal(tries: TriesSoFar, { failed, all }: Suspects): Generator<Omission> {
  const { turn, evidence } = tries;
  const { stateThrough, parts } = turn.leftOut.doubt;
  const refusedWithout = (evidence.at(-1) as Evidence).without;
  const doubted = parts ? union(refusedWithout, { stateThrough, parts }) : refusedWithout;
  if (canSpare(tries, { keepBack: 2 })) yield doubted;
  if (canSpare(tries, { keepBack: 1 })) yield union(doubted, failed);
  yield union(doubted, all);
  // The refusal may have hidden that the provider no longer knows its own state.
  if (!wasRefused(tries)) yield union(doubted, all, { stateThrough: turn.parent });
}

/** Returns whether there is a request for one more try, besides those that are kept back for the last tries. */
function canSpare({ requestsLeft }: TriesSoFar, { keepBack }: { keepBack: number }): boolean {
  return requestsLeft > keepBack;
}

function wasRefused({ evidence }: TriesSoFar): boolean {
  return evidence.at(-1)?.failure.kind === "refusal";
}

/** Yields what helped in the turn before, which is the likeliest to help again, and returns that. */
async function* repeatWhatHelped(tries: TriesSoFar): AsyncGenerator<Omission, Omission> {
  const { doubt, lately } = tries.turn.leftOut;
  // After weak evidence, the tries that keep the oldest turns are made again, since they may have failed by chance.
  const oldest = doubt.weakCount ? undefined : doubt.oldest;
  const milder = oldest ? await fewerOldest(tries, doubt) : [];
  const doubted = { stateThrough: doubt.stateThrough, parts: doubt.parts, oldest };
  // The milder tries leave few requests for any other cause, so they lack all else that the turn before lacked.
  const without = milder.length > 0 ? lately : doubted;
  for (const omission of milder) yield { ...without, oldest: omission.oldest };
  yield without;
  return without;
}

/** The turn before may have gone from far too much history to far too little. Resolves with omissions in between. */
async function fewerOldest(tries: TriesSoFar, doubt: Doubt): Promise<Omission[]> {
  const { source } = tries;
  const selection = await tries.select({ ...tries.turn.leftOut.lately, oldest: undefined });
  const sizeAfter = (number: number) => {
    const later = selection.earlier.filter(({ turn }) => turn.number > number);
    return sizeOfTurns(source, later);
  };
  const failedSize = Math.min(sizeAfter(doubt.failedThrough ?? 0), MAX_HISTORY_SIZE);
  const keepsMuchMore = (omission: Omission) =>
    sizeAfter(lastTurnOmitted(omission)) > MUCH_MORE * sizeAfter(lastTurnOmitted(doubt));
  return [FIRST_SHARE, ...smallerShares(2)]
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
