// The SDK's serialised `RunState`, as a chat stores it: with no context, and with no sandbox's environment.
import type { RunState, Usage } from "@openai/agents";
import type { AnyAgent, StreamedRun } from "../../sdk/events.js";
import { unsupportedSdk } from "../../sdk/versions.js";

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

/**
 * Checks that an SDK serialises a state with the fields that we know.
 * @throws an `UnsupportedSdkError` if it does not. What we leave out would then be stored under another name.
 */
export function checkSavedFields(state: RunState<unknown, AnyAgent>): void {
  const json: Partial<SavedState> = state.toJSON();
  const context = json.context ?? {};
  const isPresent = {
    "context.context": "context" in context,
    "context.usage": "usage" in context,
    pendingAgentToolRuns: "pendingAgentToolRuns" in json,
    sandbox: "sandbox" in json,
  };
  for (const [field, isThere] of Object.entries(isPresent)) {
    if (!isThere)
      throw unsupportedSdk(`saves a run's state without ${field}, so a pause cannot be stored safely`);
  }
}

/** Returns a paused run's state, without its input. */
export function saveState(result: StreamedRun): SavedState {
  fillOutputInfo(result);
  const { originalInput: _, ...state } = parseState(serialiseWithoutContext(result));
  return withoutEnvironment(state);
}

/** Parses the SDK's state, with each paused sub-agent's inside it, and leaves out every context. */
export function parseState(json: string): SavedState {
  const state: SavedState = JSON.parse(json);
  state.context.context = {};
  return mapSubAgentStates(state, (inner) => parseState(inner as string));
}

/** Returns a state as the text that the SDK reads. */
export function stringifyState(state: SavedState): string {
  return JSON.stringify(mapSubAgentStates(state, (inner) => stringifyState(inner as SavedState)));
}

/** The SDK cannot read its own state back if a guardrail has given no `outputInfo`. */
function fillOutputInfo(result: StreamedRun): void {
  const { inputGuardrailResults, toolInputGuardrailResults, toolOutputGuardrailResults } = result;
  for (const each of [
    ...inputGuardrailResults,
    ...toolInputGuardrailResults,
    ...toolOutputGuardrailResults,
  ]) {
    // The output is the guardrail's own object, so it is replaced and not changed.
    each.output = { ...each.output, outputInfo: each.output.outputInfo ?? null };
  }
}

/** The context need not be fit for JSON at all, so the SDK must not even see it. */
function serialiseWithoutContext({ runContext, state }: StreamedRun): string {
  const { context } = runContext;
  runContext.context = {};
  try {
    return state.toString();
  } finally {
    runContext.context = context;
  }
}

/** A sandbox's environment holds secrets. On a resume, the SDK reads it from the agent's manifest again. */
function withoutEnvironment(state: SavedState): SavedState {
  const { sandbox } = state;
  if (sandbox) {
    const sessions = [sandbox, ...Object.values(sandbox.sessionsByAgent ?? {})];
    const variables = sessions.flatMap(takeEnvironment);
    checkNoneIsLeft(sandbox, variables);
  }
  return mapSubAgentStates(state, (inner) => withoutEnvironment(inner as SavedState));
}

/** Empties a session's environment, and returns the name and value of each of its variables. */
function takeEnvironment({ sessionState }: SandboxSession): [string, unknown][] {
  const declared = sessionState?.manifest?.environment;
  if (!declared || !sessionState.providerState) throw unknownEnvironment();
  const { manifest, providerState } = sessionState;
  for (const [name, value] of Object.entries(providerState.environment ?? {})) {
    if (value === declared[name]?.value) continue;
    // The SDK does not call a function again, so that value would come back empty.
    throw new Error(
      `The pause cannot be saved without the value of the sandbox's ${name}. Give it as a string or an EnvValueReference.`,
    );
  }
  manifest.environment = {};
  if (providerState.environment) providerState.environment = {};
  return Object.entries(declared).map(([name, { value }]) => [name, value]);
}

/** Refuses a sandbox's state that has a copy of a variable in a place that we do not know. */
function checkNoneIsLeft(sandbox: object, variables: [string, unknown][]): void {
  const json = JSON.stringify(sandbox);
  for (const [name, value] of variables) {
    if (json.includes(`${JSON.stringify(name)}:${JSON.stringify(value)}`)) throw unknownEnvironment();
  }
}

function unknownEnvironment(): Error {
  return unsupportedSdk(
    "keeps a sandbox's environment where we cannot leave it out, so the pause is not stored",
  );
}

function mapSubAgentStates(state: SavedState, convert: (inner: unknown) => unknown): SavedState {
  const entries = Object.entries(state.pendingAgentToolRuns ?? {});
  const converted = entries.map(([key, inner]) => [key, convert(inner)]);
  return { ...state, pendingAgentToolRuns: Object.fromEntries(converted) };
}
