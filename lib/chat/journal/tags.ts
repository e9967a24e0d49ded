// The index of a journal. A tag is a short name for a number, which the storage finds without reading any entry.
import { hash } from "node:crypto";

/** A tag with its number. */
export type Tag = [tag: string, number: number];

/** Tags that lead to a turn's number. Turns are numbered from 1, in the order of the journal. */
export const TURN_TAGS = {
  latest: "latest",
  withId: (id: string) => `t${digest(id, 32)}`,
  withMessage: (messageId: string) => `m${digest(messageId, 32)}`,
  withRequest: (messageId: string, requestId: string) => `r${digest([messageId, requestId], 32)}`,
  withDecision: (approvalId: string) => `d${digest(approvalId, 32)}`,
  /** The turn without a message that `append` has put after that turn. */
  appendedAfter: (turn: number) => `appended-${turn}`,
};

/** Tags that lead to the position of an entry. */
export const POSITION_TAGS = {
  /** The first entry of that turn. */
  turn: (turn: number) => `start-${turn}`,
  latestTurn: "latest-start",
  /** The journal's first large value has the index 0. */
  large: (index: number) => `large-${index}`,
  largeWithDigest: (digest: string) => `v${digest}`,
};

/** Tags that count large values. One that is not set stands for 0. */
export const LARGE_COUNT_TAGS = {
  all: "large-count",
  beforeTurn: (turn: number) => `large-before-${turn}`,
  beforeLatestTurn: "latest-large-before",
};

/** A digest has a fixed length and alphabet, so no id can reach into another's keys. JSON keeps lone surrogates apart. */
export function digest(value: unknown, length: number): string {
  return hash("sha256", JSON.stringify(value)).slice(0, length);
}
