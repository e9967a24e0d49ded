import { Writable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { expect } from "chai";
import { openRunLog, toNdjsonResponse } from "run-output-stream";

export const ALL = { emitAgentUpdates: true, emitToolCalls: true, emitToolOutputs: true };

export const EVERYTHING = {
  ...ALL,
  emitReasoning: true,
  emitMessageStarts: true,
  emitCitations: true,
  emitToolProgress: true,
};

/** Reads to the end, and returns the events with the error that followed them, if any. */
export async function drain(iterable, afterEach) {
  const events = [];
  try {
    for await (const event of iterable) {
      events.push(event);
      if (afterEach) await afterEach(event);
    }
    return { events };
  } catch (error) {
    return { events, error };
  }
}

export async function collect(iterable) {
  const { events, error } = await drain(iterable);
  if (error) throw error;
  return events;
}

export const rejection = (promise) =>
  promise.then(
    () => expect.fail("expected a rejection"),
    (error) => error,
  );

export const typesOf = (events) => events.map((event) => event.type);
export const ofType = (events, type) => events.filter((event) => event.type === type);
export const textOf = (events, type = "text_delta") =>
  ofType(events, type)
    .map((event) => event.delta)
    .join("");

/** Parses strictly: LF after every record, and no blank line. */
export function parseLines(text) {
  const lines = String(text).split("\n");
  expect(lines.pop(), "text after the last LF").to.equal("");
  return lines.map((line) => JSON.parse(line));
}

/** Likewise for a response, which may have heartbeats. */
export const parseRecords = (text) => parseLines(text).filter(({ type }) => type !== "heartbeat");

/** A Writable that keeps its chunks. It takes the next one when `pace()` resolves. */
export function sink(pace) {
  const chunks = [];
  const writable = new Writable({
    highWaterMark: 1,
    write(chunk, _encoding, done) {
      chunks.push(chunk);
      if (pace) Promise.resolve(pace(chunk)).then(() => done(), done);
      else done();
    },
  });
  const text = () => Buffer.concat(chunks).toString();
  return Object.assign(writable, { chunks, text, records: () => parseRecords(text()) });
}

/** Polls for a state that has no event to wait on. */
export async function until(condition) {
  for (let tries = 0; !(await condition()); tries++) {
    if (tries > 4000) expect.fail(`never true: ${condition}`);
    await sleep(5);
  }
}

/** Asserts that a `heldInTool` run was cancelled in its first tool and went no further. */
export async function expectStopped({ held, paid, agent }, result) {
  await held.aborted;
  await result.completed;
  expect(agent.model.requests).to.have.length(1);
  expect(paid.runs).to.equal(0);
}

/** Returns the records that a client is sent. */
export const sent = async (result, options) =>
  parseRecords(await toNdjsonResponse(await result, { onError() {}, ...options }).text());

/** Returns a run's records in a log of its own, and its outcome. */
export async function logged(result, options) {
  const out = sink();
  const outcome = await openRunLog(out, options).write(await result);
  return { outcome, records: out.records(), last: out.records().at(-1), text: out.text() };
}

function collectGarbage() {
  setFlagsFromString("--expose-gc");
  runInNewContext("gc")();
}

/** Resolves with the bytes in the heap and outside it that are still reachable. */
export async function memoryInUse() {
  for (let round = 0; round < 2; round++) await sleep(10).then(collectGarbage);
  const { heapUsed, external } = process.memoryUsage();
  return heapUsed + external;
}

/** Waits until the targets of these WeakRefs have been collected. */
export function untilCollected(refs) {
  return until(() => {
    collectGarbage();
    return refs.every((ref) => !ref.deref());
  });
}

/** Restates a tool event in a few words, with the calls that it is inside of. */
export function brief({ type, item, stage, status, event, data, delta }) {
  if (event) return `${item.name} > ${brief(event)}`;
  const what = type === "tool_progress" ? stage : (status ?? type);
  return [item?.name, what, delta ?? data].filter((word) => word !== undefined).join(" ");
}
