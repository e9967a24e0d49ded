// Compiled by manual.spec.js and streams/types.spec.js, never run.
import { Readable } from "node:stream";
import { finished, pipeline } from "node:stream/promises";
import { Agent, type AgentInputItem, run } from "@openai/agents";
import {
  createNdjsonTransform,
  createRunStore,
  extractToolCalls,
  openRunLog,
  type RunOutputEvent,
  sendNdjson,
  toRunOutputEvents,
  toRunOutputReadable,
} from "run-output-stream";
import { readRunView } from "run-output-stream/client";
import { z } from "zod";

declare function is<T>(value: T): void;
declare const flag: boolean;

const plain = await run(new Agent({ name: "A" }), "hi", { stream: true });
for await (const event of toRunOutputEvents(plain)) {
  if (event.type === "text_delta") continue;
  is<string>(event.finalOutput);
  is<AgentInputItem[]>(event.history);
  is<RunOutputEvent>(event);
}
for await (const event of toRunOutputEvents(plain, {
  emitAgentUpdates: true,
  emitToolCalls: true,
  emitToolOutputs: true,
})) {
  if (event.type === "agent_updated") is<string>(event.agent.name);
  if (event.type === "tool_call") is<string>(event.item.name);
  if (event.type === "tool_output") is<unknown>(event.output);
  // @ts-expect-error reasoning was not asked for
  if (event.type === "reasoning_delta") continue;
}
for await (const event of toRunOutputEvents(plain, { emitToolCalls: false, emitMessageStarts: flag })) {
  is<"text_delta" | "message_start" | "completed">(event.type);
  if (event.type === "message_start") continue;
}
extractToolCalls(plain.history);
extractToolCalls(plain.newItems);

const outputType = z.object({ city: z.string() });
const agent = new Agent<{ user: number }, typeof outputType>({ name: "B", outputType });
const typed = await run(agent, "hi", { stream: true, context: { user: 1 } });
for await (const event of toRunOutputEvents(typed)) {
  if (event.type !== "completed") continue;
  is<{ city: string } | undefined>(event.structuredOutput);
  // @ts-expect-error the output has no such field
  event.structuredOutput?.country;
  event.lastAgent.on("agent_start", ({ context }) => is<number>(context.user));
}
const outcome = await sendNdjson(typed, null as never, {
  onEnd: (ended) =>
    ended.status === "completed" && is<string | undefined>(ended.event.structuredOutput?.city),
});
if (outcome.status === "completed") is<string | undefined>(outcome.event.structuredOutput?.city);

// @ts-expect-error not a streamed result
toRunOutputEvents(await run(agent, "hi"));

for await (const event of toRunOutputReadable(typed, {
  emitErrors: true,
  emitToolCalls: true,
  onEnd: ({ status }) => status,
})) {
  is<"text_delta" | "tool_call" | "completed" | "error">(event.type);
  if (event.type === "error") is<Error>(event.error);
  if (event.type === "completed") is<string | undefined>(event.structuredOutput?.city);
  // @ts-expect-error outputs were not asked for
  if (event.type === "tool_output") continue;
}
for await (const view of readRunView<{ city: string }>(new Response()))
  is<string | undefined>(view.structuredOutput?.city);
{
  await using _log = openRunLog("runs.ndjson");
  await using _store = createRunStore();
}

// An event that is `any` would take the field `nope`, and the directive would then be an error.
const readable = toRunOutputReadable(plain);
// @ts-expect-error
for await (const event of readable) event.nope;
// @ts-expect-error
readable.on("data", (event) => event.nope);
// @ts-expect-error
readable.on("error", (error) => is<string>(error.message)).once("data", (event) => event.nope);
// @ts-expect-error
readable.read()?.nope;
// @ts-expect-error
readable.map((event) => event.nope);
// @ts-expect-error
readable.filter((event) => event.nope);
// @ts-expect-error
(await readable.toArray())[0]?.nope;
// @ts-expect-error
for await (const type of readable.map(async (event) => event.type)) type.nope;
// @ts-expect-error
for await (const event of readable.filter(() => true).take(1)) event.nope;
is<string[]>(
  await readable
    .filter((event) => event.type === "text_delta")
    .map(({ delta }) => delta)
    .toArray(),
);
is<Readable>(readable);
// Node's functions take a `NodeJS.ReadableStream`, whose chunks are text or bytes.
Readable.toWeb(readable);
await finished(readable);
for await (const event of readable) if (event.type === "text_delta") is<string>(event.delta);
// @ts-expect-error an event that is `never` would pass for a number
for await (const event of readable) is<number>(event);
// @ts-expect-error
is<number[]>(await collect(readable));
declare function collect<T>(source: AsyncIterable<T>): Promise<T[]>;
await pipeline(readable, createNdjsonTransform(), process.stdout);
toRunOutputReadable(plain, { emitErrors: undefined });
