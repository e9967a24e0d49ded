import { once } from "node:events";
import { readFileSync } from "node:fs";
import http from "node:http";
import { PassThrough, Writable } from "node:stream";
import { finished, pipeline } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { createGzip, gunzipSync } from "node:zlib";
import { ZipArchive } from "archiver";
import { expect } from "chai";
import { Minipass } from "minipass";
import { createNdjsonTransform, toRunOutputReadable } from "run-output-stream";
import streamx from "streamx";
import { transform } from "through2";
import winston from "winston";
import { createWebSocketStream, WebSocket, WebSocketServer } from "ws";
import { drain, parseLines, rejection, sink, textOf, typesOf, until } from "../support/observe.js";
import { node } from "../support/process.js";
import { captureConsole, defer, listen, tempPath } from "../support/resources.js";
import { deferred, fail, gate, nextTurn, numbered, start } from "../support/script.js";
import { request } from "../support/servers.js";
import { closed, expectUntouched, gunzipPart, skipTime, speedUpClock, stateOf, stepClock } from "./stages.js";

const boom = new Error("boom");
const linesOf = (result, options) => toRunOutputReadable(result, options).pipe(createNdjsonTransform());
const serve = async (handle) => request(await listen(http.createServer((_req, res) => handle(res))));
const stalled = () => sink(() => new Promise(() => {}));

/** Pipes a run into a shared stream, and resolves with its error, if it has one. */
async function share(shared, script) {
  const lines = linesOf(await start([script]));
  lines.pipe(shared, { end: false });
  return finished(lines).catch((error) => error);
}

const runScript = (code) =>
  node([
    "--input-type=module",
    "-e",
    `import { createNdjsonTransform, toRunOutputReadable } from "run-output-stream";
    import { fail, gate, nextTurn, start } from "./spec/support/script.js";
    const linesOf = async (script) => toRunOutputReadable(await start([script])).pipe(createNdjsonTransform());
    ${code}`,
  ]);

describe("a stage from another library", () => {
  const copy = (chunk, ...rest) => rest.at(-1)(null, chunk);
  for (const [name, make] of Object.entries({
    minipass: () => new Minipass(),
    through2: () => transform(copy),
    streamx: () => new streamx.Transform({ transform: copy }),
  })) {
    it(`of ${name} passes a successful run, with pipeline and with pipe, and gets no method of ours`, async () => {
      for (const connect of [
        pipeline,
        (...streams) => finished(streams.reduce((from, to) => from.pipe(to))),
      ]) {
        const [stage, out] = [make(), sink()];
        const { methods } = stateOf(stage);
        await connect(toRunOutputReadable(await start([numbered(50)])), createNdjsonTransform(), stage, out);
        expect([textOf(out.records()), out.records().at(-1).type]).to.deep.equal([
          numbered(50).join(""),
          "completed",
        ]);
        expect(stateOf(stage).methods).to.deep.equal(methods);
      }
    });

    it(`of ${name} lets pipeline reject with a failed run's error`, async () => {
      const events = toRunOutputReadable(await start([["a", fail(boom)]]));
      expect(await rejection(pipeline(events, createNdjsonTransform(), make(), sink()))).to.equal(boom);
    });
  }

  it("of through2 that has an error listener does not keep a response from breaking", async () => {
    const { answer } = await serve(async (res) =>
      linesOf(await start([["a", fail(boom)]]))
        .pipe(transform(copy).on("error", () => {}))
        .pipe(res),
    );
    expect((await drain((await answer).body)).error.code).to.equal("ECONNRESET");
  });
});

