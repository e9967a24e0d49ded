import { once } from "node:events";
import { Writable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { sendNdjson, toRunOutputReadable } from "run-output-stream";
import { answer, exchange, median, nextTurn, runModel } from "./harness.js";
import { viaPipeline } from "./throughput.js";

const summarise = (times) => `${median(times).toFixed(2)} ms median, ${Math.max(...times).toFixed(2)} worst`;

/** From the model's yield to the line's arrival, at 100 deltas a second. The SDK's own share is included. */
export async function delay() {
  const paced = () =>
    runModel(async function* () {
      for (let index = 0; index < 300; index++) {
        await sleep(10);
        yield { type: "output_text_delta", delta: String(performance.now()) };
      }
      yield answer();
    });
  const timeInto = (times) => (chunk) => {
    const now = performance.now();
    for (const [, sent] of String(chunk).matchAll(/"delta":"(.*?)"/g)) times.push(now - sent);
  };

  const [piped, served] = [[], []];
  await viaPipeline(await paced(), new Writable({ write: (chunk, _, next) => next(timeInto(piped)(chunk)) }));
  await exchange(
    async (res) => sendNdjson(await paced(), res),
    (body) => once(body.on("data", timeInto(served)), "end"),
  );
  return [
    ["delay at 100 deltas a second, to a Writable", summarise(piped)],
    ["delay at 100 deltas a second, to an HTTP client", summarise(served)],
  ];
}

/** From `destroy()` during a pending read to the abort signal of a silent model. */
export async function cancellation() {
  const times = [];
  for (let round = 0; round < 200; round++) {
    let aborted;
    const result = await runModel(async function* ({ signal }) {
      aborted = once(signal, "abort").then(() => performance.now());
      yield { type: "output_text_delta", delta: "a" };
      await aborted;
    });
    const readable = toRunOutputReadable(result);
    await once(readable, "data").then(nextTurn);
    const destroyed = performance.now();
    readable.destroy();
    times.push((await aborted) - destroyed);
  }
  return [["destroy to the model's abort signal", summarise(times)]];
}
