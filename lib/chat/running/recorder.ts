// Turns what one run of the SDK does into its turn's facts.
import { setImmediate as nextLoopTurn } from "node:timers/promises";
import type { AgentInputItem, CallModelInputFilter, RunConfig } from "@openai/agents";
import { maskedError } from "../../records/to-record.js";
import type { Ending } from "../../run/outcome.js";
import type { Run } from "../../run/run.js";
import { codeOf } from "../../sdk/error-codes.js";
import type { LastEvent, LiveEvent, RunEvent } from "../../sdk/events.js";
import { isInputChecked, mayBeCheckingOutput } from "../../sdk/private-members.js";
import { RESULT_UNKNOWN } from "../../sdk/tools/lost-outputs.js";
import { deferred } from "../../store/deferred.js";
import { cleanItems } from "../history/clean-items.js";
import { isResult, withNotes } from "../history/items.js";
import type { Lease } from "../journal/lease.js";
import { type Fact, isResumed, type RunEnd, type Turn } from "../turns/facts.js";
import { type Line, parseLine } from "../turns/turn-lines.js";
import { nameApprovals, type Pause, toPause } from "./pause.js";
import { itemCollector, lacksResults, withoutLooseReasoning } from "./step-items.js";

/** What a recorder must know of its run. */
export interface RecorderOptions {
  input: AgentInputItem[];
  /** The facts to add once the model has begun to answer. A resumed run has none, since its turn was answered. */
  factsOfAnswer: Fact[];
  /** The user's own filter. */
  callModelInputFilter: CallModelInputFilter | undefined;
  reasoningItemIdPolicy: RunConfig["reasoningItemIdPolicy"];
  hasRunnerOutputGuardrails: boolean;
}

/** A run's ending, with the calls that it has paused on. */
type Ended = RunEnd & { approvals?: Pause["approvals"] };

/** The model's words. Another try may follow them as long as the page has been sent none: see `isUnanswered`. */
const WORDS = new Set<RunEvent["type"]>(["text_delta", "reasoning_delta", "citation"]);
/** These come with a request that fails too, so they do not show that the model has begun to answer. */
const BOOKKEEPING = new Set<RunEvent["type"]>(["step_start", "message_start", "model_request"]);

/** Records one run of the SDK. Give `filter` to the SDK, and then call `watch`, `noteEnding` and `commit`. */
export class Recorder {
  /** It makes each model request wait until the step before is saved, and cleans that request's items. */
  readonly filter: CallModelInputFilter;
  readonly #lease: Lease;
  readonly #options: RecorderOptions;
  readonly #isResumed: boolean;
  /** The pause that this run goes on from. */
  readonly #asked: Turn["asked"];
  /** Resolves once `watch` has been called. The SDK can call `filter` before that. */
  readonly #watched = deferred<void>();
  /** Set by `noteEnding`. */
  #ended!: Promise<Ended>;
  #run!: Run;
  #collectItems!: ReturnType<typeof itemCollector>;
  #hasRequested = false;
  /** A model request has been made, and its response is not in the turn yet. */
  #awaitsResponse = false;
  /** How many of the SDK's responses the turn has. */
  #responseCount = 0;
  /** A call of `#saveCalls` is scheduled. */
  #isSaveDue = false;
  /** The page has been sent a part of the answer, or a tool has been called. */
  #isAnswered: boolean;
  #hasWords = false;

  constructor(lease: Lease, options: RecorderOptions) {
    this.#lease = lease;
    this.#options = options;
    this.#isResumed = isResumed(lease.turn);
    this.#isAnswered = this.#isResumed;
    this.#asked = lease.turn.asked;
    this.filter = (request) => this.#beforeRequest(request);
    // It changes no item in place, so the SDK need not copy them all for it.
    this.filter.preserveInputIdentity = true;
  }

