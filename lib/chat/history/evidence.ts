// Concludes from the tries of an answered turn what the chat leaves out. An omission that has helped once is in
// doubt, and one that helps again in a later turn is left out for good.
import {
  type Doubt,
  difference,
  type Evidence,
  intersection,
  isEmpty,
  type LeftOut,
  type Omission,
  union,
} from "./left-out.js";

/**
 * A provider that fails at random soon gives a 500 in two turns in a row, and that must not cost the oldest turns,
 * which it has taken before. So those go for good only once such weak evidence has come this often.
 */
const ENOUGH_WEAK_EVIDENCE = 5;

/** The tries of a turn that was answered. */
export interface AnsweredTries {
  /** What the try that was answered did without. */
  answeredWithout: Omission;
  /** All that any of the failed tries did without. */
  failedWithout: Omission;
  evidence: Evidence[];
}

/** Returns what the history lacks once a try has been answered. @param before what it lacked when the turn began. */
export function weighEvidence(before: LeftOut, tries: AnsweredTries): LeftOut {
  const helped = whatHelped(tries);
  const weakCount =
    helped.oldest && mayBeChance(tries.evidence) ? (before.doubt.weakCount ?? 0) + 1 : undefined;
  const sparesOldest = weakCount !== undefined && weakCount < ENOUGH_WEAK_EVIDENCE;
  const confirmable = sparesOldest ? { ...helped, oldest: undefined } : helped;

  const confirmed = intersection(before.doubt, confirmable);
  const forGood = union(before.forGood, confirmed);
  const lately = difference(tries.answeredWithout, forGood);
  if (!helped.oldest) return { forGood, lately, doubt: addToDoubt(before.doubt, helped, lately) };

  // The history's length may be all that was wrong, so whatever else was in doubt no longer is.
  const { oldest } = lately;
  const failedThrough = tries.failedWithout.oldest?.through;
  return { forGood, lately, doubt: oldest ? { oldest, failedThrough, weakCount } : {} };
}

/** Returns what the answered try did without, although every try that failed had it. Only that is evidence. */
function whatHelped({ answeredWithout, failedWithout, evidence }: AnsweredTries): Omission {
  const helped = difference(answeredWithout, failedWithout);
  if (!isEmpty(helped)) return helped;
  // It took two omissions that had each failed alone. The one that was added last is the first to be confirmed.
  return difference(answeredWithout, evidence.at(-1)?.without ?? {});
}

/** Returns the earlier doubt with what has helped now. Only what the history still lacks stays in doubt. */
function addToDoubt(before: Doubt, helped: Omission, lately: Omission): Doubt {
  const doubted = intersection(union(before, helped), lately);
  // Oldest turns that stay in doubt keep their `failedThrough` and `weakCount`.
  return doubted.oldest ? { ...before, ...doubted } : doubted;
}

/** Returns whether chance may explain the failure of the last try that had the oldest turns, or of any after it. */
function mayBeChance(evidence: Evidence[]): boolean {
  const lastWithOldest = evidence.findLastIndex(({ without }) => !without.oldest);
  return evidence
    .slice(lastWithOldest)
    .some(({ failure }) => failure.kind === "either" || failure.kind === "unknown");
}
