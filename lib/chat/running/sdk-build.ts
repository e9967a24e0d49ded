import type { AnyAgent } from "../../sdk/events.js";
import requiredSdk from "./required-sdk.cjs";

/** The SDK's exports. */
export type Sdk = typeof import("@openai/agents");

/** By the class of an agent. */
const builds = new WeakMap<object, Sdk>();

/**
 * Returns the build of the SDK that made `agent`. Its ESM and CommonJS builds have separate classes and defaults,
 * and loading either resets the trace processors, so one that is loaded already is tried first.
 * Without an agent, it returns that one.
 */
export async function sdkOf(agent: AnyAgent | undefined): Promise<Sdk> {
  const known = agent && builds.get(agent.constructor);
  if (known) return known;
  const loaders = [() => import("@openai/agents"), requiredSdk.load];
  for (const load of requiredSdk.isLoaded() ? loaders.reverse() : loaders) {
    const sdk = (await load()) as Sdk;
    if (!agent) return sdk;
    if (agent instanceof sdk.Agent) return builds.set(agent.constructor, sdk).get(agent.constructor) as Sdk;
  }
  throw new TypeError(
    "agent must be an Agent of the @openai/agents that is installed beside run-output-stream. Are there two copies?",
  );
}
