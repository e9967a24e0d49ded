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
  /** The turns up to this number lack their reasoning, item ids and containers. See `provider-state.ts`. */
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
  /** The share of `lately` that has helped once. See `evidence.ts`. */
  doubt: Doubt;
}

/** What a branch starts with. */
export const NOTHING_LEFT_OUT: LeftOut = { forGood: {}, lately: {}, doubt: {} };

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
  return omissions.reduce(unionOfTwo, {});
}

function unionOfTwo(a: Omission, b: Omission): Omission {
  const onlyInB = difference(b, a).parts ?? [];
  return {
    stateThrough: lastTurnWithoutState(b) > lastTurnWithoutState(a) ? b.stateThrough : a.stateThrough,
    parts: orNone([...(a.parts ?? []), ...onlyInB]),
    oldest: lastTurnOmitted(b) > lastTurnOmitted(a) ? b.oldest : a.oldest,
  };
}

/** Returns a text that is the same for equal parts, and for no others. */
export function keyOf(part: Part): string {
  return `${part.kind} ${part.turn} ${part.kind === "results" ? part.step : ""}`;
}

/** Returns the number of the last of the oldest turns that an omission leaves out, or 0. */
export function lastTurnOmitted({ oldest }: Omission): number {
  return oldest?.through ?? 0;
}

/** Returns the number of the last turn whose provider state an omission leaves out, or 0. */
export function lastTurnWithoutState({ stateThrough }: Omission): number {
  return stateThrough ?? 0;
}

/** Returns what both omissions leave out. */
export function intersection(a: Omission, b: Omission): Omission {
  const keys = new Set(b.parts?.map(keyOf));
  return {
    stateThrough: lastTurnWithoutState(a) < lastTurnWithoutState(b) ? a.stateThrough : b.stateThrough,
    parts: orNone(a.parts?.filter((part) => keys.has(keyOf(part)))),
    oldest: lastTurnOmitted(a) < lastTurnOmitted(b) ? a.oldest : b.oldest,
  };
}

/** Returns what `a` leaves out and `b` does not. A range of turns that reaches further than `b`'s stays whole. */
export function difference(a: Omission, b: Omission): Omission {
  const keys = new Set(b.parts?.map(keyOf));
  return {
    stateThrough: lastTurnWithoutState(a) > lastTurnWithoutState(b) ? a.stateThrough : undefined,
    parts: orNone(a.parts?.filter((part) => !keys.has(keyOf(part)))),
    oldest: lastTurnOmitted(a) > lastTurnOmitted(b) ? a.oldest : undefined,
  };
}

/** An empty list is not written to the journal. */
function orNone(parts: Part[] | undefined): Part[] | undefined {
  return parts?.length ? parts : undefined;
}
