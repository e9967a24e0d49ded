import { once } from "node:events";
import { Readable } from "node:stream";
import { finished, pipeline } from "node:stream/promises";
import { createAiSdkUiMessageStreamResponse } from "@openai/agents-extensions/ai-sdk-ui";
import ndjson from "ndjson";
import {
  createNdjsonTransform,
  sendNdjson,
  sendSse,
  toNdjsonResponse,
  toRunOutputReadable,
} from "run-output-stream";
import { cpuRatios, isDelta, runDeltas, startLoad } from "./harness.js";

const ROUNDS = Number(process.env.ROUNDS ?? 7);

export const viaPipeline = (result, out, options) =>
  pipeline(toRunOutputReadable(result, options), createNdjsonTransform(), out);

/** The baseline: what anyone would write by hand. */
async function bareLoop(result, out) {
  for await (const event of result) {
    if (!isDelta(event)) continue;
    const line = `${JSON.stringify({ type: "text_delta", delta: event.data.delta })}\n`;
    if (!out.write(line)) await once(out, "drain");
  }
  await finished(out.end());
}

/** Copies a web Response to a Node one, as a framework does. */
async function relay(response, res) {
  for await (const chunk of response.body) if (!res.write(chunk)) await once(res, "drain");
  await finished(res.end());
}

const rivals = {
  "Readable.from and the ndjson package"(result, out) {
    async function* deltas() {
      for await (const event of result)
        if (isDelta(event)) yield { type: "text_delta", delta: event.data.delta };
    }
    return pipeline(Readable.from(deltas()), ndjson.stringify(), out);
  },
  "the SDK's toTextStream": (result, out) =>
    pipeline(result.toTextStream({ compatibleWithNodeStreams: true }), out),
};

const toRows = (title, deltas, { baselineMs, ratios }) => [
  [`${title}: the bare loop`, `${((baselineMs * 1000) / deltas).toFixed(1)} µs of CPU a delta`],
  ...Object.entries(ratios).map(([name, ratio]) => [
    `${title}: ${name}`,
    `${ratio.toFixed(2)} × the bare loop`,
  ]),
];

async function compare(senders, toJob) {
  const jobs = Object.entries(senders).map(([name, send]) => [name, toJob(send)]);
  return cpuRatios(Object.fromEntries(jobs), toJob(bareLoop), ROUNDS);
}

/** The load that servers have: 200 chats at once, each with one delta in a turn of the event loop. */
export async function paced() {
  const [chats, deltas] = [200, 300];
  const { load, close } = await startLoad();
  const senders = {
    sendNdjson,
    "sendNdjson with every event on": (result, res) =>
      sendNdjson(result, res, {
        emitMessageStarts: true,
        emitReasoning: true,
        emitAgentUpdates: true,
        emitToolCalls: true,
        emitToolOutputs: true,
        emitToolProgress: true,
        emitCitations: true,
      }),
    sendSse,
    toNdjsonResponse: (result, res) => relay(toNdjsonResponse(result), res),
    ...rivals,
    "the SDK's ai-sdk-ui response": (result, res) => relay(createAiSdkUiMessageStreamResponse(result), res),
  };
  const measured = await compare(
    senders,
    (send) => () => load(chats, async (res) => send(await runDeltas(deltas, 1), res)),
  );
  close();
  return toRows("200 chats", chats * deltas, measured);
}

/** One run of 100,000 deltas in bursts of 64, as from a cache or a replay. */
export async function bursts(newFile) {
  const deltas = 100_000;
  const { load, close } = await startLoad();
  const served = await compare(
    { sendNdjson, ...rivals },
    (send) => () => load(1, async (res) => send(await runDeltas(deltas), res)),
  );
  close();
  const filed = await compare(
    { pipeline: viaPipeline, ...rivals },
    (send) => async () => send(await runDeltas(deltas), newFile()),
  );
  return [...toRows("bursts, HTTP", deltas, served), ...toRows("bursts, file", deltas, filed)];
}
