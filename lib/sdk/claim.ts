import { Readable } from "node:stream";
import type { ReadableStream, ReadableStreamDefaultReader } from "node:stream/web";
import type { RunStreamEvent } from "@openai/agents";
import type { StreamedRun } from "./events.js";
import { checkMembers } from "./private-members.js";

/**
 * Takes the stream's lock for good, so that a second reader is refused instead of seeing an empty run.
 * @throws TypeError if `result` is not a streamed result, or already has a reader.
 * @throws an `UnsupportedSdkError` if its SDK lacks a member that we need. The run is then cancelled.
 */
export function claim(result: StreamedRun): ReadableStreamDefaultReader<RunStreamEvent> {
  if (typeof result?.toStream !== "function") {
    throw new TypeError(
      result instanceof Promise
        ? "Expected a streamed run but got a promise. Is an `await` missing before run(agent, input, { stream: true })?"
        : "Expected a streamed run. Pass the result of `await run(agent, input, { stream: true })`.",
    );
  }
  const stream = result.toStream() as ReadableStream<RunStreamEvent>;
  if (stream.locked || Readable.isDisturbed(stream as never)) {
    throw new TypeError(
      "This run is locked or already consumed: it was adapted before, or something else has read it. A run can be read only once, so adapt it once and share the events, or start a new run.",
    );
  }
  cancelIfRefused(result, () => checkMembers(result));
  return stream.getReader();
}

/** Runs a call's checks. If they throw, the run is cancelled: unread, it would go on calling tools unseen. */
export function cancelIfRefused<T>(result: unknown, check: () => T): T {
  try {
    return check();
  } catch (error) {
    cancelUnread(result as StreamedRun);
    throw error;
  }
}

async function cancelUnread(result: StreamedRun): Promise<void> {
  try {
    await (result.toStream() as ReadableStream).cancel();
  } catch {
    // It is not a run, or it has another reader, whose run must go on.
  }
}
