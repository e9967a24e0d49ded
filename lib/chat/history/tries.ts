// The tries of a turn's first request. The first has the whole history, and each later one has less. Nothing is
// concluded from a failure alone: `weighEvidence` compares the try that was answered with those that failed.
import { isDeepStrictEqual } from "node:util";
import type { AgentInputItem } from "@openai/agents";
import type { Fact, Turn } from "../turns/facts.js";
import { cleanItems } from "./clean-items.js";
import { isResult, isSystemItem } from "./items.js";
import {
  type Doubt,
  type Evidence,
  type Failure,
  isEmpty,
  lastOldest,
  type Omission,
  union,
  weighEvidence,
} from "./left-out.js";
import {
  atStart,
  type GivenTurn,
  type Selection,
  selectHistory,
  sizeOfItems,
  type TurnSource,
} from "./selection.js";
import { findUnaccepted } from "./unaccepted.js";

/** The most requests that follow the first. */
const MORE_REQUESTS = 5;

/** A history of more characters than this is neither loaded nor sent. */
const MAX_HISTORY_SIZE = 64 * 2 ** 20;

/** By how many requests are left: the share of the history that each of them keeps, before one keeps nothing. */
const SHARES_TO_KEEP = [
  [],
  [],
  [1 / 2],
  [3 / 4, 1 / 4],
  [3 / 4, 1 / 2, 1 / 8],
  [3 / 4, 1 / 2, 1 / 4, 1 / 16],
];

/** Gives a turn's inputs one after the other. */
export class Tries {
  readonly #source: TurnSource;
  readonly #turn: Turn;
  readonly #omissions: AsyncGenerator<Omission>;
  /** The try that is being made. `without` is what it lacks beyond what is left out for good. */
  #current: { without: Omission; selection: Selection } | undefined;
  readonly #evidence: Evidence[] = [];
  /** The items of each try that has failed. */
  readonly #failedItems: AgentInputItem[][] = [];
  /** All that the tries so far did without, those too that were skipped since they would have changed nothing. */
  #failedWithout: Omission = {};
  #requestsLeft = 1 + MORE_REQUESTS;

  constructor(source: TurnSource, turn: Turn) {
    this.#source = source;
    this.#turn = atStart(turn);
    this.#omissions = this.#inOrder();
  }

  /** Resolves with the loaded input of the first try. Rejects if all that can be left out is not enough for its size. */
  async first(): Promise<AgentInputItem[]> {
    const input = await this.next();
    if (input) return input;
    throw new RangeError(
      "The chat's system items and this turn's own calls are over 64 Mi characters in all.",
    );
  }

