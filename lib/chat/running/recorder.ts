// Turns what a run does into its turn's facts.
import { setImmediate as nextTurn } from "node:timers/promises";
import type { AgentInputItem, CallModelInputFilter, RunConfig } from "@openai/agents";
import type { LineKeeper } from "../../lines/line-writer.js";
import { maskedError } from "../../records/to-record.js";
import type { Ending } from "../../run/outcome.js";
import type { Run } from "../../run/run.js";
import { codeOf } from "../../sdk/error-codes.js";
import { isInputChecked, mayBeCheckingOutput } from "../../sdk/private-members.js";
import { RESULT_UNKNOWN } from "../../sdk/tools/lost-outputs.js";
import { deferred } from "../../store/run-store.js";
import { blameFor, isOutage, lacksResults } from "../history/blame.js";
import { cleanItems } from "../history/clean-items.js";
import { isResult, withNotes } from "../history/history.js";
import type { Lease } from "../journal/lease.js";
import type { RunEnd, Turn } from "../turns/facts.js";
import { type Line, parseLine } from "../turns/turn-lines.js";
import { nameApprovals, type Pause, toPause } from "./pause.js";
import { itemCollector, withoutLooseReasoning } from "./step-items.js";

/** What the recorder must know of its run's setting. */
export interface Setting extends Partial<Pick<RunConfig, "callModelInputFilter" | "reasoningItemIdPolicy">> {
  earlier: Turn[];
  input: AgentInputItem[];
  hasOutputGuardrails: boolean;
}

/** Records one run. */
export interface Recorder extends LineKeeper {
  /** Goes to the SDK. It makes each model request wait until the step before is saved. */
  filter: CallModelInputFilter;
  /** Saves the run's last step, so that `onEnd` finds it in the history. */
  saveItems(): Promise<void>;
}

/** A run's ending, with the calls that it has paused on. */
type Ended = RunEnd & { approvals?: Pause["approvals"] };

