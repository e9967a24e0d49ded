import type { AnyAgent } from "../sdk/events.js";
import requiredSdk from "./required-sdk.cjs";

/** The SDK's exports. */
export type Sdk = typeof import("@openai/agents");

/**
 * Returns the build of the SDK that made `agent`. Its ESM and CommonJS builds have separate classes and defaults,
 * and loading either resets the trace processors, so one that is loaded already is tried first.
 * Without an agent, it returns that one.
 */
export async function sdkOf(agent: AnyAgent | undefined): Promise<Sdk> {
  const builds = [() => import("@openai/agents"), requiredSdk.load];
  for (const load of requiredSdk.isLoaded() ? builds.reverse() : builds) {
    const sdk = (await load()) as Sdk;
    if (!agent || agent instanceof sdk.Agent) return sdk;
  }
  throw new TypeError(
    "agent must be an Agent of the @openai/agents that is installed beside run-output-stream. Are there two copies?",
  );
}