  /** Begins to record the run. */
  watch(run: Run): void {
    this.#run = run;
    if (this.#isResumed) this.#responseCount = run.result.rawResponses.length;
    this.#collectItems = itemCollector(run, this.#isResumed, this.#options.reasoningItemIdPolicy);
    this.#watched.resolve();
    run.listen((event) => this.#onEvent(event));
  }

  /** Adds a line that the page is sent, which `event` has given. */
  addLine(line: Line, event: LiveEvent): void {
    this.noteInputChecked();
    if (!this.#isAnswered && event.type !== "model_request") this.#noteAnswered();
    this.#lease.add({ type: "sent", lines: [line] });
  }

  /** Notes that the input guardrails have passed the message, if they have. */
  noteInputChecked(): void {
    if (!this.#lease.turn.isChecked && isInputChecked(this.#run.result)) this.#lease.add({ type: "checked" });
  }

  /**
   * Returns whether a run has ended before its model began to answer, so that another try repeats nothing.
   * A model may think before it refuses, so those words count only if the page was sent them.
   */
  isUnanswered(ending: Ending): boolean {
    if (this.#isAnswered || ending.status === "completed") return false;
    return !this.#hasWords || codeOf(ending.error) === "refused";
  }

  /** Adds the run's last items. No try follows this run. */
  noteEnding(ending: Ending): void {
    if (!this.isUnanswered(ending)) this.#noteAnswered();
    this.#ended = this.#takeEnding(ending);
    // `commit` reports that error.
    this.#ended.catch(() => {});
  }

  /** Saves the turn's end, with the pause if there is one. @param lastLine is unset if `map` has dropped it. */
  async commit(event: LastEvent, lastLine: string | undefined): Promise<void> {
    const ended = await this.#ended;
    let pause: Pause | undefined;
    try {
      // A pause that `onEnd` or the log has turned into an error is never shown.
      if (ended.approvals && event.type === "completed") {
        pause = toPause(this.#run.result, ended.approvals, this.#options.input);
      }
    } catch (thrown) {
      await this.#saveEnd(ended, [maskedError("run_failed")]);
      throw thrown;
    }
    await this.#saveEnd(ended, lastLine ? parseLine(lastLine) : undefined, pause);
  }

  #saveEnd({ approvals, ...end }: Ended, lastLine: Line | undefined, pause?: Pause): Promise<void> {
    if (lastLine) this.#lease.add({ type: "sent", lines: [lastLine] });
    if (pause) this.#lease.add({ type: "end", ...end, pause });
    else this.#lease.add({ type: "end", ...end, abandoned: approvals });
    return this.#lease.save();
  }

  #onEvent({ type }: RunEvent): void {
    if (WORDS.has(type)) this.#hasWords = true;
    else if (!BOOKKEEPING.has(type)) this.#noteAnswered();
    if (type === "text_delta") return;
    // If the lease has run out, this ends the run before a tool can start.
    const holdsLease = this.#lease.check();
    if (holdsLease && type === "tool_call" && !this.#isSaveDue) {
      this.#isSaveDue = true;
      setImmediate(() => this.#saveCalls());
    }
  }

  #noteAnswered(): void {
    if (this.#isAnswered) return;
    this.#isAnswered = true;
    for (const fact of this.#options.factsOfAnswer) this.#lease.add(fact);
  }

  /** The SDK starts a tool without waiting for us, so its call is saved as soon as the response has been read. */
  #saveCalls(): void {
    this.#isSaveDue = false;
    if (this.#lease.turn.end || mayBeCheckingOutput(this.#run.result)) return;
    this.#takeItems();
    this.#lease.save().catch(() => {});
  }

  async #beforeRequest(request: Parameters<CallModelInputFilter>[0]): Promise<ModelData> {
    const { turn } = this.#lease;
    // The first request of a new turn has nothing to wait for, since its message is saved.
    const hasStepBefore = this.#hasRequested || this.#isResumed;
    this.#hasRequested = true;
    if (hasStepBefore) {
      await this.#watched.promise;
      // By the next turn of the event loop, the SDK's stream has been read up to here.
      await nextLoopTurn();
      this.#takeItems();
    }
    const input = withoutLooseReasoning(turn, request.modelData.input);
    const isFiltered = hasStepBefore && lacksResults(turn.steps.at(-1), input);
    this.#lease.add({ type: "step", agent: request.agent.name, isFiltered: isFiltered || undefined });
    if (hasStepBefore) await this.#lease.save();

    let modelData = { ...request.modelData, input: cleanItems(input) };
    const { callModelInputFilter } = this.#options;
    if (callModelInputFilter) modelData = await applyFilter(callModelInputFilter, { ...request, modelData });
    this.#awaitsResponse = true;
    return modelData;
  }

  /** Adds the items that the SDK has made since the last call. @param change gives the items to add in their place. */
  #takeItems(change = (items: AgentInputItem[]) => items): void {
    this.noteInputChecked();
    const items = this.#collectItems(this.#lease.turn.steps.at(-1));
    const responseCount = this.#run.result.rawResponses.length;
    const hasNewResponse = this.#awaitsResponse && responseCount > this.#responseCount;
    if (items.length === 0 && !hasNewResponse) return;
    this.#responseCount = responseCount;
    this.#awaitsResponse = false;
    this.#lease.add({ type: "items", items: change(items) });
  }

  /** Does all of its work at once. It is async only so that an error is kept for `commit`. */
  async #takeEnding(ending: Ending): Promise<Ended> {
    const { result } = this.#run;
    const { name: agent, outputGuardrails } = result.state.currentAgent;
    if (ending.status === "completed") {
      this.#takeItems();
      if (ending.event.interruptions.length === 0) return { status: "completed", agent };
      return { status: "completed", agent, approvals: nameApprovals(ending.event, this.#undecided()) };
    }
    const isGuarded = this.#options.hasRunnerOutputGuardrails || outputGuardrails.length > 0;
    if (isGuarded && mayBeCheckingOutput(result)) this.#takeItems((items) => this.#withoutAnswer(items));
    else this.#takeItems();
    return {
      status: ending.status === "failed" ? "failed" : "cancelled",
      agent,
      isBlocked: result.inputGuardrailResults.some(({ output }) => output.tripwireTriggered) || undefined,
      isWithdrawn: codeOf(ending.error) === "guardrail_tripped" || undefined,
    };
  }

  /** Returns the calls that keep their approval ids: those of the pause before, unless a decision has resumed it. */
  #undecided(): Pause["approvals"] {
    if (!this.#asked || this.#asked.decisions?.length) return [];
    return this.#asked.approvals;
  }

  /** An answer that the output guardrails have not passed stays out of the history, be it a message or a tool's result. */
  #withoutAnswer(items: AgentInputItem[]): AgentInputItem[] {
    if (!isResult(items.at(-1))) return items.filter(({ type }) => type !== "message");
    const saved = this.#lease.turn.steps.at(-1)?.items ?? [];
    return withNotes([...saved, ...items], RESULT_UNKNOWN).slice(saved.length);
  }
}

type ModelData = Awaited<ReturnType<CallModelInputFilter>>;

/** Calls the user's filter as the SDK would, and cleans what it gives. */
async function applyFilter(filter: CallModelInputFilter, request: Parameters<CallModelInputFilter>[0]) {
  const { input } = request.modelData;
  const modelData = {
    ...request.modelData,
    input: filter.preserveInputIdentity ? input : structuredClone(input),
  };
  const filtered = await filter({ ...request, modelData });
  // The SDK says what is wrong with any other result.
  return Array.isArray(filtered?.input) ? { ...filtered, input: cleanItems(filtered.input) } : filtered;
}
