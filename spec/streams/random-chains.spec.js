import { createWriteStream, readFileSync } from "node:fs";
import http from "node:http";
import { PassThrough, pipeline, promises, Writable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { createGzip, gunzipSync } from "node:zlib";
import { expect } from "chai";
import fc from "fast-check";
import { createNdjsonTransform, toRunOutputReadable } from "run-output-stream";
import { ALL, drain, expectStopped, parseLines, sink, textOf, until } from "../support/observe.js";
import { check } from "../support/property.js";
import { captureConsole, cleanUp, listen, tempPath } from "../support/resources.js";
import { deferred, fail, gate, heldInTool, nextTurn, start, stream } from "../support/script.js";
import { request } from "../support/servers.js";
import { byteStages, closed, eventStages, expectUntouched, gunzipPart, stateOf } from "./stages.js";

const boom = new Error("boom");

/** Each gives the last stream, a way for its reader to leave, and all that it has taken once it has closed. */
const destinations = {
  async "an HTTP response"() {
    const arrived = deferred();
    const client = request(await listen(http.createServer((_req, res) => arrived.resolve(res))));
    const received = client.answer.then(({ body }) => drain(body));
    const taken = () => received.then(({ events, error }) => ({ bytes: Buffer.concat(events), error }));
    return { out: await arrived.promise, leave: client.leave, taken };
  },
  "a file"() {
    const out = createWriteStream(tempPath("run.ndjson")).on("error", () => {});
    const taken = () => ({ bytes: readFileSync(out.path), error: out.errored });
    return { out, leave: () => out.destroy(), taken };
  },
  "a slow Writable"() {
    const chunks = [];
    const write = (chunk, _encoding, done) =>
      setTimeout(() => done(void (out.destroyed || chunks.push(chunk))), 1);
    const out = new Writable({ highWaterMark: 1000, write }).on("error", () => {});
    const taken = () => ({ bytes: Buffer.concat(chunks), error: out.errored });
    return { out, leave: () => out.destroy(new Error("The disk is full.")), taken };
  },
};

const plans = fc.record({
  before: fc.array(fc.constantFrom(...Object.keys(eventStages)), { maxLength: 2 }),
  after: fc.uniqueArray(fc.constantFrom(...Object.keys(byteStages)), { maxLength: 2 }),
  form: fc.constantFrom("pipe", "pipe in any order", "pipeline", "pipeline, then pipe"),
  order: fc.shuffledSubarray([0, 1, 2, 3, 4, 5], { minLength: 6 }),
  waits: fc.array(fc.constantFrom(false, false, false, true), { minLength: 6, maxLength: 6 }),
  ending: fc.constantFrom("completed", "failed", "failed", "aborted", "reader left", "reader had left"),
  pauses: fc.array(fc.boolean(), { maxLength: 24, size: "max" }),
  size: fc.constantFrom(1, 1, 5000),
});

/** Links the streams as the plan says. */
async function link(streams, { form, order, waits, ending }) {
  if (form.startsWith("pipeline")) {
    if (waits[0]) await nextTurn();
    const piped = pipeline(form === "pipeline" ? streams : streams.slice(0, -1), () => {});
    if (waits[1]) await nextTurn();
    if (form !== "pipeline") piped.pipe(streams.at(-1));
    return;
  }
  for (const at of form === "pipe" ? order.toSorted() : order) {
    if (at >= streams.length - 1) continue;
    // A stage that has lost its destination before the run reaches it looks like one that has yet to get one.
    const mayWait = form === "pipe" || ending !== "reader had left";
    if (waits[at] && mayWait) await sleep(1);
    streams[at].pipe(streams[at + 1]);
  }
}

/** Waits for the last listeners to go, which takes until a destroyed stream has closed. */
async function expectAllUntouched(states, isInPipeline) {
  for (const [each] of states) if (each.destroyed) await closed(each);
  await nextTurn();
  for (const [each, before] of states) expectUntouched(each, before, isInPipeline);
}

describe("a random chain", () => {
  for (const [name, open] of Object.entries(destinations)) {
    it(`to ${name} loses no line, stops its run with its reader, and leaves no error, client or listener behind`, () =>
      check(plans, async (plan) => {
        const { before, after, form, ending, pauses, size } = plan;
        const printed = captureConsole();
        const { out, leave, taken } = await open();
        const [setup, controller] = [heldInTool(), new AbortController()];
        const deltas = pauses.map((_, index) => `${index} `.repeat(size));
        const ends = {
          completed: "!",
          failed: fail(boom),
          aborted: () => nextTurn().then(() => controller.abort()),
        };
        const script = [
          ...deltas.flatMap((delta, at) => (pauses[at] ? [delta, nextTurn] : delta)),
          ends[ending],
        ];
        const result = await (ends[ending]
          ? start([script], {}, { signal: controller.signal })
          : stream(setup.agent));
        const streams = [
          toRunOutputReadable(result, ALL),
          ...before.map((stage) => eventStages[stage]()),
          createNdjsonTransform(),
          ...after.map((stage) => byteStages[stage]()),
          out,
        ];
        // From Node 24 on, pipeline throws for a destination that has closed.
        const leavesFirst = ending === "reader had left" && form !== "pipeline";
        if (leavesFirst) await Promise.all([setup.held.reached, closed(out), leave()]);
        const foreign = streams.filter((_, at) => at !== 0 && at !== before.length + 1);
        const states = foreign.map((each) => [each, stateOf(each)]);
        await link(streams, plan);

        if (ends[ending]) {
          await closed(out);
          const { bytes, error } = await taken();
          const records = parseLines(after.includes("gzip") && bytes.length > 0 ? gunzipPart(bytes) : bytes);
          expect(textOf(records)).to.equal(deltas.join("") + (ending === "completed" ? "!" : ""));
          expect(records.at(-1)?.type === "completed").to.equal(ending === "completed");
          expect(Boolean(error), "a broken end").to.equal(ending !== "completed");
          const isUnheard = form.startsWith("pipe ") || form === "pipe";
          const isPrinted = ending !== "completed" && isUnheard && Boolean(out.setHeader);
          expect(printed).to.have.length(Number(isPrinted));
        } else {
          await setup.held.reached;
          leave();
          await closed(out);
          await expectStopped(setup, result);
          expect(printed).to.deep.equal([]);
        }
        await until(() => streams.every(({ destroyed }) => destroyed));
        // Node leaves the listeners of a pipe that a stage of the user's made to a closed stream.
        await expectAllUntouched(states, form.startsWith("pipeline") || leavesFirst);
        await cleanUp();
      })).timeout(600_000);
  }
});

const sharedStreams = {
  "a Writable": (out) => out,
  PassThrough(out) {
    const shared = new PassThrough();
    shared.pipe(out);
    return shared;
  },
  gzip(out) {
    const shared = createGzip();
    shared.pipe(out);
    return shared;
  },
};

const runPlans = fc.record({
  stage: fc.constantFrom(undefined, "PassThrough", "narrow", "slow"),
  form: fc.constantFrom("pipe", "pipeline"),
  ending: fc.constantFrom("completed", "failed", "destroyed"),
  pauses: fc.array(fc.boolean(), { maxLength: 8 }),
});

/** Pipes one run into a shared stream, with each delta marked by `name`. Resolves with what it should have written. */
async function feed(shared, name, { stage, form, ending, pauses }, states) {
  const deltas = pauses.map((_, index) => `${name}${index} `);
  const held = gate();
  const last = { completed: [], failed: [fail(boom)], destroyed: [held.model] }[ending];
  const result = await start([
    [...deltas.flatMap((delta, at) => (pauses[at] ? [delta, nextTurn] : delta)), ...last],
  ]);
  const streams = [toRunOutputReadable(result), createNdjsonTransform()];
  if (stage) {
    streams.push(byteStages[stage]());
    states.push([streams[2], stateOf(streams[2].on("error", () => {}))]);
  }
  if (form === "pipeline") promises.pipeline(...streams, shared, { end: false }).catch(() => {});
  else {
    streams[1].on("error", () => {});
    streams.reduce((from, to) => from.pipe(to)).pipe(shared, { end: false });
  }
  if (ending === "destroyed") await held.reached.then(() => streams[0].destroy());
  await Promise.all(streams.map(closed));
  expect(streams[0].errored === boom, "the run's error").to.equal(ending === "failed");
  return { name, text: deltas.join(""), isWhole: ending !== "destroyed" };
}

describe("two random chains at once", () => {
  it("write all their lines to a shared stream, and leave it open and as it was, however they end", () => {
    const kinds = fc.constantFrom(...Object.keys(sharedStreams));
    return check(fc.tuple(kinds, runPlans, runPlans), async ([kind, first, second]) => {
      const out = sink(nextTurn);
      const shared = sharedStreams[kind](out).setMaxListeners(0);
      const states = [[shared, stateOf(shared)]];
      const runs = await Promise.all([feed(shared, "a", first, states), feed(shared, "b", second, states)]);
      expect([shared.writable, out.writable]).to.deep.equal([true, true]);
      // A shared stage waits for its own destination with a listener that Node adds.
      const hasOwnPipe = shared !== out;
      await expectAllUntouched(states, hasOwnPipe || first.form === "pipeline" || second.form === "pipeline");

      shared.end();
      await closed(out);
      const bytes = Buffer.concat(out.chunks);
      const records = parseLines(kind === "gzip" ? gunzipSync(bytes) : bytes);
      for (const { name, text, isWhole } of runs) {
        const written = textOf(records.filter(({ delta }) => delta?.startsWith(name)));
        expect(written).to.equal(isWhole ? text : text.slice(0, written.length));
      }
    });
  }).timeout(600_000);
});
