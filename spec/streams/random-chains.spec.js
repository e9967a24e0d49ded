import { createWriteStream, readFileSync } from "node:fs";
import http from "node:http";
import { pipeline, Writable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "chai";
import fc from "fast-check";
import { createNdjsonTransform, toRunOutputReadable } from "run-output-stream";
import { ALL, drain, expectStopped, parseLines, textOf, until } from "../support/observe.js";
import { check } from "../support/property.js";
import { captureConsole, cleanUp, listen, tempPath } from "../support/resources.js";
import { deferred, fail, heldInTool, nextTurn, start, stream } from "../support/script.js";
import { request } from "../support/servers.js";
import { byteStages, closed, eventStages, gunzipPart } from "./stages.js";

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
  waits: fc.array(fc.constantFrom(0, 0, 0, 5), { minLength: 6, maxLength: 6 }),
  ending: fc.constantFrom("completed", "failed", "failed", "aborted", "reader left", "reader had left"),
  pauses: fc.array(fc.boolean(), { maxLength: 24, size: "max" }),
  size: fc.constantFrom(1, 1, 5000),
});

/**
 * Links the streams as the plan says.
 * @returns the positions of the pipes that Node hides: those between two streams that were not yet linked to ours.
 */
async function link(streams, { before, form, order, waits }) {
  const last = streams.length - 1;
  if (form.startsWith("pipeline")) {
    if (waits[0]) await sleep(waits[0]);
    const piped = pipeline(form === "pipeline" ? streams : streams.slice(0, -1), () => {});
    if (waits[1]) await sleep(waits[1]);
    if (form !== "pipeline") piped.pipe(streams[last]);
    return [];
  }
  const [known, leadsToOurs, hidden] = [new Set([0, before.length + 1]), new Set([before.length + 1]), []];
  for (const at of (form === "pipe" ? order.toSorted() : order).filter((each) => each < last)) {
    if (waits[at]) await sleep(waits[at]);
    streams[at].pipe(streams[at + 1]);
    if (known.has(at)) known.add(at + 1);
    else if (leadsToOurs.has(at + 1)) for (const set of [known, leadsToOurs]) set.add(at);
    else hidden.push(at);
  }
  return hidden;
}

const listenersOn = (out) =>
  ["close", "finish", "error", "drain", "unpipe"].map((name) => out.listenerCount(name));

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
        const listeners = listenersOn(out);
        const hidden = await link(streams, plan);

        if (ends[ending]) {
          await closed(out);
          const { bytes, error } = await taken();
          const records = parseLines(after.includes("gzip") && bytes.length > 0 ? gunzipPart(bytes) : bytes);
          expect(textOf(records)).to.equal(deltas.join("") + (ending === "completed" ? "!" : ""));
          expect(records.at(-1)?.type === "completed").to.equal(ending === "completed");
          if (hidden.length === 0) expect(Boolean(error), "a broken end").to.equal(ending !== "completed");
          const isUnheard = form.startsWith("pipe ") || form === "pipe";
          const isPrinted = ending !== "completed" && isUnheard && Boolean(out.setHeader);
          if (hidden.length === 0 || isPrinted) expect(printed).to.have.length(Number(isPrinted));
        } else {
          await setup.held.reached;
          leave();
          await closed(out);
          const isSeen = hidden.every((at) => at === streams.length - 2 && !leavesFirst);
          if (!isSeen) streams[0].destroy();
          await expectStopped(setup, result);
          expect(printed).to.deep.equal([]);
        }
        // Node does not say whether a pipe that was made first would end its stage, so that stage may stay open.
        const owned = form === "pipe in any order" ? [streams[0], streams[before.length + 1]] : streams;
        if (hidden.length === 0) await until(() => owned.every(({ destroyed }) => destroyed));
        // `pipeline` leaves listeners of its own, and so does a hidden pipe to a closed stream.
        if (form !== "pipeline" && hidden.length === 0)
          expect(listenersOn(out).filter((count, at) => count > listeners[at])).to.deep.equal([]);
        await cleanUp();
      })).timeout(600_000);
  }
});