describe("a shared stream", () => {
  it("stays open for a second run when the first fails unheard, and the script then exits with 1", async () => {
    const path = tempPath("runs.ndjson.gz");
    const { code, stderr } = await runScript(`
      import { createWriteStream } from "node:fs";
      import { createGzip } from "node:zlib";
      const [gzip, held] = [createGzip(), gate()];
      gzip.pipe(createWriteStream(${JSON.stringify(path)}));
      (await linesOf(["a", fail(new Error("boom"))])).on("close", held.open).pipe(gzip, { end: false });
      (await linesOf([held.model, "b"])).on("end", () => gzip.end()).pipe(gzip, { end: false });`);
    const records = parseLines(gunzipSync(readFileSync(path)));
    expect([textOf(records), records.at(-1).type]).to.deep.equal(["ab", "completed"]);
    expect([code, stderr.match(/Error: boom/g)]).to.deep.equal([1, ["Error: boom"]]);
  });

  it("keeps its response for a second run when the first fails unheard", async () => {
    const [printed, held, shared] = [captureConsole(), gate(), new PassThrough()];
    const { answer } = await serve(async (res) => {
      shared.pipe(res);
      share(shared, [held.model, "b"]).then(() => shared.end());
      linesOf(await start([["a", fail(boom)]]))
        .on("close", held.open)
        .pipe(shared, { end: false });
    });
    const { events, error } = await drain((await answer).body);
    expect([textOf(parseLines(Buffer.concat(events))), error, printed]).to.deep.equal([
      "ab",
      undefined,
      [boom.stack],
    ]);
  });

  it("stays open, while the response behind it breaks, when its only run fails unheard", async () => {
    const [printed, gzip] = [captureConsole(), createGzip()];
    const { answer } = await serve(async (res) =>
      linesOf(await start([["a", fail(boom)]]))
        .pipe(gzip, { end: false })
        .pipe(res),
    );
    const { events, error } = await drain((await answer).body);
    expect([textOf(parseLines(gunzipPart(Buffer.concat(events)))), error.code]).to.deep.equal([
      "a",
      "ECONNRESET",
    ]);
    expect([gzip.writable, printed]).to.deep.equal([true, [boom.stack]]);
  });

  it("cancels no run when its last viewer leaves, now or later", async () => {
    const [held, viewer, chunks] = [gate(), sink(), []];
    const shared = new PassThrough().on("data", (chunk) => chunks.push(chunk));
    shared.pipe(viewer);
    const first = share(shared, ["a", held.model, "b"]);
    await held.reached;
    await closed(viewer.destroy()).then(nextTurn);
    // Node has paused it.
    shared.resume();
    held.open();
    expect([await first, await share(shared, ["c"])]).to.deep.equal([undefined, undefined]);
    await finished(shared.end());
    expect(textOf(parseLines(Buffer.concat(chunks)))).to.equal("abc");
  });

  it("cancels its runs when it closes itself, also behind a stage", async () => {
    const shared = new PassThrough().resume();
    const results = [await start([[gate().model]]), await start([[gate().model]])];
    linesOf(results[0]).pipe(shared, { end: false });
    linesOf(results[1]).pipe(createGzip()).pipe(shared, { end: false });
    shared.destroy();
    await until(() => results.every(({ cancelled }) => cancelled));
  });

  it("still throws to the app's own try after a run, as a winston format does", async () => {
    const format = winston.format((info) => (info.message === "bad" ? fail(boom)() : info));
    const logger = winston.createLogger({
      format: format(),
      transports: [new winston.transports.Stream({ stream: sink() })],
    });
    const before = stateOf(logger);
    const events = toRunOutputReadable(await start([["a"]])).map(({ type }) => ({
      level: "info",
      message: type,
    }));
    events.pipe(logger, { end: false });
    await finished(events).then(nextTurn);
    expectUntouched(logger, before);
    expect(() => logger.write({ level: "info", message: "bad" })).to.throw(boom);
  });

  it("may be destroyed after a run with an error that the app handles, which goes no further", async () => {
    const [shared, out] = [new PassThrough(), sink()];
    shared.pipe(out);
    await share(shared, ["a"]);
    expect(await once(shared.destroy(boom), "error")).to.deep.equal([boom]);
    await nextTurn();
    expect(out.destroyed).to.equal(false);
  });

  it("gives none of our headers to a response that it is piped to after a run", async () => {
    const shared = new PassThrough();
    await share(shared, ["a"]);
    const { answer } = await serve((res) => shared.end().pipe(res));
    expect((await answer).headers).not.to.have.any.keys("content-type", "cache-control");
  });

  it("is as it was after a run that completes, fails or is destroyed, if it is stdout", async () => {
    const { code, stdout, stderr } = await runScript(`
      import { closed, expectUntouched, stateOf } from "./spec/streams/stages.js";
      process.stdout.write("\\n");
      await nextTurn();
      const before = stateOf(process.stdout);
      for (const last of ["b", fail(new Error("boom")), () => nextTurn().then(() => lines.destroy())]) {
        var lines = (await linesOf(["a", nextTurn, last])).on("error", () => {});
        lines.pipe(process.stdout);
        await closed(lines).then(nextTurn);
        expectUntouched(process.stdout, before);
      }`);
    expect([code, stderr, textOf(parseLines(stdout.slice(1)))]).to.deep.equal([0, "", "abaa"]);
  });
});

