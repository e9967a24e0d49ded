// Starts the run that a plan asks for, and owns it up to its end.
import { AsyncLocalStorage } from "node:async_hooks";
import type { LineKeeper } from "../../lines/line-writer.js";
import type { OpenLines } from "../../lines/lines.js";
import { linesOf, type StoredRun } from "../../lines/stored-run.js";
import { maskedError } from "../../records/to-record.js";
import type { Run } from "../../run/run.js";
import { reportError, toError } from "../../sdk/errors.js";
import type { AnyAgent, StreamedRun } from "../../sdk/events.js";
import { deferred, KEEPER, type StartOptions } from "../../store/run-store.js";
import { nameOf } from "../../wire/tool-calls.js";
import { withPageResults } from "../browser-tool.js";
import { inputOf } from "../history/history.js";
import { type Addition, appendTo } from "../journal/append.js";
import { holdLease, type Lease } from "../journal/lease.js";
import type { Snapshot } from "../journal/snapshot.js";
import { type ChatRunOptions, isAgent, type Settings } from "../options.js";
import { addFacts, copyTurn, emptyTurn, type Fact, type Turn, type TurnRun } from "../turns/facts.js";
import { interruptionsIn, type Line } from "../turns/turn-lines.js";
import { answeredState } from "./pause.js";
import { type Recorder, recordRun } from "./recorder.js";
import { sdkOf } from "./sdk-build.js";

/** A run of this instance. */
export interface OwnedRun {
  /** It is ahead of the storage. */
  turn: Turn;
  /** Resolves with whether the run ends as cancelled. */
  stop(): Promise<boolean>;
  /** Resolves once its ending is saved, or cannot be. */
  done: Promise<void>;
  /** The chat is being deleted on purpose, so it is no failure that the ending cannot be saved. */
  isDeleted: boolean;
}

/** One instance of the chats. */
export interface Instance extends Settings {
  /** By run id. */
  owned: Map<string, OwnedRun>;
}

/** The run whose `onEnd` is being called. Whatever that calls must not wait for the run's end. */
export const endingRun = new AsyncLocalStorage<OwnedRun>();

/**
 * Appends a plan's facts and starts its run. All that can refuse the request comes before the append.
 * @returns the turn as the run found it, or `undefined` if another writer came first.
 */
