import type { AnyAgent } from "../../sdk/events.js";
import { checkMembers } from "../../sdk/private-members.js";
import requiredSdk from "./required-sdk.cjs";
import { checkSavedFields } from "./saved-state.js";

/** The SDK's exports. */
export type Sdk = typeof import("@openai/agents");

/** By the class of an agent. */
const builds = new WeakMap<object, Sdk>();

/**
 * Returns the build of the SDK that made `agent`. Its ESM and CommonJS builds have separate classes and defaults,
 * and loading either resets the trace processors, so one that is loaded already is tried first.
 * Without an agent, it returns that one.
 * @throws an `UnsupportedSdkError` if a chat cannot keep its promises on the agent's SDK.
 */
export async function sdkOf(agent: AnyAgent | undefined): Promise<Sdk> {
  const known = agent && builds.get(agent.constructor);
  if (known) return known;
  const importSdk = () => import("@openai/agents");
  const loaders = requiredSdk.isLoaded() ? [requiredSdk.load, importSdk] : [importSdk, requiredSdk.load];
  for (const load of loaders) {
    const sdk = (await load()) as Sdk;
    if (!agent) return sdk;
    if (!(agent instanceof sdk.Agent)) continue;
    checkSdk(sdk);
    builds.set(agent.constructor, sdk);
    return sdk;
  }
  throw new TypeError(
    "agent must be an Agent of the @openai/agents that is installed beside run-output-stream. Are there two copies?",
  );
}

/** Checks a run that is never started, so that a chat refuses its request before it has stored anything. */
function checkSdk({ Agent, RunContext, RunState, StreamedRunResult }: Sdk): void {
  const agent: AnyAgent = new Agent({ name: "check" });
  const state = new RunState<unknown, AnyAgent>(new RunContext({}), "", agent, 1);
  checkMembers(new StreamedRunResult({ state }));
  checkSavedFields(state);
}