  /** Resolves with the loaded input of the next try, or with `undefined` if none is left. */
  async next(): Promise<AgentInputItem[] | undefined> {
    while (this.#requestsLeft > 0) {
      const isLastChance = this.#requestsLeft === 1 && !this.#wasRefused();
      const without = isLastChance ? await this.#everything() : (await this.#omissions.next()).value;
      if (!without) return undefined;
      const selection = await this.#select(without);
      this.#current = { without, selection };
      if (this.#hasFailed(selection)) this.#failedWithout = union(this.#failedWithout, without);
      else if (selection.size > MAX_HISTORY_SIZE) this.noteFailure({ kind: "too_large" });
      else {
        this.#requestsLeft--;
        return this.#source.load(selection.items);
      }
      if (isLastChance) return undefined;
    }
    return undefined;
  }

  /** Notes that the current try has failed. */
  noteFailure(failure: Failure): void {
    if (!this.#current) return;
    const { without, selection } = this.#current;
    this.#evidence.push({ without, failure });
    this.#failedItems.push(cleanItems(selection.items));
    this.#failedWithout = union(this.#failedWithout, without);
  }

  /** Returns the facts which say that the current try was answered, and what follows from that. */
  factsOfAnswer(): Fact[] {
    const { without = {}, selection } = this.#current ?? {};
    const { leftOut } = this.#turn;
    const evidence = this.#evidence.length > 0 ? this.#evidence : undefined;
    const answered: Fact = { type: "answered", startsAfter: selection?.startsAfter || undefined, evidence };
    if (!evidence && isEmpty(leftOut.lately)) return [answered];
    const failures = this.#evidence.map(({ failure }) => failure);
    const contrast = { answeredWithout: without, failedWithout: this.#failedWithout, failures };
    return [answered, { type: "left_out", ...weighEvidence(leftOut, contrast) }];
  }

  /** Yields what each try does without. A try also lacks what those before it lacked, unless a comment says otherwise. */
  async *#inOrder(): AsyncGenerator<Omission> {
    let without: Omission = {};
    yield without;

    // What helped in the turn before is the likeliest to help again.
    for (const doubt of this.#turn.leftOut.doubts) {
      if (this.#wasRefused() && !doubt.parts) continue;
      // A try with less left out may have failed by chance then, so those are made again.
      if (doubt.weakCount) continue;
      if (doubt.oldest) yield* this.#fewerOldestThan(doubt, without);
      without = union(without, doubt);
      yield without;
    }

    if (!this.#wasRefused()) {
      without = union(without, { stateThrough: await this.#lastTurnBeforeToolLoop() });
      yield without;
    }
    // Some providers need the reasoning of a tool loop that is not over, so the later tries have it again.
    if (!this.#wasRefused()) yield union(without, { stateThrough: this.#turn.parent });

    const withParts = without;
    const { failed, all } = await findUnaccepted(this.#source, this.#turn);
    yield union(without, { parts: failed });
    without = union(without, { parts: all });
    yield without;

    const selection = await this.#select(without);
    const shares = SHARES_TO_KEEP[Math.min(this.#requestsLeft, MORE_REQUESTS)] as number[];
    for (const [index, share] of shares.entries()) {
      if (this.#wasRefused()) return;
      // A history that is merely too long should not cost the newest results and messages, so one try has them again.
      const hasParts = index === 0 && shares.length > 1;
      yield union(hasParts ? withParts : without, this.#oldestBeyond(selection, share));
    }
    if (!this.#wasRefused()) yield await this.#everything();
  }

  /** The turn before may have gone from far too much to far too little. This yields what lies between. */
  async *#fewerOldestThan(doubt: Doubt, without: Omission): AsyncGenerator<Omission> {
    const selection = await this.#select(without);
    const sizeAfter = (number: number) =>
      this.#sizeOf(selection.earlier.filter(({ turn }) => turn.number > number));
    const failedSize = Math.min(sizeAfter(doubt.failedThrough ?? 0), MAX_HISTORY_SIZE);
    // One request is left for the doubt itself, and one for a try without everything.
    for (const share of SHARES_TO_KEEP[Math.max(this.#requestsLeft - 1, 0)] ?? []) {
      const omission = this.#oldestBeyond(selection, share, failedSize);
      const keepsMuchMore = sizeAfter(lastOldest(omission)) > 1.5 * sizeAfter(lastOldest(doubt));
      if (keepsMuchMore && !this.#wasRefused()) yield union(without, omission);
    }
  }

  /** Returns the omission of the oldest turns that leaves less than this share of `size`, in the newest turns. */
  #oldestBeyond({ systemOnly, earlier }: Selection, share: number, size = this.#sizeOf(earlier)): Omission {
    let room = share * Math.min(size, MAX_HISTORY_SIZE);
    const lastDropped = earlier.findLastIndex((given) => {
      room -= this.#sizeOf([given]);
      return room <= 0;
    });
    const dropped = earlier.slice(0, lastDropped + 1);
    const last = dropped.at(-1);
    if (!last) return {};
    const withSystemItems = [...systemOnly, ...dropped]
      .filter(({ items }) => items.some(isSystemItem))
      .map(({ turn }) => turn.number);
    return { oldest: { through: last.turn.number, withSystemItems } };
  }

  /** Resolves with the omission that leaves only the turn's own message and calls, and the system items. */
  async #everything(): Promise<Omission> {
    const { all } = await findUnaccepted(this.#source, this.#turn);
    const without = { stateThrough: this.#turn.parent, parts: all };
    return union(without, this.#oldestBeyond(await this.#select(without), 0));
  }

  /** Resolves with the number of the last turn before one that ends on results, which the model is still to answer. */
  async #lastTurnBeforeToolLoop(): Promise<number> {
    if (this.#turn.keptSteps > 0) return this.#turn.parent;
    const { earlier } = await this.#select({});
    const lastWithSteps = earlier.findLast(({ items }) => items.some((item) => !isFromUserOrServer(item)));
    const isInLoop = lastWithSteps && isResult(lastWithSteps.items.at(-1));
    return isInLoop ? lastWithSteps.turn.parent : this.#turn.parent;
  }

  #select(without: Omission): Promise<Selection> {
    return selectHistory(this.#source, this.#turn, union(this.#turn.leftOut.forGood, without));
  }

  #hasFailed({ items }: Selection): boolean {
    if (this.#failedItems.length === 0) return false;
    const cleaned = cleanItems(items);
    return this.#failedItems.some((failed) => isDeepStrictEqual(failed, cleaned));
  }

  /** A model refuses for what a message or a result says, so then only a try without those can help. */
  #wasRefused(): boolean {
    return this.#evidence.some(({ failure }) => failure.kind === "refusal");
  }

  #sizeOf(turns: GivenTurn[]): number {
    return turns.reduce((sum, { items }) => sum + sizeOfItems(this.#source, items), 0);
  }
}

function isFromUserOrServer(item: AgentInputItem): boolean {
  return "role" in item && item.role !== "assistant";
}