export async function startRun(
  instance: Instance,
  chatId: string,
  chat: Snapshot,
  additions: Addition[],
  { meta = instance.startOptions.meta, ...runOptions }: ChatRunOptions,
): Promise<{ turn: Turn; live?: OpenLines | undefined } | undefined> {
  const { store, runner, startOptions } = instance;
  const latest = await chat.turn(chat.count);
  const { facts, ...addition } = additions.at(-1) as Addition;
  const isResume = facts[0]?.type === "run";
  const turn = addFacts(isResume ? copyTurn(latest as Turn) : emptyTurn(chat.count + 1), facts);
  const { runId, decisions, results } = turn.runs.at(-1) as TurnRun;
  const agent = await chooseAgent(instance, chatId, runOptions.context, turn);
  const sdk = await sdkOf(agent);
  const isUnguarded = agent.inputGuardrails.length + (runner?.config.inputGuardrails?.length ?? 0) === 0;
  const checked: Fact[] = isUnguarded && !turn.isChecked ? [{ type: "checked" }] : [];
  addFacts(turn, checked);

  const left = additions.slice(0, -1).flatMap((each) => each.facts);
  const earlier: Turn[] = (await chat.branch(turn.parent, turn.maxHistoryTurns ?? Infinity)).map((each) =>
    each === latest ? addFacts(copyTurn(each), left) : each,
  );
  const input = await chat.load(inputOf(earlier, turn));
  const running = deferred<Run | undefined>();
  const done = deferred<void>();
  let [lease, recorder, isCancelled]: [Lease?, Recorder?, boolean?] = [];
  const owned: OwnedRun = { turn: copyTurn(turn), stop, done: done.promise, isDeleted: false };

  async function stop(): Promise<boolean> {
    const run = await running.promise;
    if (!run?.abort("cancelled", "it was stopped through its chat", { reason: "cancel" }))
      return isCancelled ?? false;
    // While the run's tools wind down, this tells every instance that the next message should wait.
    lease?.add({ type: "stop" });
    lease?.save().catch(() => {});
    isCancelled = true;
    return true;
  }

  function finish(): void {
    lease?.release();
    instance.owned.delete(runId);
    running.resolve(undefined);
    done.resolve();
  }

  async function begin(): Promise<StreamedRun | undefined> {
    const takenAt = performance.now();
    const last = { ...addition, facts: [...facts, ...checked], leaseMs: instance.leaseMs };
    const appended = await appendTo(chat, additions.with(-1, last));
    if (!appended) return undefined;
    lease = holdLease(chat.journal, owned.turn, appended, takenAt);
    lease.onStop = stop;
    lease.onLost = (error) => owned.isDeleted || void running.promise.then((run) => run?.fail(error));
    instance.owned.set(runId, owned);
    recorder = recordRun(lease, {
      ...{ earlier, input },
      callModelInputFilter: runOptions.callModelInputFilter ?? runner?.config.callModelInputFilter,
      reasoningItemIdPolicy: runOptions.reasoningItemIdPolicy ?? runner?.config.reasoningItemIdPolicy,
      hasOutputGuardrails: Boolean(runner?.config.outputGuardrails?.length),
    });
    try {
      const pause = isResume ? await chat.load(latest?.end?.pause) : undefined;
      const { context } = runOptions;
      const state = pause && (await answeredState(sdk, agent, pause, { decisions, results, input, context }));
      // An owner that has been overtaken meanwhile must not start an approved tool.
      await lease.save();
      const options = { ...runOptions, callModelInputFilter: recorder.filter, stream: true } as const;
      const start = () => (runner ?? sdk).run(agent, state ?? input, options);
      return await withPageResults(results ?? [], start, state?.getInterruptions());
    } catch (thrown) {
      for (const fact of neverStarted(turn)) lease.add(fact);
      await lease.save().finally(finish);
      reportError(toError(thrown), startOptions.onError);
    }
  }

  const { onEnd } = startOptions;
  const options: StartOptions & { [KEEPER]: LineKeeper } = {
    ...startOptions,
    runId,
    meta,
    onEnd:
      onEnd &&
      (async (outcome) => {
        await recorder?.saveItems();
        return endingRun.run(owned, onEnd, Object.assign(outcome, { chatId, turnId: turn.id }));
      }),
    [KEEPER]: {
      watch(run) {
        running.resolve(run);
        recorder?.watch(run);
      },
      add: (line, delta) => recorder?.add(line, delta),
      commit: (event, line) =>
        (recorder as Recorder)
          .commit(event, line)
          .catch((thrown) => (owned.isDeleted ? undefined : Promise.reject(thrown)))
          .finally(finish),
    },
  };
  const live: StoredRun | undefined = await store.start(begin as () => Promise<StreamedRun>, options);
  return lease && (live ? { turn, live: linesOf(live)?.open } : { turn: owned.turn });
}

/** A regenerate goes on with the agent that had the turn, if the chosen agent can still hand off to that. */
async function chooseAgent({ agent }: Instance, chatId: string, context: unknown, turn: Turn) {
  const first: unknown =
    typeof agent === "function" ? await agent({ chatId, context, lastAgent: turn.lastAgent }) : agent;
  if (!isAgent(first))
    throw new TypeError(
      `The agent function must return an Agent, not ${first === null ? null : typeof first}.`,
    );
  const reachable = new Set<AnyAgent>([first]);
  for (const each of reachable) {
    if (each.name === turn.firstAgent) return each;
    for (const target of each.handoffs) reachable.add("agent" in target ? target.agent : target);
  }
  return first;
}

/** Ends a run that the SDK would not start, and tells the page that the calls which it was asked about have not run. */
function neverStarted({ lines, runs }: Turn): Fact[] {
  const asked = runs.length > 1 ? interruptionsIn(lines.at(-1)).filter(({ inBrowser }) => !inBrowser) : [];
  const notRun = asked.map((call): Line => [{ type: "tool_output", item: nameOf(call), status: "not_run" }]);
  return [
    { type: "sent", lines: [...notRun, [maskedError("run_failed")]] },
    { type: "end", status: "failed", neverStarted: true },
  ];
}
