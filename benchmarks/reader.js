import { once } from "node:events";
import { Readable } from "node:stream";
import { readRunOutput, readRunView, reduceRun } from "run-output-stream/client";
import split2 from "split2";
import { cpuMedians, discard } from "./harness.js";

const LINES = 200_000;

function inChunks(text) {
  const bytes = Buffer.from(text);
  const chunks = [];
  for (let at = 0; at < bytes.length; at += 16_384) chunks.push(bytes.subarray(at, at + 16_384));
  return () => Readable.from(chunks);
}

/** Lines read per CPU second from 16 KiB chunks, and the time for one long line at two lengths. */
export async function reader() {
  const deltas = Array.from(
    { length: LINES },
    (_, index) => `{"type":"text_delta","delta":" w${index % 5000}${index % 13 ? "" : ".\\n"}"}\n`,
  );
  const source = inChunks(`${deltas.join("")}{"type":"completed"}\n`);
  const rates = await cpuMedians(
    {
      readRunOutput: () => discard(readRunOutput(source())),
      readRunView: () => discard(readRunView(source())),
      "split2 with JSON.parse, for await": () => discard(source().pipe(split2(JSON.parse))),
      "split2 with JSON.parse, data events": () =>
        once(
          source()
            .pipe(split2(JSON.parse))
            .on("data", () => {}),
          "end",
        ),
    },
    9,
  );
  const longLine = (megabytes) => {
    const line = inChunks(`{"type":"completed","finalOutput":"${"x".repeat(megabytes * 1e6)}"}\n`);
    return [`one ${megabytes} MB line`, () => discard(readRunOutput(line()))];
  };
  const times = await cpuMedians(Object.fromEntries([5, 20].map(longLine)), 9);
  const delta = { type: "text_delta", delta: " word" };
  const fold = (count) => () => {
    for (let view, index = 0; index < count; index++) view = reduceRun(view, delta);
  };
  const folds = await cpuMedians({ 10000: fold(10_000), 1000000: fold(1_000_000) }, 9);
  const foldCalls = (count) => () => {
    for (let view, index = 0; index < count; index++) {
      const item = { callId: `c${index}`, name: "f", kind: "function" };
      view = reduceRun(reduceRun(view, { type: "tool_call", item }), {
        type: "tool_output",
        item,
        status: "ok",
      });
    }
  };
  const callFolds = await cpuMedians({ 1000: foldCalls(1000), 10000: foldCalls(10_000) }, 5);
  return [
    ...Object.entries(callFolds).map(([count, time]) => [
      `reduceRun: ${count} tool calls`,
      `${time.toFixed(1)} ms CPU`,
    ]),
    ...Object.entries(folds).map(([count, time]) => [
      `reduceRun: ${count} deltas`,
      `${((time * 1000) / count).toFixed(2)} µs a delta`,
    ]),
    ...Object.entries(rates).map(([name, time]) => [
      `reading: ${name}`,
      `${(LINES / time / 1000).toFixed(2)} million lines/s, ${(time / rates["split2 with JSON.parse, for await"]).toFixed(2)} × split2`,
    ]),
    ...Object.entries(times).map(([name, time]) => [`reading: ${name}`, `${time.toFixed(0)} ms CPU`]),
  ];
}
