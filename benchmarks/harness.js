import { fork } from "node:child_process";
import { once } from "node:events";
import { createServer, get } from "node:http";
import { getHeapCodeStatistics } from "node:v8";
import { Agent, run, setTracingDisabled } from "@openai/agents";

setTracingDisabled(true);

const WORDS = [
  "The",
  " order",
  " left",
  " our",
  " depot",
  " on",
  " Friday",
  ",",
  " and",
  " is",
  " due",
  " soon",
  ".\n",
];

export const nextTurn = () => new Promise(setImmediate);
export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

export const done = (output) => ({
  type: "response_done",
  response: { id: "r", usage: { inputTokens: 1, outputTokens: 1, totalTokens: 2 }, output },
});
export const answer = () =>
  done([
    {
      type: "message",
      role: "assistant",
      status: "completed",
      content: [{ type: "output_text", text: "ok" }],
    },
  ]);

/** Starts the real runner on a model whose stream is `getStreamedResponse`. */
export const runModel = (getStreamedResponse, config) =>
  run(new Agent({ name: "Bench", model: { getStreamedResponse }, ...config }), "go", { stream: true });

/** A run of `count` token-sized deltas, `burst` in each turn of the event loop. A real model's burst is 1. */
export const runDeltas = (count, burst = 64, word = (index) => WORDS[index % WORDS.length]) =>
  runModel(async function* () {
    for (let index = 0; index < count; index++) {
      if (index % burst === 0) await nextTurn();
      yield { type: "output_text_delta", delta: word(index) };
    }
    yield answer();
  });

export const isDelta = (event) =>
  event.type === "raw_model_stream_event" && event.data.type === "output_text_delta";

/** The floor: reads the SDK's stream and discards it. */
export async function discard(result) {
  for await (const _ of result);
}

/** No collection is forced between jobs: that would throw away optimised code, and time the compiler. */
async function cpuTime(job) {
  const before = process.cpuUsage();
  await job();
  const { user, system } = process.cpuUsage(before);
  return (user + system) / 1000;
}

/**
 * Runs every job once to warm up, and then `rounds` times. Returns each one's CPU ms, by round. Every other round
 * goes backwards, since a machine's speed drifts and a job collects some of the garbage of the one before it.
 */
export async function cpuTimes(jobs, rounds) {
  const results = Object.keys(jobs).map((name) => [name, []]);
  for (let round = 0; round <= rounds; round++) {
    for (const [name, times] of round % 2 ? results.toReversed() : results)
      times.push(await cpuTime(jobs[name]));
  }
  return Object.fromEntries(results.map(([name, times]) => [name, times.slice(1)]));
}

/** Likewise, and returns each job's median. */
export async function cpuMedians(jobs, rounds) {
  const times = Object.entries(await cpuTimes(jobs, rounds));
  return Object.fromEntries(times.map(([name, each]) => [name, median(each)]));
}

/** Returns the median ratio of two jobs' times in the same round. */
export const medianRatio = (times, others) => median(times.map((time, round) => time / others[round]));

/** Returns the baseline's median CPU ms, and each job's median ratio to it. */
export async function cpuRatios(jobs, baseline, rounds) {
  const { baseline: base, ...times } = await cpuTimes({ ...jobs, baseline }, rounds);
  const ratios = Object.entries(times).map(([name, each]) => [name, medianRatio(each, base)]);
  return { baselineMs: median(base), ratios: Object.fromEntries(ratios) };
}

/** Serves one request on loopback with `handle(res)`, to a client in this process that gets `read(body)`. */
export async function exchange(handle, read = (body) => once(body.resume(), "end")) {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const request = get({ host: "127.0.0.1", port: server.address().port, agent: false });
  await Promise.all([
    once(server, "request").then(([, res]) => handle(res)),
    once(request, "response").then(([body]) => read(body)),
  ]);
  server.close();
}

/** Starts a server on loopback, and a process for its clients. `load(count, handle)` serves that many at once. */
export async function startLoad() {
  const server = createServer({ keepAliveTimeout: 0 }).listen({ port: 0, host: "127.0.0.1", backlog: 2000 });
  await once(server, "listening");
  const clients = fork(new URL("clients.js", import.meta.url));
  return {
    async load(count, handle) {
      const handled = [];
      const onRequest = (_req, res) => handled.push(handle(res));
      server.on("request", onRequest);
      clients.send({ port: server.address().port, count });
      await once(clients, "message");
      await Promise.all(handled);
      server.off("request", onRequest);
    },
    close() {
      clients.kill();
      server.close();
    },
  };
}

/** With buffers, but without compiled code, which goes on growing for as long as the engine finds more to optimise. */
export function heapUsed() {
  globalThis.gc();
  globalThis.gc();
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  const code = getHeapCodeStatistics();
  return heapUsed + arrayBuffers - code.code_and_metadata_size - code.bytecode_and_metadata_size;
}
