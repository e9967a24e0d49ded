import { once } from "node:events";
import { Readable } from "node:stream";
import { finished, pipeline } from "node:stream/promises";
import ndjson from "ndjson";
import { createNdjsonTransform, sendNdjson, toRunOutputReadable } from "run-output-stream";
import { cpuRatios, discard, exchange, runDeltas } from "./harness.js";

const DELTAS = 100_000;
const isDelta = (event) => event.type === "raw_model_stream_event" && event.data.type === "output_text_delta";

export const viaPipeline = (result, out, options) =>
  pipeline(toRunOutputReadable(result, options), createNdjsonTransform(), out);

const rivals = {
  "the SDK's toTextStream": (result, out) =>
    pipeline(result.toTextStream({ compatibleWithNodeStreams: true }), out),
  "Readable.from and ndjson"(result, out) {
    async function* deltas() {
      for await (const event of result)
        if (isDelta(event)) yield { type: "text_delta", delta: event.data.delta };
    }
    return pipeline(Readable.from(deltas()), ndjson.stringify(), out);
  },
  async "a bare for await and write loop"(result, out) {
    for await (const event of result) {
      if (!isDelta(event)) continue;
      if (!out.write(`${JSON.stringify({ type: "text_delta", delta: event.data.delta })}\n`))
        await once(out, "drain");
    }
    await finished(out.end());
  },
};

/** What any writer that holds no line back must pay: one write of a ready chunk in each turn. */
async function writesAlone(result, out) {
  const chunk = Buffer.alloc(2400);
  let count = 0;
  for await (const _ of result) if (++count % 64 === 0) out.write(chunk);
  await finished(out.end());
}

/** CPU time for 100,000 deltas, as a ratio to the floor. */
export async function throughput(newFile) {
  const jobs = {};
  for (const [name, send] of Object.entries({ ...rivals, "ours, pipeline": viaPipeline })) {
    jobs[`to a file: ${name}`] = async () => send(await runDeltas(DELTAS), newFile());
  }
  jobs["to a file: the writes alone, no encoding"] = async () =>
    writesAlone(await runDeltas(DELTAS), newFile());
  for (const [name, send] of Object.entries({ ...rivals, "ours, sendNdjson": sendNdjson })) {
    jobs[`over HTTP: ${name}`] = () => exchange(async (res) => send(await runDeltas(DELTAS), res));
  }
  const { floor, ...ratios } = await cpuRatios(jobs, async () => discard(await runDeltas(DELTAS)), 11);
  return [
    ["floor: read 100,000 deltas and discard them", `${floor.toFixed(0)} ms CPU`],
    ...Object.entries(ratios).map(([name, ratio]) => [name, `${ratio.toFixed(2)} × floor`]),
  ];
}
