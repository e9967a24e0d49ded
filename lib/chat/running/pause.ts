import { randomUUID } from "node:crypto";
import type { AgentInputItem, RunState, Usage } from "@openai/agents";
import type { AnyAgent, CompletedEvent, StreamedRun } from "../../sdk/events.js";
import { isBrowserCall } from "../../sdk/tools/browser-calls.js";
import { readCall } from "../../sdk/tools/tool-items.js";
import type { Answers } from "../turns/facts.js";
import type { Sdk } from "./sdk-build.js";

/** The fields of the SDK's serialised state that we change. */
export interface SavedState {
  originalInput?: unknown;
  context: { context: unknown; usage: ConstructorParameters<typeof Usage>[0] };
  /** Each paused sub-agent's own state. The SDK has these as JSON text. */
  pendingAgentToolRuns?: Record<string, unknown>;
  sandbox?: SandboxSession & { sessionsByAgent?: Record<string, SandboxSession> };
}

interface SandboxSession {
  sessionState: {
    manifest: { environment?: Record<string, { value?: unknown }> };
    providerState: { environment?: Record<string, unknown> };
  };
}

/** A run that awaits approvals or the page's results, as it is stored. */
export interface Pause {
  /** The SDK's state, without its context. It has no `originalInput` either, unless it comes from chat format 1. */
  state: SavedState;
  /** Only where a handoff's filter has changed the turn's input. A number is the position of one of its items. */
  input?: (AgentInputItem | number)[] | string | undefined;
  /** The state's interruptions, in order. */
  approvals: {
    callId: string;
    name?: string | undefined;
    approvalId?: string | undefined;
    inBrowser?: true;
  }[];
}

/**
 * Gives each call of a pause that needs a decision its `approvalId`, and returns all of its calls.
 * @param asked the approvals that keep their ids, since no decision has come since they were asked for.
 */
export function nameApprovals(
  { interruptions }: CompletedEvent,
  asked: Pause["approvals"],
): Pause["approvals"] {
  const unused = [...asked];
  return interruptions.map((item) => {
    const { callId = "", name } = readCall(item.rawItem as AgentInputItem) ?? {};
    if (isBrowserCall(item)) return { callId, name, inBrowser: true };
    const at = unused.findIndex((each) => each.callId === callId && each.name === name);
    item.approvalId = (at < 0 ? undefined : unused.splice(at, 1)[0]?.approvalId) ?? randomUUID();
    return { callId, name, approvalId: item.approvalId };
  });
}

/** Returns what is stored of a paused run. @param input the turn's input, which the journal has already. */
export function toPause(result: StreamedRun, approvals: Pause["approvals"], input: AgentInputItem[]): Pause {
  // The SDK cannot read its own state back if a guardrail has given no `outputInfo`.
  for (const each of [
    ...result.inputGuardrailResults,
    ...result.toolInputGuardrailResults,
    ...result.toolOutputGuardrailResults,
  ])
    Object.assign(each, { output: { ...each.output, outputInfo: each.output.outputInfo ?? null } });
  // The context need not be fit for JSON at all.
  const { runContext } = result;
  const { context } = runContext;
  runContext.context = {};
  try {
    const { originalInput: _, ...state } = parseState(result.state.toString());
    return { state: withoutEnvironment(state), input: changedInput(result.input, input), approvals };
  } finally {
    runContext.context = context;
  }
}

/** Returns the state to resume, with the answers given and with the context of the request that gave them. */
export async function answeredState(
  sdk: Sdk,
  agent: AnyAgent,
  { state: saved, input: changed, approvals }: Pause,
  { decisions, results, input, context }: Answers & { input: AgentInputItem[]; context: unknown },
): Promise<RunState<unknown, AnyAgent>> {
  const runContext = context instanceof sdk.RunContext ? context : new sdk.RunContext(context);
  // The SDK does not restore the usage. A context that has some is one that the user carries from run to run.
  if (runContext.usage.requests === 0) runContext.usage.add(new sdk.Usage(saved.context.usage));
  const originalInput = Array.isArray(changed)
    ? changed.map((item) => (typeof item === "number" ? input[item] : item))
    : (changed ?? input);
  const state = await sdk.RunState.fromStringWithContext(
    agent,
    stringifyState({ originalInput, ...saved }),
    runContext,
  );
  for (const [index, item] of state.getInterruptions().entries()) {
    const { approvalId, callId, inBrowser } = approvals[index] as Pause["approvals"][number];
    const decision = decisions?.find((each) => each.approvalId === approvalId);
    if (inBrowser ? results?.some((each) => each.callId === callId) : decision?.approved) state.approve(item);
    else if (decision) state.reject(item, { message: decision.reason });
  }
  return state;
}

/** Parses the SDK's state, with each paused sub-agent's inside it, and leaves out every context. */
export function parseState(json: string): SavedState {
  const state: SavedState = JSON.parse(json);
  state.context.context = {};
  return withInner(state, (inner) => parseState(inner as string));
}

/** A sandbox's environment holds secrets. On a resume, the SDK reads it from the agent's manifest again. */
function withoutEnvironment(state: SavedState): SavedState {
  const { sandbox } = state;
  for (const { sessionState } of sandbox ? [sandbox, ...Object.values(sandbox.sessionsByAgent ?? {})] : []) {
    const { manifest, providerState } = sessionState;
    for (const [name, value] of Object.entries(providerState.environment ?? {})) {
      // The SDK does not call a function again, so that value would come back empty.
      if (value === manifest.environment?.[name]?.value) continue;
      throw new Error(
        `The pause cannot be saved without the value of the sandbox's ${name}. Give it as a string or an EnvValueReference.`,
      );
    }
    manifest.environment = {};
    providerState.environment &&= {};
  }
  return withInner(state, (inner) => withoutEnvironment(inner as SavedState));
}

function stringifyState(state: SavedState): string {
  return JSON.stringify(withInner(state, (inner) => stringifyState(inner as SavedState)));
}

function withInner(state: SavedState, convert: (inner: unknown) => unknown): SavedState {
  const inner = Object.entries(state.pendingAgentToolRuns ?? {}).map(([key, each]) => [key, convert(each)]);
  return { ...state, pendingAgentToolRuns: Object.fromEntries(inner) };
}

function changedInput(actual: string | AgentInputItem[], input: AgentInputItem[]): Pause["input"] {
  if (typeof actual === "string") return actual;
  const [texts, actualTexts] = [input, actual].map((items) => items.map((item) => JSON.stringify(item))) as [
    string[],
    string[],
  ];
  if (actual.length === input.length && actualTexts.every((text, at) => text === texts[at])) return undefined;
  const positions = new Map(texts.map((text, at) => [text, at]));
  return actual.map((item, at) => positions.get(actualTexts[at] as string) ?? item);
}
