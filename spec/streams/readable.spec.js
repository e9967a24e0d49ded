import { once } from "node:events";
import { createWriteStream, existsSync, readFileSync } from "node:fs";
import { PassThrough, Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { createGzip, gunzipSync } from "node:zlib";
import { expect } from "chai";
import { createNdjsonTransform, toRunOutputReadable } from "run-output-stream";
import {
  drain,
  expectStopped,
  parseLines,
  rejection,
  sink,
  textOf,
  typesOf,
  until,
} from "../support/observe.js";
import { captureConsole, defer, tempPath } from "../support/resources.js";
import { fail, gate, heldInTool, nextTurn, numbered, start, stream } from "../support/script.js";

const closed = (readable) => new Promise((resolve) => readable.on("close", resolve));

describe("toRunOutputReadable", () => {
  it("returns what Readable.from makes of an async generator", async () => {
    const [result, calls, { from }] = [await start([["a"]]), [], Readable];
    defer(() => Object.assign(Readable, { from }));
    Readable.from = (source) => {
      calls.push({ source, made: from(source) });
      return calls.at(-1).made;
    };
    expect(toRunOutputReadable(result)).to.equal(calls[0].made);
    expect(String(calls[0].source)).to.equal("[object AsyncGenerator]");
  });

  it("cancels the run when the signal that was given to its compose aborts", async () => {
    const [result, controller] = [await start([[gate().model]]), new AbortController()];
    const lines = toRunOutputReadable(result).compose(createNdjsonTransform(), { signal: controller.signal });
    controller.abort();
    expect((await drain(lines)).error.name).to.equal("AbortError");
    await until(() => result.cancelled);
  });

  it("pipes a run to a file", async () => {
    const path = tempPath("run.ndjson");
    const readable = toRunOutputReadable(await start([numbered(5000)]));
    expect(readable.readableObjectMode).to.equal(true);
    await pipeline(readable, createNdjsonTransform(), createWriteStream(path));
    const records = parseLines(readFileSync(path));
    expect(records).to.have.length(5001);
    expect(textOf(records)).to.equal(records.at(-1).finalOutput).and.equal(numbered(5000).join(""));
  });

  it("is destroyed with the run's error, after a slow reader has had every event", async () => {
    const boom = new Error("boom");
    const readable = toRunOutputReadable(await start([[...numbered(10), fail(boom)]]));
    const { events, error } = await drain(readable, () => sleep(20));
    expect(events).to.have.length(10);
    expect(error).to.equal(boom);
    expect(readable.errored).to.equal(boom);
  });

  it("gives a reader that pauses every one of many events before the error", async () => {
    const readable = toRunOutputReadable(await start([[...numbered(500), fail(new Error("boom"))]]));
    const events = [];
    readable.on("data", (event) => {
      events.push(event.delta);
      readable.pause();
      setImmediate(() => readable.resume());
    });
    await once(readable, "error");
    expect(events).to.deep.equal(numbered(500));
  });

  it("does not take a fast reader for a slow one because of a burst", async () => {
    const result = await start([[nextTurn, ...numbered(1000)]]);
    const { events, error } = await drain(
      toRunOutputReadable(result, { maxBufferedEvents: 8 }).pipe(
        new PassThrough({ objectMode: true, highWaterMark: 2000 }),
      ),
    );
    expect([events.length, error]).to.deep.equal([1001, undefined]);
  });

  it("makes pipeline reject even when the run throws undefined", async () => {
    const readable = toRunOutputReadable(await start([["a", fail(undefined)]]));
    const error = await rejection(pipeline(readable, createNdjsonTransform(), sink()));
    expect(error).to.be.instanceOf(Error).with.own.property("cause", undefined);
  });

  it("ends on an error event with emitErrors, so that a gzip file is whole", async () => {
    captureConsole();
    const path = tempPath("run.ndjson.gz");
    const readable = toRunOutputReadable(await start([["a", fail(new Error("boom"))]]), { emitErrors: true });
    await pipeline(readable, createNdjsonTransform(), createGzip(), createWriteStream(path));
    expect(typesOf(parseLines(gunzipSync(readFileSync(path))))).to.deep.equal(["text_delta", "error"]);
  });

  it("cancels the run when destroyed before the first read", async () => {
    const setup = heldInTool();
    const result = await stream(setup.agent);
    const readable = toRunOutputReadable(result);
    await setup.held.reached;
    await once(readable.destroy(), "close");
    await expectStopped(setup, result);
  });

  it("cancels the run when destroyed while the model is silent, and does not pass for ended", async () => {
    const held = gate();
    const result = await start([[held.model]]);
    const readable = toRunOutputReadable(result, { emitErrors: true });
    const piped = rejection(pipeline(readable, createNdjsonTransform(), sink()));
    await held.reached;
    await nextTurn();
    await closed(readable.destroy());
    await held.aborted;
    expect((await piped).code).to.equal("ERR_STREAM_PREMATURE_CLOSE");
    expect(readable.readableEnded).to.equal(false);
  });

  for (const end of ["source", "destination"]) {
    it(`cancels the run when the ${end} is destroyed during a tool call`, async () => {
      const [setup, boom] = [heldInTool(), new Error("boom")];
      const result = await stream(setup.agent);
      const ends = { source: toRunOutputReadable(result), destination: sink() };
      const piped = rejection(pipeline(ends.source, createNdjsonTransform(), ends.destination));
      await setup.held.reached;
      await nextTurn();
      ends[end].destroy(boom);
      expect(await piped).to.equal(boom);
      await expectStopped(setup, result);
    });
  }

  for (const [code, path] of [
    ["ENOSPC", () => "/dev/full"],
    ["ENOENT", () => tempPath("missing/run.ndjson")],
  ]) {
    it(`rejects with ${code} and stops the run when the file cannot be written`, async function () {
      if (code === "ENOSPC" && !existsSync("/dev/full")) this.skip();
      const setup = heldInTool();
      const result = await stream(setup.agent);
      const piped = pipeline(toRunOutputReadable(result), createNdjsonTransform(), createWriteStream(path()));
      expect((await rejection(piped)).code).to.equal(code);
      await expectStopped(setup, result);
    });
  }
});
