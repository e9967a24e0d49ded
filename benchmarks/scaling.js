import { sendNdjson } from "run-output-stream";
import { answer, cpuMedians, discard, done, exchange, heapUsed, runDeltas, runModel } from "./harness.js";
import { viaPipeline } from "./throughput.js";

/** Hosted calls, because the SDK's own cost for function calls grows faster than their number and would hide ours. */
const runCalls = (count) =>
  runModel(async function* () {
    const calls = Array.from({ length: count }, (_, index) => ({
      type: "hosted_tool_call",
      id: `call_${index}`,
      name: "search",
      status: "completed",
      arguments: `{"query":"order ${index}"}`,
      output: "shipped",
    }));
    yield done([...calls, ...answer().response.output]);
  });

/** CPU time per event and per call, at two sizes each. */
export async function scaling(newFile) {
  const rows = [];
  const sizes = [
    ["delta", runDeltas, 100_000, 5],
    ["delta", runDeltas, 1_000_000, 5],
    ["tool call", runCalls, 1000, 21],
    ["tool call", runCalls, 10_000, 11],
  ];
  for (const [unit, begin, count, rounds] of sizes) {
    const options = { emitToolCalls: true, emitToolOutputs: true };
    const { floor, ours } = await cpuMedians(
      {
        floor: async () => discard(await begin(count)),
        ours: async () => viaPipeline(await begin(count), newFile(), options),
      },
      rounds,
    );
    const each = (time) => ((time * 1000) / count).toFixed(1);
    rows.push([
      `per ${unit} at ${count.toLocaleString("en")}, to a file`,
      `${each(ours)} µs (floor ${each(floor)})`,
    ]);
  }
  return rows;
}

/** Heap growth per delta between two points at which the socket's buffers are already full. */
export async function memory() {
  const [early, late] = [400_000, 900_000];
  const heap = [];
  const word = (index) => {
    if (index === early || index === late) heap.push(heapUsed());
    // A new string each time, as parsing a provider's stream gives.
    return ` w${index.toString(36)}`;
  };
  const result = await runDeltas(late + 1, 64, word);
  await exchange(
    (res) => sendNdjson(result, res),
    (body) => result.completed.then(() => body.destroy()),
  );
  return [
    ["memory per unread delta, client stalled", `${((heap[1] - heap[0]) / (late - early)).toFixed(0)} bytes`],
  ];
}
