import { setTimeout as sleep } from "node:timers/promises";
import { createResumableStreamContext } from "resumable-stream";
import { createRunStore } from "run-output-stream";
import { createRedisRunStore } from "run-output-stream/redis";
import { connectRedis, startRedis } from "../spec/support/redis.js";
import { answer, isDelta, median, runModel } from "./harness.js";

const [RUNS, SECONDS, ROUNDS] = [500, 4, 3];
const RATES = (process.env.RATES ?? "10,30,50").split(",").map(Number);

/** A run whose deltas are the times at which they were made. It keeps to its rate for as long as the machine can. */
const timedRun = (rate, begun) =>
  runModel(async function* () {
    const start = (await begun) + (Math.random() * 1000) / rate;
    for (let index = 0; index < rate * SECONDS; index++) {
      await sleep(Math.max(start + (index * 1000) / rate - performance.now(), 1));
      yield { type: "output_text_delta", delta: performance.now().toFixed(3) };
    }
    yield answer();
  });

/** Each starts a run, and gives its records as a follower gets them. */
function contenders(redis, subscriber) {
  const [memory, owner, other] = [createRunStore(), createRedisRunStore(redis), createRedisRunStore(redis)];
  const resumable = createResumableStreamContext({ waitUntil: null, publisher: redis, subscriber });
  const via = (starter, follower) => async (result) => follower.follow((await starter.start(result)).runId);
  return {
    close: () => Promise.all([owner.close(), other.close()]),
    all: {
      memory: via(memory, memory),
      "Redis, followed on the owner": via(owner, owner),
      "Redis, followed on another store": via(owner, other),
      async "resumable-stream"(result) {
        async function* lines() {
          for await (const event of result) {
            if (isDelta(event)) yield `${JSON.stringify({ type: "text_delta", delta: event.data.delta })}\n`;
          }
        }
        const id = crypto.randomUUID();
        await resumable.createNewResumableStream(id, () => ReadableStream.from(lines()));
        const chunks = await resumable.resumeExistingStream(id);
        return (async function* () {
          for await (const chunk of chunks)
            for (const line of chunk.split("\n")) if (line) yield JSON.parse(line);
        })();
      },
    },
  };
}

async function measure(follow, rate, redisCpuMs) {
  let begin;
  const begun = new Promise((resolve) => {
    begin = resolve;
  });
  const delays = [];
  const read = async (records) => {
    for await (const { delta } of records) if (delta) delays.push(performance.now() - delta);
  };
  const reading = [];
  for (let run = 0; run < RUNS; run++) reading.push(read(await follow(await timedRun(rate, begun))));
  await sleep(300);

  const [redisBefore, cpuBefore, start] = [await redisCpuMs(), process.cpuUsage(), performance.now()];
  begin(start);
  await Promise.all(reading);
  const { user, system } = process.cpuUsage(cpuBefore);
  if (delays.length !== RUNS * rate * SECONDS)
    throw new Error(`A follower lost deltas: ${delays.length} came.`);
  return {
    node: (user + system) / delays.length,
    redis: (((await redisCpuMs()) - redisBefore) * 1000) / delays.length,
    delay: median(delays),
    rate: (rate * SECONDS * 1000) / (performance.now() - start),
  };
}

/** 500 runs with a follower each, in one process, on a Redis of its own. It needs `redis-server`. */
export async function stores() {
  const server = await startRedis();
  // The client's default timeout costs a timer for each command. The store does without, so resumable-stream does too.
  const connect = () => connectRedis(server.path, { commandOptions: { timeout: undefined } });
  const [redis, subscriber] = [await connect(), await connect()];
  const redisCpuMs = async () =>
    (await redis.info("cpu"))
      .match(/(?<=used_cpu_(sys|user):)[\d.]+/g)
      .reduce((sum, time) => sum + time * 1000, 0);
  const { all, close } = contenders(redis, subscriber);
  const rows = [];
  try {
    for (const follow of Object.values(all)) await measure(follow, RATES[0], redisCpuMs);
    for (const rate of RATES) {
      const results = Object.keys(all).map(() => []);
      for (let round = 0; round < ROUNDS; round++) {
        for (const [index, follow] of Object.values(all).entries())
          results[index].push(await measure(follow, rate, redisCpuMs));
      }
      for (const [index, name] of Object.keys(all).entries()) {
        const of = (key, digits = 0) => median(results[index].map((result) => result[key])).toFixed(digits);
        rows.push([
          `500 runs at ${rate}/s: ${name}`,
          `${of("node")} + ${of("redis")} µs in Redis, ${of("delay", 2)} ms, ${of("rate")}/s`,
        ]);
      }
    }
  } finally {
    await close();
    // resumable-stream is still unsubscribing, and does not catch the error of a command that is cut off.
    await sleep(300);
    await Promise.all([redis.close(), subscriber.close()]);
    await server.stop();
  }
  return rows;
}
