// npm start                          a scripted model: no key, no network
// npm start -- --live "a question"   your OpenAI account
import { pipeline } from "node:stream/promises";
import { parseArgs } from "node:util";
import { run } from "@openai/agents";
import { createNdjsonTransform, toRunOutputReadable } from "run-output-stream";
import { createShop } from "./shop.js";

try {
  const { values, positionals } = parseArgs({
    options: { live: { type: "boolean" } },
    allowPositionals: true,
  });
  const question = positionals.join(" ") || "Where is order 1042?";

  const streamed = await run(createShop(values), question, { stream: true });
  await pipeline(
    toRunOutputReadable(streamed, { emitAgentUpdates: true, emitToolCalls: true, emitToolOutputs: true }),
    createNdjsonTransform(),
    process.stdout,
    { end: false }, // stdout may be shared with whatever runs next
  );
} catch (error) {
  // Print the message alone: an SDK error also carries the run's whole state.
  console.error(error.message);
  process.exitCode = 1;
}
