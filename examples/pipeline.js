// Writes one run to stdout as NDJSON. `npm start --silent` leaves npm's own lines out.
import { constants } from "node:os";
import { pipeline } from "node:stream/promises";
import { parseArgs } from "node:util";
import { run } from "@openai/agents";
import { createNdjsonTransform, toRunOutputReadable } from "run-output-stream";
import { createShop } from "./shop.js";

const USAGE = `Usage: npm start -- [--live] [question]

Without --live, a scripted model answers: no key, no network.
With it, your OpenAI account does.`;

// Without these listeners the SDK's own would exit at once, with no last line, and with code 0 for SIGTERM.
const stop = new AbortController();
for (const name of ["SIGINT", "SIGTERM"]) process.on(name, () => stop.abort(name));

/** As a shell reports a command that this signal has ended. */
const exitCodeFor = (signalName) => 128 + constants.signals[signalName];

async function answer(question, { live }) {
  const streamed = await run(createShop({ live }), question, { stream: true });
  const events = toRunOutputReadable(streamed, {
    emitAgentUpdates: true,
    emitToolCalls: true,
    emitToolOutputs: true,
    emitErrors: true,
    signal: stop.signal,
    // Print the message alone: an SDK error also carries the run's whole state.
    onError: (error) => console.error(error.message),
    onEnd({ status }) {
      if (status === "cancelled") process.exitCode = exitCodeFor(stop.signal.reason);
      if (status === "failed") process.exitCode = 1;
    },
  });
  await pipeline(events, createNdjsonTransform(), process.stdout, { end: false });
}

try {
  const { values, positionals } = parseArgs({
    options: { live: { type: "boolean" }, help: { type: "boolean", short: "h" } },
    allowPositionals: true,
  });
  if (values.help) console.log(USAGE);
  else await answer(positionals.join(" ") || "Where is order 1042?", values);
} catch (error) {
  if (error.code === "EPIPE") {
    // The reader has had enough, as `head` does. That needs no message.
    process.exitCode = exitCodeFor("SIGPIPE");
  } else if (error.code?.startsWith?.("ERR_PARSE_ARGS")) {
    console.error(`${error.message}\n\n${USAGE}`);
    process.exitCode = 2;
  } else {
    console.error(error.message);
    process.exitCode = 1;
  }
}
