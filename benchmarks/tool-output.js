import { once } from "node:events";
import { createNdjsonTransform } from "run-output-stream";
import { cpuRatios } from "./harness.js";

/** A tool's output of 100,000 five-field rows through the Transform, against `JSON.stringify` of the same event. */
export async function toolOutput() {
  const toEvent = (when) => ({
    type: "tool_output",
    item: { callId: "c1", name: "query", kind: "function" },
    output: Array.from({ length: 100_000 }, (_, id) => ({
      id,
      name: `Customer ${id}`,
      total: id / 4,
      paid: id % 3 === 0,
      when: when(id),
    })),
  });
  const rows = [];
  for (const [name, event] of [
    ["100,000 rows", toEvent((id) => `2026-01-${id % 28}`)],
    ["100,000 rows with a BigInt each", toEvent(BigInt)],
  ]) {
    const replacer = name.includes("BigInt")
      ? (_key, value) => (typeof value === "bigint" ? String(value) : value)
      : undefined;
    const { baselineMs, ratios } = await cpuRatios(
      { ours: () => once(createNdjsonTransform().end(event).resume(), "end") },
      () => JSON.stringify(event, replacer),
      21,
    );
    rows.push([
      `the Transform: ${name}`,
      `${ratios.ours.toFixed(2)} × JSON.stringify (${baselineMs.toFixed(0)} ms)`,
    ]);
  }
  return rows;
}
