// Has the SDK start one run: a try of a new turn, or the run that goes on from a pause.
import type { RunState } from "@openai/agents";
import type { AnyAgent } from "../../sdk/events.js";
import { withPageResults } from "../browser-tool.js";
import { inputOfPause } from "../history/history.js";
import type { Lease } from "../journal/lease.js";
import type { Snapshot } from "../journal/snapshot.js";
import { type ChatRunOptions, isAgent, type Settings } from "../options.js";
import { lastRun, type Turn } from "../turns/facts.js";
import type { Delivery } from "./delivery.js";
import { answeredState, type Pause } from "./pause.js";
import { Recorder, type RecorderOptions } from "./recorder.js";
import { type Sdk, sdkOf } from "./sdk-build.js";

/** What every try of a run starts with. */
export interface RunSetup extends Pick<Settings, "runner"> {
  sdk: Sdk;
  agent: AnyAgent;
  runOptions: Omit<ChatRunOptions, "meta">;
  hasInputGuardrails: boolean;
}

/** A setup, with the lease that saves its tries and the delivery that sends them. */
export interface LaunchContext extends RunSetup {
  lease: Lease;
  delivery: Delivery;
}

/** What one run of the SDK starts from. */
interface SdkStart extends Pick<RecorderOptions, "input" | "factsOfAnswer"> {
  /** For a resume: the paused state, with the user's answers. The SDK is given this in place of `input`. */
  state?: RunState<unknown, AnyAgent>;
}

/** Chooses a turn's agent. @throws what the user's function throws, and a TypeError if that gives no agent. */
export async function chooseSetup(
  { agent: choose, runner }: Settings,
  chatId: string,
  { lastAgent, firstAgent }: Turn,
  runOptions: RunSetup["runOptions"],
): Promise<RunSetup> {
  const { context } = runOptions;
  const chosen: unknown =
    typeof choose === "function" ? await choose({ chatId, context, lastAgent }) : choose;
  if (!isAgent(chosen)) {
    const type = chosen === null ? "null" : typeof chosen;
    throw new TypeError(`The agent function must return an Agent, not ${type}.`);
  }
  // A regenerate goes on with the agent that had the turn, if the chosen agent can still hand off to that.
  const agent = findReachable(chosen, firstAgent) ?? chosen;
  const hasInputGuardrails =
    agent.inputGuardrails.length > 0 || Boolean(runner?.config.inputGuardrails?.length);
  return { sdk: await sdkOf(agent), agent, runner, runOptions, hasInputGuardrails };
}

/** Starts the run that goes on from the pause of the chat's latest turn. */
export async function launchResume(launchContext: LaunchContext, chat: Snapshot): Promise<void> {
  const { sdk, agent, runOptions, lease } = launchContext;
  const { turn } = lease;
  const { decisions, results } = lastRun(turn);
  const input = await inputOfPause(chat, turn);
  // The recorder compares the turn's steps with the SDK's items, so they must have their real values.
  const loaded = await chat.load({ pause: chat.latest?.end?.pause as Pause, steps: turn.steps });
  turn.steps = loaded.steps;
  const answers = { decisions, results, input, context: runOptions.context };
  const state = await answeredState(sdk, agent, loaded.pause, answers);
  return launch(launchContext, { input, factsOfAnswer: [], state });
}

/** Starts one run of the SDK, and gives it to the delivery. */
export async function launch(
  { sdk, agent, runner, runOptions, lease, delivery }: LaunchContext,
  { input, factsOfAnswer, state }: SdkStart,
): Promise<void> {
  const recorder = new Recorder(lease, {
    input,
    factsOfAnswer,
    callModelInputFilter: runOptions.callModelInputFilter ?? runner?.config.callModelInputFilter,
    reasoningItemIdPolicy: runOptions.reasoningItemIdPolicy ?? runner?.config.reasoningItemIdPolicy,
    hasRunnerOutputGuardrails: Boolean(runner?.config.outputGuardrails?.length),
  });
  // This rejects if the lease is lost. An owner without its lease must not start an approved tool.
  await lease.save();
  // Nor may one that has been stopped. The SDK starts such a tool before we have a run to cancel.
  const signal = delivery.isHalted ? AbortSignal.abort() : runOptions.signal;
  const options = { ...runOptions, signal, callModelInputFilter: recorder.filter, stream: true } as const;
  const start = () => (runner ?? sdk).run(agent, state ?? input, options);
  const { results = [] } = lastRun(lease.turn);
  const result = await withPageResults(results, start, state?.getInterruptions());
  delivery.read(result, recorder);
}

/** Returns the agent of this name, if it is `first` or a chain of handoffs leads to it. */
function findReachable(first: AnyAgent, name: string | undefined): AnyAgent | undefined {
  const reachable = new Set<AnyAgent>([first]);
  for (const agent of reachable) {
    if (agent.name === name) return agent;
    for (const target of agent.handoffs) reachable.add("agent" in target ? target.agent : target);
  }
  return undefined;
}
