import fc from "fast-check";
import { reportProgress } from "run-output-stream";
import {
  ask,
  call,
  emit,
  fail,
  makeAgent,
  makeTool,
  nextTurn,
  stream,
  subAgent,
  tripwire,
} from "./script.js";

const text = fc.string({ unit: "binary", minLength: 1, maxLength: 5 });
const step = fc.oneof(
  text,
  text.map((delta) => emit({ type: "model", event: { type: "response.reasoning_text.delta", delta } })),
  fc.constant(emit({ type: "model", event: { type: "source", url: "https://example.com/" } })),
  fc.constant(nextTurn),
);
const turn = fc.record({
  steps: fc.array(step, { maxLength: 5 }),
  tools: fc.array(fc.constantFrom("works", "throws", "helper", "asks"), { minLength: 1, maxLength: 3 }),
});
const flags = [
  "AgentUpdates",
  "ToolCalls",
  "ToolOutputs",
  "Reasoning",
  "MessageStarts",
  "Citations",
  "ToolProgress",
];

/** A plan of a run, with a choice of options. */
export const runPlans = fc.record({
  turns: fc.array(turn, { maxLength: 3 }),
  ending: fc.constantFrom("completes", "completes", "fails", "trips"),
  options: fc.record(Object.fromEntries(flags.map((flag) => [`emit${flag}`, fc.boolean()]))),
});

export const startPlan = (plan) => stream(agentOfPlan(plan));

export function agentOfPlan({ turns, ending }) {
  const works = makeTool(
    "works",
    (_args, _context, details) => reportProgress(details, { percent: 50 }) ?? "ok",
  );
  // One model plays the helper for every call, in whatever order they ask.
  const helper = subAgent(
    "helper",
    Array.from({ length: 20 }, (_, n) => (n % 3 ? ["Hm."] : [call("works", `h${n}`)])),
    { tools: [works] },
  );
  const tools = [
    works,
    helper,
    makeTool("throws", fail(new Error("no"))),
    makeTool("asks", undefined, { needsApproval: true }),
  ];
  const scripts = turns.map(({ steps, tools: names }, index) => [
    ...steps,
    ...names.map((name, n) => ask(name, `c${index}.${n}`)),
  ]);
  const last = ["The end.", ...(ending === "fails" ? [fail(new Error("boom"))] : [])];
  return makeAgent([...scripts, last], { tools, outputGuardrails: ending === "trips" ? tripwire : [] });
}