/** Returns the recorder of the run that holds `lease`. */
export function recordRun(lease: Lease, setting: Setting): Recorder {
  const { turn } = lease;
  const [isResumed, answers] = [turn.runs.length > 1, turn.asked];
  const watched = deferred<void>();
  let run: Run;
  let collect: ReturnType<typeof itemCollector>;
  /** How many of the SDK's responses the turn has. */
  let responseCount = 0;
  let requests = 0;
  /** A model request has been made, and its response is not in the turn yet. */
  let isRequesting = false;
  let isSaveDue = false;
  let end: Promise<Ended>;

  function noteInputChecked(): void {
    if (!turn.isChecked && isInputChecked(run.result)) lease.add({ type: "checked" });
  }

  /** Adds the items that the SDK has made since the last call. */
  function takeItems(change = (items: AgentInputItem[]) => items): void {
    const { result } = run;
    noteInputChecked();
    const items = collect(turn.steps.at(-1));
    if (items.length === 0 && (!isRequesting || result.rawResponses.length === responseCount)) return;
    [responseCount, isRequesting] = [result.rawResponses.length, false];
    lease.add({ type: "items", items: change(items) });
  }

  /** The SDK starts a tool without waiting for us, so its call is saved as soon as the response has been read. */
  function saveCalls(): void {
    isSaveDue = false;
    if (turn.end || mayBeCheckingOutput(run.result)) return;
    takeItems();
    lease.save().catch(() => {});
  }

  /** An answer that the output guardrails have not passed stays out of the history, be it a message or a tool's result. */
  function withoutAnswer(items: AgentInputItem[]): AgentInputItem[] {
    if (!isResult(items.at(-1))) return items.filter(({ type }) => type !== "message");
    const saved = turn.steps.at(-1)?.items ?? [];
    return withNotes([...saved, ...items], RESULT_UNKNOWN).slice(saved.length);
  }

  function takeEnding(ending: Ending): Ended {
    const { result } = run;
    const { name: agent, outputGuardrails } = result.state.currentAgent;
    if (ending.status === "completed") {
      takeItems();
      if (ending.event.interruptions.length === 0) return { status: "completed", agent };
      const approvals = nameApprovals(
        ending.event,
        answers?.decisions?.length ? [] : (answers?.approvals ?? []),
      );
      return { status: "completed", agent, approvals };
    }
    const isGuarded = setting.hasOutputGuardrails || outputGuardrails.length > 0;
    takeItems(isGuarded && mayBeCheckingOutput(result) ? withoutAnswer : undefined);
    const code = codeOf(ending.error);
    const isRequestFailure = isRequesting && result.error !== null && turn.isChecked;
    if (
      isRequestFailure &&
      (code === "request_rejected" || (code === "run_failed" && !isOutage(ending.error)))
    )
      lease.add({ type: "blame", ...blameFor([...setting.earlier, turn], code === "request_rejected") });
    return {
      status: ending.status === "failed" ? "failed" : "cancelled",
      agent,
      isBlocked: result.inputGuardrailResults.some(({ output }) => output.tripwireTriggered) || undefined,
      isWithdrawn: code === "guardrail_tripped" || undefined,
    };
  }

  const filter: CallModelInputFilter = async (request) => {
    const hasStepBefore = requests++ > 0 || isResumed;
    if (hasStepBefore) {
      // By the next turn of the event loop, the SDK's stream has been read up to here.
      await watched.promise.then(() => nextTurn());
      takeItems();
    }
    let modelData = { ...request.modelData, input: withoutLooseReasoning(turn, request.modelData.input) };
    const isFiltered = (hasStepBefore && lacksResults(turn.steps.at(-1), modelData.input)) || undefined;
    lease.add({ type: "step", agent: request.agent.name, isFiltered });
    if (hasStepBefore) await lease.save();
    const { callModelInputFilter: own } = setting;
    if (own) {
      const input = cleanItems(modelData.input);
      modelData = await own({
        ...request,
        modelData: { ...modelData, input: own.preserveInputIdentity ? input : structuredClone(input) },
      });
    }
    isRequesting = true;
    // The SDK says what is wrong with any other result.
    return Array.isArray(modelData?.input) ? { ...modelData, input: cleanItems(modelData.input) } : modelData;
  };
  // This filter changes no item in place, so the SDK need not copy them all for it.
  filter.preserveInputIdentity = true;

  return {
    filter,
    watch(given) {
      run = given;
      if (isResumed) responseCount = run.result.rawResponses.length;
      collect = itemCollector(run, isResumed, setting.reasoningItemIdPolicy);
      watched.resolve();
      run.listen(({ type }) => {
        if (type === "text_delta" || !lease.check() || type !== "tool_call" || isSaveDue) return;
        isSaveDue = true;
        setImmediate(saveCalls);
      });
      end = run.ended.then(takeEnding);
      end.catch(() => {});
    },
    add(line, delta) {
      noteInputChecked();
      lease.add({ type: "sent", lines: [delta ?? parseLine(line)] });
    },
    saveItems: () => end.then(lease.save).catch(() => {}),
    async commit(event, lastLine) {
      const { approvals, ...ended } = await end;
      const finish = (line: Line | undefined, pause?: Pause) => {
        if (line) lease.add({ type: "sent", lines: [line] });
        lease.add({ type: "end", ...ended, ...(pause ? { pause } : { abandoned: approvals }) });
        return lease.save();
      };
      let pause: Pause | undefined;
      try {
        // A pause that `onEnd` or the log has turned into an error is never shown.
        if (approvals && event.type === "completed") pause = toPause(run.result, approvals, setting.input);
      } catch (thrown) {
        await finish([maskedError("run_failed")]);
        throw thrown;
      }
      await finish(lastLine && parseLine(lastLine), pause);
    },
  };
}
