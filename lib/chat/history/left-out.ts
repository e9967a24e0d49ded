// What a chat leaves out of its model's history, and the evidence for that. These types are stored in the journal.

/** A piece of a turn that a request can do without. `turn` is that turn's number. */
export type Part =
  | { kind: "message"; turn: number }
  /** The images and files in the message of a turn that `append` has made. */
  | { kind: "files"; turn: number }
  /** The results that end one of its steps. A note takes the place of each. */
  | { kind: "results"; turn: number; step: number };

/** The oldest turns of a branch. */
export interface OldestTurns {
  /** The number of the last of them. */
  through: number;
  /** Those of them that have system items. The model is still given these items, and no other turn need be read. */
  withSystemItems: number[];
}

/** What a request does without. */
export interface Omission {
  /** The turns up to this number lack what only their provider's state gives meaning to. */
  stateThrough?: number | undefined;
  parts?: Part[] | undefined;
  oldest?: OldestTurns | undefined;
}

/** How a model request failed, where what it held may be the cause. */
export interface Failure {
  /** `"refusal"` is the model's own, `"too_large"` is ours, and the others are a `FailureKind`. */
  kind: "request" | "either" | "unknown" | "refusal" | "too_large";
  status?: number | undefined;
  code?: string | number | undefined;
}

/** A try that failed. */
export interface Evidence {
  without: Omission;
  failure: Failure;
}

/** An omission for which there is evidence, but not enough yet. */
export interface Doubt extends Omission {
  /** With `oldest`: it was not enough to do without the turns up to this number. */
  failedThrough?: number | undefined;
  /** With `oldest`: in how many turns in a row one of the failures may have been chance, as a 500 may. */
  weakCount?: number | undefined;
}

/** All that the history of a branch lacks. */
export interface LeftOut {
  /** There has been evidence for this twice, so no request has it any more. */
  forGood: Omission;
  /** What else the latest request that was answered did without. The next turn tries with it again. */
  lately: Omission;
  /** The share of `lately` for which there is evidence. */
  doubt: Doubt;
}

/** The record of a branch on which nothing is left out. */
export const NOTHING_LEFT_OUT: LeftOut = { forGood: {}, lately: {}, doubt: {} };

/**
 * A provider that fails at random soon gives a 500 in two turns in a row, and that must not cost the turns which it
 * has taken before. So those go for good only once such weak evidence has come this often.
 */
const ENOUGH_WEAK_EVIDENCE = 5;

/** The tries of a turn that was answered. */
export interface Contrast {
  answeredWithout: Omission;
  /** All that any of the failed tries did without. */
  failedWithout: Omission;
  evidence: Evidence[];
}

/**
 * Returns the record after a try was answered. Only the contrast is evidence: what that try did without, although
 * every try that failed had it.
 */
export function weighEvidence(
  before: LeftOut,
  { answeredWithout, failedWithout, evidence }: Contrast,
): LeftOut {
  let contrast = difference(answeredWithout, failedWithout);
  // It took two omissions that had each failed alone. The one that was added last is the first to be confirmed.
  if (isEmpty(contrast)) contrast = difference(answeredWithout, evidence.at(-1)?.without ?? {});
  const weakCount = contrast.oldest && isWeak(evidence) ? (before.doubt.weakCount ?? 0) + 1 : undefined;
  const sparesOldest = weakCount !== undefined && weakCount < ENOUGH_WEAK_EVIDENCE;
  const confirmed = intersection(before.doubt, sparesOldest ? { ...contrast, oldest: undefined } : contrast);
  const forGood = union(before.forGood, confirmed);
  const lately = difference(answeredWithout, forGood);

  // The length may be all that was wrong with what was doubted before, so then that doubt is dropped.
  if (contrast.oldest) {
    const { oldest } = lately;
    const failedThrough = failedWithout.oldest?.through;
    return { forGood, lately, doubt: oldest ? { oldest, failedThrough, weakCount } : {} };
  }
  const doubted = intersection(union(before.doubt, contrast), lately);
  return { forGood, lately, doubt: doubted.oldest ? { ...before.doubt, ...doubted } : doubted };
}

/** Returns whether chance may explain the failure of the last try that had the oldest turns, or of any after it. */
function isWeak(evidence: Evidence[]): boolean {
  const lastWithOldest = evidence.findLastIndex(({ without }) => !without.oldest);
  return evidence
    .slice(lastWithOldest)
    .some(({ failure }) => failure.kind === "either" || failure.kind === "unknown");
}

/** Returns all that the latest request which was answered did without. */
export function allOf({ forGood, lately }: LeftOut): Omission {
  return union(forGood, lately);
}

/** Returns whether an omission leaves out nothing. */
export function isEmpty({ stateThrough, parts, oldest }: Omission): boolean {
  return !stateThrough && !parts?.length && !oldest;
}

/** Returns what any of these omissions leaves out. */
export function union(...omissions: Omission[]): Omission {
  return omissions.reduce(
    (sum, omission) => ({
      stateThrough: stateOf(omission) > stateOf(sum) ? omission.stateThrough : sum.stateThrough,
      parts: orNone([...(sum.parts ?? []), ...(difference(omission, sum).parts ?? [])]),
      oldest: lastOldest(omission) > lastOldest(sum) ? omission.oldest : sum.oldest,
    }),
    {},
  );
}

/** Returns a text that is the same for equal parts, and for no others. */
export function keyOf(part: Part): string {
  return `${part.kind} ${part.turn} ${part.kind === "results" ? part.step : ""}`;
}

/** Returns the number of the last of the oldest turns that an omission leaves out, or 0. */
export function lastOldest({ oldest }: Omission): number {
  return oldest?.through ?? 0;
}

/** Returns the number of the last turn whose provider state an omission leaves out, or 0. */
export function stateOf({ stateThrough }: Omission): number {
  return stateThrough ?? 0;
}

function intersection(a: Omission, b: Omission): Omission {
  const keys = new Set(b.parts?.map(keyOf));
  return {
    stateThrough: stateOf(a) < stateOf(b) ? a.stateThrough : b.stateThrough,
    parts: orNone(a.parts?.filter((part) => keys.has(keyOf(part)))),
    oldest: lastOldest(a) < lastOldest(b) ? a.oldest : b.oldest,
  };
}

/** Returns what `a` leaves out and `b` does not. A range of turns that reaches further than `b`'s stays whole. */
function difference(a: Omission, b: Omission): Omission {
  const keys = new Set(b.parts?.map(keyOf));
  return {
    stateThrough: stateOf(a) > stateOf(b) ? a.stateThrough : undefined,
    parts: orNone(a.parts?.filter((part) => !keys.has(keyOf(part)))),
    oldest: lastOldest(a) > lastOldest(b) ? a.oldest : undefined,
  };
}

/** An empty list is not written to the journal. */
function orNone(parts: Part[] | undefined): Part[] | undefined {
  return parts?.length ? parts : undefined;
}
