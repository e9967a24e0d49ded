import type { AnyAgent } from "../events.js";

/** Distinguishes a handoff from a tool by its name, which is all that the model has given while it writes the call. */
export function isHandoff(name: string, agent: AnyAgent): boolean {
  return agent.handoffs.some(
    (target) =>
      name ===
      ("toolName" in target ? target.toolName : `transfer_to_${target.name.replace(/[^a-z\d]/gi, "_")}`),
  );
}
