// The tries of a turn's first request. The first has the whole history, and each later one has less. Nothing is
// concluded from a failure alone: `weighEvidence` compares the try that was answered with those that failed.
import { isDeepStrictEqual } from "node:util";
import type { AgentInputItem } from "@openai/agents";
import type { Fact, Turn } from "../turns/facts.js";
import { cleanItems } from "./clean-items.js";
import { weighEvidence } from "./evidence.js";
import { type Evidence, type Failure, isEmpty, type Omission, union } from "./left-out.js";
import { omissionsInOrder, type TriesSoFar } from "./omissions.js";
import { atFirstRun, MAX_HISTORY_SIZE, type Selection, selectHistory, type TurnSource } from "./selection.js";

/** The most requests that follow the first. */
const MORE_REQUESTS = 5;

/** Gives a turn's inputs one after the other. Call `first`, and then `after` for each try that has failed. */
export class Tries implements TriesSoFar {
  readonly source: TurnSource;
  readonly turn: Turn;
  requestsLeft = 1 + MORE_REQUESTS;
  readonly evidence: Evidence[] = [];
  readonly #omissions = omissionsInOrder(this);
  /** The try that is being made. `without` is what it lacks beyond what is left out for good. */
  #current!: { without: Omission; selection: Selection };
  /** The cleaned items of each try that has failed. */
  readonly #failedItems: AgentInputItem[][] = [];
  /** All that the failed tries did without, and those that were skipped since they would have changed nothing. */
  #failedWithout: Omission = {};

  constructor(source: TurnSource, turn: Turn) {
    this.source = source;
    this.turn = atFirstRun(turn);
  }

  /** Resolves with the loaded input of the first try. Rejects if what cannot be left out is too large by itself. */
  async first(): Promise<AgentInputItem[]> {
    const input = await this.#next();
    if (input) return input;
    throw new RangeError(
      "The chat's system items and this turn's own calls are over 64 Mi characters in all.",
    );
  }

  /** Notes how the current try has failed. Resolves with the loaded input of the next, if there is one. */
  after(failure: Failure): Promise<AgentInputItem[] | undefined> {
    this.#noteFailure(failure);
    return this.#next();
  }

  /** Returns the facts which say that the current try was answered, and what follows from that. */
  factsOfAnswer(): Fact[] {
    const { without, selection } = this.#current;
    const { leftOut } = this.turn;
    const evidence = [...this.evidence];
    const answered = { type: "answered", startsAfter: selection.startsAfter || undefined } as const;
    if (evidence.length === 0 && isEmpty(leftOut.lately)) return [answered];
    const tries = { answeredWithout: without, failedWithout: this.#failedWithout, evidence };
    return [
      { ...answered, evidence },
      { type: "left_out", ...weighEvidence(leftOut, tries) },
    ];
  }

  /** Resolves with the history that lacks this, and all that is left out for good. */
  select(without: Omission): Promise<Selection> {
    return selectHistory(this.source, this.turn, union(this.turn.leftOut.forGood, without));
  }

  /** Finds the next try that is worth a request. It skips one that has failed already, and one that is too large. */
  async #next(): Promise<AgentInputItem[] | undefined> {
    while (this.requestsLeft > 0) {
      const { value: without } = await this.#omissions.next();
      if (!without) break;
      const selection = await this.select(without);
      this.#current = { without, selection };
      if (this.#hasFailedAlready(selection)) {
        this.#failedWithout = union(this.#failedWithout, without);
      } else if (selection.size > MAX_HISTORY_SIZE) {
        this.#noteFailure({ kind: "too_large" });
      } else {
        this.requestsLeft--;
        return this.source.load(selection.items);
      }
    }
    return undefined;
  }

  #noteFailure(failure: Failure): void {
    const { without, selection } = this.#current;
    this.evidence.push({ without, failure });
    this.#failedItems.push(cleanItems(selection.items));
    this.#failedWithout = union(this.#failedWithout, without);
  }

  /** Returns whether a try with these very items has failed. */
  #hasFailedAlready({ items }: Selection): boolean {
    if (this.#failedItems.length === 0) return false;
    const cleaned = cleanItems(items);
    return this.#failedItems.some((failed) => isDeepStrictEqual(failed, cleaned));
  }
}
