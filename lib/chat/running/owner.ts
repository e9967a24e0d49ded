// Starts the run that a plan asks for, and owns it up to its end.
import { AsyncLocalStorage } from "node:async_hooks";
import type { OpenLines } from "../../lines/lines.js";
import { maskedError } from "../../records/to-record.js";
import type { RunOutcome } from "../../run/outcome.js";
import { toError } from "../../sdk/errors.js";
import { deferred } from "../../store/deferred.js";
import { nameOf } from "../../wire/tool-calls.js";
import { withLatest } from "../history/history.js";
import type { TurnSource } from "../history/selection.js";
import { Tries } from "../history/tries.js";
import { type Addition, type Appended, appendTo } from "../journal/append.js";
import { holdLease, type Lease } from "../journal/lease.js";
import type { Snapshot } from "../journal/snapshot.js";
import type { ChatRunOptions, ChatsOptions, Settings } from "../options.js";
import { addFacts, copyTurn, emptyTurn, type Fact, isResumed, lastRun, type Turn } from "../turns/facts.js";
import { interruptionsIn, type Line } from "../turns/turn-lines.js";
import { Delivery } from "./delivery.js";
import { chooseSetup, launch, launchResume, type RunSetup } from "./launch.js";
import { type TryContext, tryUntilAnswered } from "./try-again.js";

/** What one call of `createChats` holds. */
export interface Instance extends Settings {
  /** The runs that it has started and that are still going, by their ids. */
  owned: Map<string, OwnedRun>;
}

/** The run whose `onEnd` is being called. Whatever that calls must not wait for the run's end. */
export const endingRun = new AsyncLocalStorage<OwnedRun>();

/**
 * Appends a plan's facts and starts its run. All that can refuse the request comes before the append, and every
 * large value is loaded after it, so that a request which another comes before loads none.
 *
 * @returns the turn as the run found it, with the run's lines, or `undefined` if another writer came first.
 */
export async function startRun(
  instance: Instance,
  chatId: string,
  chat: Snapshot,
  additions: Addition[],
  { meta = instance.startOptions.meta, ...runOptions }: ChatRunOptions,
): Promise<{ turn: Turn; live: OpenLines } | undefined> {
  // An addition before the run's own ends the pause of the turn before.
  const ofRun = additions.at(-1) as Addition;
  const ofTurnBefore = additions.slice(0, -1);
  const beginsTurn = ofRun.facts[0]?.type !== "run";
  const turn = beginsTurn ? emptyTurn(chat.count + 1) : copyTurn(chat.latest as Turn);
  addFacts(turn, ofRun.facts);

  const setup = await chooseSetup(instance, chatId, turn, runOptions);
  // Without input guardrails, the message counts as checked from the first write on.
  const checked: Fact[] = turn.isChecked || setup.hasInputGuardrails ? [] : [{ type: "checked" }];
  addFacts(turn, checked);
  const withLease = { ...ofRun, facts: [...ofRun.facts, ...checked], leaseMs: instance.leaseMs };

  const owned = new OwnedRun(instance, { chatId, turn, meta });
  const reserved = instance.lineStore.reserve(owned.runId, (because, reason) =>
    owned.delivery.cancel(because, reason),
  );
  const takenAt = performance.now();
  let appended: Appended | undefined;
  try {
    instance.startOptions.waitUntil?.(reserved.done);
    appended = await appendTo(chat, [...ofTurnBefore, withLease]);
  } finally {
    if (!appended) reserved.release();
  }
  if (!appended) return undefined;

  reserved.keep(owned.delivery.lines);
  const lease = holdLease(chat.journal, owned.turn, appended, takenAt);
  await owned.start(lease, setup, chat, ofTurnBefore);
  return { turn, live: reserved.open };
}

/** A run of this instance. */
export class OwnedRun {
  readonly runId: string;
  /** The turn with all of its facts so far, also those that are not saved yet. */
  readonly turn: Turn;
  readonly delivery: Delivery;
  readonly #done = deferred<void>();
  /** Resolves once its ending is saved, or cannot be. */
  readonly done = this.#done.promise;
  /** The chat is being deleted on purpose, so it is no failure that the ending cannot be saved. */
  isDeleted = false;
  readonly #instance: Instance;
  #lease!: Lease;