describe("a run's error, with a destination that", () => {
  it("is shared and never empty, goes on and leaves it open", async () => {
    const passedMs = stepClock();
    const write = (_chunk, _encoding, done) =>
      setImmediate(() => {
        if (busy.writable) busy.write("more");
        done();
      });
    const busy = new Writable({ write });
    defer(() => busy.destroy());
    busy.write("first");
    expect([await share(busy, ["a", fail(boom)]), busy.writable]).to.deep.equal([boom, true]);
    expect(passedMs()).to.be.below(3000);
  });

  it("never drains, goes on after ten seconds and not before", async () => {
    const [ended, out] = [deferred(), stalled()];
    const events = toRunOutputReadable(await start([["a", nextTurn, "b", fail(boom)]]), {
      onEnd: ended.resolve,
    });
    const rejected = rejection(pipeline(events, createNdjsonTransform(), out));
    await ended.promise.then(() => sleep(10));
    skipTime(7000);
    await sleep(30);
    expect(events.destroyed).to.equal(false);
    speedUpClock();
    expect(await rejected).to.equal(boom);
  });

  it("is slow but keeps taking data, waits for all of it", async () => {
    const out = sink(() => sleep(3).then(() => skipTime(2000)));
    const deltas = numbered(20);
    const events = toRunOutputReadable(await start([[...deltas, fail(boom)]]));
    const stage = events.map(({ delta }) => delta);
    expect(await rejection(pipeline(stage, new PassThrough({ highWaterMark: 1 }), out))).to.equal(boom);
    expect(out.text()).to.equal(deltas.join(""));
  });

  it("is a loop, waits however long it takes over each event", async () => {
    const events = toRunOutputReadable(await start([["a", "b", "c", fail(boom)]]));
    const read = await drain(events, () =>
      sleep(5)
        .then(() => skipTime(60_000))
        .then(() => sleep(15)),
    );
    expect([textOf(read.events), read.error]).to.deep.equal(["abc", boom]);
  });

  it("has stalled behind a stage, does not hold up the error that the user destroys that stage with", async () => {
    const [result, out] = [await start([["a", nextTurn, "b", gate().model]]), stalled()];
    const stage = linesOf(result).pipe(new PassThrough());
    stage.pipe(out);
    await until(() => out.writableLength > 0);
    expect(await once(stage.destroy(boom), "error")).to.deep.equal([boom]);
    await until(() => result.cancelled);
  });
});

describe("a source of the user's, piped into our Transform", () => {
  it("keeps an error of its own to itself, and has no listener of ours once it is unpiped", async () => {
    const source = new PassThrough({ objectMode: true }).on("error", () => {});
    const before = stateOf(source);
    const lines = source.pipe(createNdjsonTransform()).resume();
    await closed(source.destroy(new Error("It is not a run's.")));
    await nextTurn().then(nextTurn).then(nextTurn);
    expect(lines.destroyed).to.equal(false);
    await once(lines.destroy(), "close");
    expectUntouched(source, before);
  });
});

describe("a WebSocket's stream as the destination", () => {
  it("stays open, and the run goes on, when the handler of its inbound side ends", async () => {
    const [held, server, messages] = [gate(), http.createServer(), []];
    const accepted = once(new WebSocketServer({ server }), "connection");
    const client = new WebSocket(await listen(server)).on("message", (message) => messages.push(message));
    const [socket] = await accepted;
    const [duplex, handler] = [createWebSocketStream(socket), sink()];
    duplex.pipe(handler);
    linesOf(await start([["a", held.model, "b"]])).pipe(duplex);
    await held.reached;
    await closed(handler.end()).then(nextTurn);
    expect(duplex.destroyed).to.equal(false);
    held.open();
    await once(client, "close");
    expect(typesOf(parseLines(Buffer.concat(messages)))).to.deep.equal([
      "text_delta",
      "text_delta",
      "completed",
    ]);
  });
});

describe("an entry of archiver", () => {
  async function archiveOf(script) {
    const [archive, out] = [new ZipArchive({ store: true }), sink()];
    archive.pipe(out);
    archive.append(linesOf(await start([script])), { name: "run.ndjson" });
    return { archive, out };
  }

  it("has the lines of a run", async () => {
    const { archive, out } = await archiveOf(["a"]);
    await Promise.all([archive.finalize(), finished(out)]);
    expect(out.text()).to.include('{"type":"text_delta","delta":"a"}\n{"type":"completed"');
  });

  it("gives a failed run's error to the archive, and the process goes on", async () => {
    const { archive } = await archiveOf(["a", nextTurn, fail(boom)]);
    expect(await once(archive, "error")).to.deep.equal([boom]);
  });
});
