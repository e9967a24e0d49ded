import { once } from "node:events";
import { createWriteStream } from "node:fs";
import { Readable } from "node:stream";
import { finished, pipeline } from "node:stream/promises";
import ndjson from "ndjson";
import { createNdjsonTransform, sendNdjson, toRunOutputReadable } from "run-output-stream";
import { cpuMedians, discard, exchange, runDeltas } from "./harness.js";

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

/** CPU time for 100,000 deltas, as a ratio to the floor. */
export async function throughput(path) {
  const jobs = { floor: async () => discard(await runDeltas(DELTAS)) };
  for (const [name, send] of Object.entries({ ...rivals, "ours, pipeline": viaPipeline })) {
    jobs[`to a file: ${name}`] = async () => send(await runDeltas(DELTAS), createWriteStream(path));
  }
  for (const [name, send] of Object.entries({ ...rivals, "ours, sendNdjson": sendNdjson })) {
    jobs[`over HTTP: ${name}`] = () => exchange(async (res) => send(await runDeltas(DELTAS), res));
  }
  const { floor, ...times } = await cpuMedians(jobs, 11);
  return [
    ["floor: read 100,000 deltas and discard them", `${floor.toFixed(0)} ms CPU`],
    ...Object.entries(times).map(([name, time]) => [name, `${(time / floor).toFixed(2)} × floor`]),
  ];
}
