import { once } from "node:events";
import { Readable } from "node:stream";
import { finished, pipeline } from "node:stream/promises";
import { createAiSdkUiMessageStreamResponse } from "@openai/agents-extensions/ai-sdk-ui";
import ndjson from "ndjson";
import {
  createNdjsonTransform,
  createRunStore,
  openRunLog,
  sendNdjson,
  sendSse,
  toNdjsonResponse,
  toRunOutputReadable,
} from "run-output-stream";
import { agUi } from "run-output-stream/ag-ui";
import { uiMessages } from "run-output-stream/ai-sdk";
import { cpuRatios, isDelta, runDeltas, startLoad } from "./harness.js";

const ROUNDS = Number(process.env.ROUNDS ?? 7);

const LENGTHS = (process.env.DELTAS ?? "50,300").split(",").map(Number);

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
  const jobs = Object.entries(senders)
    .filter(([name]) => name.match(process.env.ONLY))
    .map(([name, send]) => [name, toJob(send)]);
  return cpuRatios(Object.fromEntries(jobs), toJob(bareLoop), ROUNDS);
}

/** The load that servers have: 200 chats at once, each with one delta in a turn of the event loop. */
export async function paced(newFile) {
  const [store, log] = [createRunStore({ keepMs: 0 }), openRunLog(newFile().end().path)];
  const { load, close } = await startLoad();
  const senders = {
    ".pipe(res)": (result, res) =>
      finished(toRunOutputReadable(result).pipe(createNdjsonTransform()).pipe(res)),
    pipeline: viaPipeline,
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
    "sendNdjson of a stored run": async (result, res) => sendNdjson(await store.start(result), res),
    "sendNdjson with a log": (result, res) => sendNdjson(result, res, { log }),
    "sendSse with uiMessages": (result, res) => sendSse(result, res, { protocol: uiMessages() }),
    "sendSse with agUi": (result, res) => sendSse(result, res, { protocol: agUi() }),
    ...rivals,
    "the SDK's ai-sdk-ui response": (result, res) => relay(createAiSdkUiMessageStreamResponse(result), res),
  };
  const rows = [];
  for (const deltas of LENGTHS) {
    // Short answers come in more waves, so that each measure takes long enough to time.
    const waves = Math.ceil(150 / deltas);
    const toJob = (send) => async () => {
      for (let wave = 0; wave < waves; wave++)
        await load(200, async (res) => send(await runDeltas(deltas, 1), res));
    };
    rows.push(...toRows(`${deltas} deltas`, 200 * waves * deltas, await compare(senders, toJob)));
  }
  close();
  await log.close();
  return rows;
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