  constructor(instance: Instance, { chatId, turn, meta }: { chatId: string; turn: Turn; meta: unknown }) {
    this.#instance = instance;
    this.runId = lastRun(turn).runId;
    this.turn = copyTurn(turn);

    const { onEnd, onError } = instance.startOptions as Pick<ChatsOptions, "onEnd" | "onError">;
    const ids = { chatId, turnId: turn.id };
    const callOnEnd = async (outcome: RunOutcome) => {
      // So that `onEnd` finds the run's last step in the history. If that fails, so will the saving of the end.
      await this.#lease.save().catch(() => {});
      return endingRun.run(this, () => onEnd?.({ ...outcome, ...ids }));
    };
    this.delivery = new Delivery({
      ...instance.startOptions,
      runId: this.runId,
      meta,
      onEnd: onEnd && callOnEnd,
      onError: onError && ((error) => onError(error, { ...ids })),
    });
  }

  /**
   * Starts the first try, and sees the run to its end. Resolves once that try has started, or the run has failed to.
   * @param ofTurnBefore the facts that end the pause of the turn before, which `chat` does not have yet.
   */
  async start(lease: Lease, setup: RunSetup, chat: Snapshot, ofTurnBefore: Addition[]): Promise<void> {
    const { delivery } = this;
    this.#lease = lease;
    lease.onStop = () => void this.stop();
    lease.onLost = (error) => {
      if (!this.isDeleted) delivery.lose(error);
    };
    this.#instance.owned.set(this.runId, this);

    const tries = new Tries(withAdditions(chat, ofTurnBefore), this.turn);
    const launchContext = { ...setup, lease, delivery };
    const tryContext: TryContext = {
      lease,
      delivery,
      tries,
      start: (input) => launch(launchContext, { input, factsOfAnswer: tries.factsOfAnswer() }),
    };
    try {
      if (isResumed(this.turn)) await launchResume(launchContext, chat);
      else await tryContext.start(await tries.first());
    } catch (thrown) {
      return this.#endUnstarted(toError(thrown));
    }
    void this.#runToEnd(tryContext);
  }

  /** Resolves with whether the run ends as cancelled. */
  async stop(): Promise<boolean> {
    const isCancelled = await this.delivery.cancel("it was stopped through its chat", "cancel");
    if (isCancelled && !this.turn.isStopping) {
      // While the run's tools wind down, this tells every instance that the next message should wait.
      this.#lease.add({ type: "stop" });
      this.#lease.save().catch(() => {});
    }
    return isCancelled;
  }

  async #runToEnd(tryContext: TryContext): Promise<void> {
    const ending = await tryUntilAnswered(tryContext);
    await this.delivery.end(ending, (saving) => this.#finish(saving));
  }

  /** Ends a run that could not start, and tells the page that the calls which it was asked about have not run. */
  async #endUnstarted(error: Error): Promise<void> {
    const lastLines: Line[] = [...notRunLines(this.turn), [maskedError("run_failed")]];
    // A copy, since the lease adds later lines to the list that it is given.
    this.#lease.add({ type: "sent", lines: [...lastLines] });
    this.#lease.add({ type: "end", status: "failed", neverStarted: true });
    try {
      await this.#finish(this.#lease.save());
      this.delivery.fail(error);
    } finally {
      this.delivery.endWithoutRun(lastLines);
    }
  }

  /** Gives up the lease once the turn's end is saved, or cannot be. */
  async #finish(saved: Promise<void>): Promise<void> {
    try {
      await saved;
    } catch (thrown) {
      if (!this.isDeleted) throw thrown;
    } finally {
      this.#lease.release();
      this.#instance.owned.delete(this.runId);
      this.#done.resolve();
    }
  }
}

/** Returns a chat's turns, with these facts added to the latest. */
function withAdditions(chat: Snapshot, additions: Addition[]): TurnSource {
  const facts = additions.flatMap((addition) => addition.facts);
  if (facts.length === 0) return chat;
  const latest = copyTurn(chat.latest as Turn);
  addFacts(latest, facts);
  return withLatest(chat, latest);
}

/** For a resume that could not start: returns a `not_run` line for each call that awaited approval. */
function notRunLines(turn: Turn): Line[] {
  if (!isResumed(turn)) return [];
  const calls = interruptionsIn(turn.lines.at(-1)).filter(({ inBrowser }) => !inBrowser);
  return calls.map((call) => [{ type: "tool_output", item: nameOf(call), status: "not_run" }]);
}
