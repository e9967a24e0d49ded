import type { AnyAgent } from "../events.js";

/** Distinguishes a handoff from a tool by its name, which is all that the model has given while it writes the call. */
export function isHandoff(name: string, agent: AnyAgent): boolean {
  return agent.handoffs.some((target) => toolNameOf(target) === name);
}

/** A handoff that is given as a bare agent gets the SDK's default name. */
function toolNameOf(target: AnyAgent["handoffs"][number]): string {
  if ("toolName" in target) return target.toolName;
  return `transfer_to_${target.name.replace(/[^a-z\d]/gi, "_")}`;
}
