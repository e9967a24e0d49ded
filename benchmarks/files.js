import { fork } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createWriteStream } from "node:fs";
import { devNull } from "node:os";
import { pipeline } from "node:stream/promises";
import { createNdjsonTransform, sendNdjson, sendSse, toRunOutputReadable } from "run-output-stream";
import { agUi } from "run-output-stream/ag-ui";
import { uiMessages } from "run-output-stream/ai-sdk";
import { readRunView } from "run-output-stream/client";
import { answer, done, exchange, median, runModel } from "./harness.js";

const OPTIONS = { emitFiles: true, emitToolCalls: true, emitToolOutputs: true };

/** Each sends a run, and resolves with how many bytes or characters arrived. */
const PATHS = {
  async "an export"(result) {
    const file = createWriteStream(devNull);
    await pipeline(toRunOutputReadable(result, OPTIONS), createNdjsonTransform(), file);
    return file.bytesWritten;
  },
  async "sendNdjson and readRunView"(result) {
    let view;
    await exchange(
      (res) => sendNdjson(result, res, OPTIONS),
      async (body) => {
        for await (view of readRunView(body));
      },
    );
    return view.parts.find(({ type }) => type === "file").url.length;
  },
  "useChat's protocol": (result) => sendAs(uiMessages(), result),
  "AG-UI": (result) => sendAs(agUi({ threadId: "t", runId: "r" }), result),
};

/** A generated image through each path: CPU time, and how far it raises the peak of the process's memory. */
export async function files() {
  const rows = [];
  for (const path of Object.keys(PATHS)) {
    // AG-UI's client takes no event of more than 10 MiB, which is 7.5 MB as base64.
    for (const megabytes of [1, 5, path === "AG-UI" ? 7 : 20]) {
      // A process each, since its peak never falls.
      const [{ ms, peak }] = await once(fork(import.meta.filename, [path, megabytes]), "message");
      rows.push([
        `a ${megabytes} MB file: ${path}`,
        `${ms.toFixed(0)} ms, peak memory +${peak.toFixed(0)} MB`,
      ]);
    }
  }
  return rows;
}

async function sendAs(protocol, result) {
  let bytes = 0;
  await exchange(
    (res) => sendSse(result, res, { ...OPTIONS, protocol }),
    (body) =>
      once(
        body.on("data", ({ length }) => (bytes += length)),
        "end",
      ),
  );
  return bytes;
}

/** Returns the CPU milliseconds of one run whose model generates this image. */
async function send(path, output) {
  const name = "image_generation_call";
  const image = {
    type: "hosted_tool_call",
    id: "ig",
    name,
    status: "completed",
    output,
    providerData: { type: name },
  };
  const before = process.cpuUsage();
  const result = await runModel(async function* () {
    yield done([image, ...answer().response.output]);
  });
  const extra = (await PATHS[path](result)) - output.length;
  if (extra < 0 || extra > 10_000) throw new Error(`${path} did not send the file exactly once.`);
  const { user, system } = process.cpuUsage(before);
  return (user + system) / 1000;
}

if (process.argv[1] === import.meta.filename) {
  const [path, megabytes] = process.argv.slice(2);
  await send(path, randomBytes(30_000).toString("base64"));
  const before = process.resourceUsage().maxRSS;
  const output = randomBytes(megabytes * 2 ** 20).toString("base64");
  const times = [await send(path, output)];
  const peak = (process.resourceUsage().maxRSS - before) / 1024;
  while (times.length < 5) times.push(await send(path, output));
  process.send({ ms: median(times), peak }, () => process.disconnect());
}
