import { once } from "node:events";
import { PassThrough, Readable, Transform } from "node:stream";
import { finished, pipeline } from "node:stream/promises";
import {
  createAiSdkUiMessageStream,
  createAiSdkUiMessageStreamResponse,
} from "@openai/agents-extensions/ai-sdk-ui";
import { createUIMessageStreamResponse } from "ai7";
import ndjson from "ndjson";
import {
  createNdjsonTransform,
  createRunStore,
  openRunLog,
  sendNdjson,
  sendSse,
  toNdjsonResponse,
  toRunOutputEvents,
  toRunOutputReadable,
} from "run-output-stream";
import { agUi } from "run-output-stream/ag-ui";
import { uiMessages } from "run-output-stream/ai-sdk";
import { cpuTimes, discard, isDelta, median, medianRatio, runDeltas, startLoad } from "./harness.js";

const ROUNDS = Number(process.env.ROUNDS ?? 5);

const LENGTHS = (process.env.DELTAS ?? "150").split(",").map(Number);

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

/** Times the senders that ONLY selects, with the bare loop after the first four. Returns a row for each. */
async function compare(title, deltas, senders, toJob) {
  const selected = Object.entries(senders).filter(([name]) => name.match(process.env.ONLY));
  const jobs = selected.toSpliced(4, 0, ["bare", bareLoop]).map(([name, send]) => [name, toJob(send)]);
  const { bare, ...times } = await cpuTimes(Object.fromEntries(jobs), ROUNDS);
  const describe = (each) =>
    Object.entries({ "the bare loop": bare, sendNdjson: times.sendNdjson })
      .filter(([, others]) => others && others !== each)
      .map(([name, others]) => `${medianRatio(each, others).toFixed(2)} × ${name}`)
      .join(", ");
  return [
    [`${title}: the bare loop`, `${((median(bare) * 1000) / deltas).toFixed(1)} µs of CPU a delta`],
    ...Object.entries(times).map(([name, each]) => [`${title}: ${name}`, describe(each)]),
  ];
}

/** The load that servers have: 200 chats at once, each with one delta in a turn of the event loop. */
export async function paced(newFile) {
  const [store, log] = [createRunStore({ keepMs: 0 }), openRunLog(newFile().end().path)];
  const { load, close } = await startLoad();
  const senders = {
    ".pipe(res)": (result, res) =>
      finished(toRunOutputReadable(result).pipe(createNdjsonTransform()).pipe(res)),
    sendNdjson,
    pipeline: viaPipeline,
    "the limit: the SDK's stream, read and dropped": (result, res) =>
      discard(result).then(() => finished(res.end())),
    "pipeline with a stage on each side": (result, res) =>
      pipeline(
        toRunOutputReadable(result),
        new Transform({ objectMode: true, transform: (event, _encoding, done) => done(null, event) }),
        createNdjsonTransform(),
        new PassThrough(),
        res,
      ),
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
    async "a loop over toRunOutputEvents"(result, res) {
      for await (const { type, delta } of toRunOutputEvents(result)) {
        if (!res.write(`${JSON.stringify({ type, delta })}\n`)) await once(res, "drain");
      }
      await finished(res.end());
    },
    sendSse,
    toNdjsonResponse: (result, res) => relay(toNdjsonResponse(result), res),
    "sendNdjson of a stored run": async (result, res) => sendNdjson(await store.start(result), res),
    "sendNdjson with a log": (result, res) => sendNdjson(result, res, { log }),
    "sendSse with uiMessages": (result, res) => sendSse(result, res, { protocol: uiMessages() }),
    "sendSse with agUi": (result, res) => sendSse(result, res, { protocol: agUi() }),
    ...rivals,
    "the SDK's ai-sdk-ui response, on ai 6": (result, res) =>
      relay(createAiSdkUiMessageStreamResponse(result), res),
    // These two calls are all that the adapter's own function makes, which here would load ai 6.
    "the SDK's ai-sdk-ui response, on ai 7": (result, res) =>
      relay(createUIMessageStreamResponse({ stream: createAiSdkUiMessageStream(result) }), res),
  };
  const rows = [];
  for (const deltas of LENGTHS) {
    // Short answers come in more waves, so that each measure takes long enough to time.
    const waves = Math.ceil(150 / deltas);
    const toJob = (send) => async () => {
      for (let wave = 0; wave < waves; wave++)
        await load(200, async (res) => send(await runDeltas(deltas, 1), res));
    };
    rows.push(...(await compare(`${deltas} deltas`, 200 * waves * deltas, senders, toJob)));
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
    "bursts, HTTP",
    deltas,
    { sendNdjson, ...rivals },
    (send) => () => load(1, async (res) => send(await runDeltas(deltas), res)),
  );
  close();
  const filed = await compare(
    "bursts, file",
    deltas,
    { pipeline: viaPipeline, ...rivals },
    (send) => async () => send(await runDeltas(deltas), newFile()),
  );
  return [...served, ...filed];
}
