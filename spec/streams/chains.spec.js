import { once } from "node:events";
import { createWriteStream, readFileSync } from "node:fs";
import http from "node:http";
import http2 from "node:http2";
import net from "node:net";
import {
  compose,
  Duplex,
  PassThrough,
  pipeline as pipelineWithCallback,
  Readable,
  Transform,
} from "node:stream";
import { finished, pipeline } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { createGzip, gunzipSync } from "node:zlib";
import { expect } from "chai";
import compression from "compression";
import express from "express";
import {
  createNdjsonTransform,
  createSseTransform,
  toRunOutputEvents,
  toRunOutputReadable,
} from "run-output-stream";
import { transform } from "through2";
import {
  ALL,
  drain,
  expectStopped,
  parseLines,
  rejection,
  sink,
  textOf,
  typesOf,
  until,
  untilCollected,
} from "../support/observe.js";
import { node } from "../support/process.js";
import { captureConsole, defer, listen, tempPath } from "../support/resources.js";
import { deferred, fail, gate, heldInTool, nextTurn, numbered, start, stream } from "../support/script.js";
import { gather, request } from "../support/servers.js";
import { byteStages, closed, eventStages, gunzipPart, skipTime, speedUpClock, stepClock } from "./stages.js";

const boom = new Error("boom");
const DELTAS = numbered(30);
const TEXT = DELTAS.join("");
const fails = () => start([[...DELTAS.flatMap((delta) => [delta, nextTurn]), fail(boom)]]);
const linesOf = (result, options) => toRunOutputReadable(result, options).pipe(createNdjsonTransform());
/** Resolves once a run's error is waiting in its stream. */
async function afterFailure(result) {
  await result.completed.catch(() => {});
  for (let turn = 0; turn < 20; turn++) await nextTurn();
}

/** Serves one request with `handle(res)`, and returns the client. */
const serve = async (handle, app = (listener) => listener) =>
  request(await listen(http.createServer(app((_req, res) => handle(res)))));

async function receive({ answer }) {
  const { body, headers } = await answer;
  const { events, error } = await drain(body);
  return { bytes: Buffer.concat(events), isBroken: Boolean(error), headers };
}

const copy = async function* (events) {
  for await (const event of events) yield { ...event };
};

/** Each pipes a run to `out` with no error listener. */
const forms = {
  "a stage on each side": (result, out) =>
    toRunOutputReadable(result)
      .pipe(eventStages.slow())
      .pipe(createNdjsonTransform())
      .pipe(byteStages.slow())
      .pipe(out),
  "stages that were piped to the Transform first"(result, out) {
    const [first, second, lines] = [eventStages.rewriting(), eventStages.slow(), createNdjsonTransform()];
    lines.pipe(out);
    second.pipe(lines);
    first.pipe(second);
    toRunOutputReadable(result).pipe(first);
  },
  "an async map and a filter": (result, out) =>
    toRunOutputReadable(result)
      .map((event) => sleep(2, { ...event }))
      .filter(() => true)
      .pipe(createNdjsonTransform())
      .pipe(out),
  "a map of the lines": (result, out) =>
    linesOf(result)
      .map((chunk) => sleep(2, chunk))
      .pipe(out),
  "Readable.from of the loop": (result, out) =>
    Readable.from(toRunOutputEvents(result)).pipe(createNdjsonTransform()).pipe(out),
  "Readable.from of the loop, and a stage": (result, out) =>
    pipeline(
      Readable.from(toRunOutputEvents(result)),
      eventStages.PassThrough(),
      createNdjsonTransform(),
      out,
    ).catch(console.error),
  "a stage's own map, before the Transform": (result, out) =>
    toRunOutputReadable(result)
      .pipe(eventStages.PassThrough())
      .map((event) => event)
      .pipe(createNdjsonTransform())
      .pipe(out),
  "a through2 stage": (result, out) =>
    linesOf(result)
      .pipe(transform((chunk, _encoding, done) => done(null, chunk)))
      .pipe(out),
  "a composed stage": (result, out) =>
    toRunOutputReadable(result).pipe(compose(eventStages.PassThrough(), createNdjsonTransform())).pipe(out),
  "the Readable's compose": (result, out) =>
    toRunOutputReadable(result).compose(createNdjsonTransform()).pipe(out),
};

for (const [form, connect] of Object.entries(forms)) {
  describe(`a response behind ${form}`, () => {
    it("gets every line and then a broken body, and the error is printed once", async () => {
      const printed = captureConsole();
      const { bytes, isBroken } = await receive(await serve(async (res) => connect(await fails(), res)));
      expect([textOf(parseLines(bytes)), isBroken]).to.deep.equal([TEXT, true]);
      await until(() => printed.length > 0);
      expect(printed).to.have.length(1);
    });

    it("cancels the run when its client leaves, with no unhandled error", async () => {
      captureConsole();
      const setup = heldInTool();
      const result = await stream(setup.agent);
      const client = await serve((res) => connect(result, res));
      await Promise.all([
        once(
          (await client.answer).body.on("error", () => {}),
          "data",
        ),
        setup.held.reached,
      ]);
      client.leave();
      await expectStopped(setup, result);
    });
  });
}

describe("a response at the end of a chain", () => {
  it("gets the Transform's headers through other stages, also when those are linked later", async () => {
    const [held, stage] = [gate(), new PassThrough()];
    toRunOutputReadable(await start([[held.model]]))
      .pipe(createSseTransform())
      .pipe(stage);
    await held.reached;
    const { answer } = await serve((res) => stage.pipe(res).setHeader("Cache-Control", "private"));
    expect((await answer).headers).to.include({
      "content-type": "text/event-stream; charset=utf-8",
      "cache-control": "private",
    });
  });

  it("gets every line through a stage and compression()", async () => {
    captureConsole();
    const handle = async (res) =>
      forms["a stage on each side"](await fails(), res.setHeader("Cache-Control", "no-store"));
    const app = (listener) => express().use(compression({ filter: () => true, threshold: 0 }), listener);
    const { bytes, isBroken } = await receive(await serve(handle, app));
    expect([textOf(parseLines(gunzipPart(bytes))), isBroken]).to.deep.equal([TEXT, true]);
  });

  it("gets every line over HTTP/2, where a client that leaves cancels the run", async () => {
    captureConsole();
    const setup = heldInTool();
    const results = [await fails(), await stream(setup.agent)];
    const waiting = [...results];
    const server = http2.createServer((_req, res) => forms["a stage on each side"](waiting.shift(), res));
    const session = http2.connect(await listen(server));
    defer(() => session.destroy());
    const received = gather(session.request({ ":method": "POST" }).end());
    await rejection(received.ended);
    expect(textOf(parseLines(received.text()))).to.equal(TEXT);
    const body = session.request({ ":method": "POST" }).end();
    await Promise.all([once(body, "data"), setup.held.reached]);
    body.close(http2.constants.NGHTTP2_CANCEL);
    await expectStopped(setup, results[1]);
  });

  it("is broken with { end: false } if nobody listens, while a file beside it stays open", async () => {
    const [printed, log] = [captureConsole(), sink()];
    const client = await serve(async (res) => {
      const lines = linesOf(await fails());
      for (const out of [log, res]) lines.pipe(out, { end: false });
    });
    expect((await receive(client)).isBroken).to.equal(true);
    expect([printed, log.writable, textOf(log.records())]).to.deep.equal([[boom.stack], true, TEXT]);
  });

  it("is left to the error listener with { end: false }", async () => {
    const client = await serve(async (res) =>
      linesOf(await fails())
        .on("error", () => res.end('{"type":"mine"}\n'))
        .pipe(res, { end: false }),
    );
    const { bytes, isBroken } = await receive(client);
    expect([parseLines(bytes).at(-1), isBroken]).to.deep.equal([{ type: "mine" }, false]);
  });

  it("keeps the process alive when a file beside it has no error listener", async () => {
    const [printed, log] = [captureConsole(), sink()];
    await receive(
      await serve(async (res) => {
        const lines = linesOf(await fails());
        for (const out of [res, log]) lines.pipe(out);
      }),
    );
    await closed(log);
    expect([printed, log.errored]).to.deep.equal([[boom.stack], boom]);
  });

  it("is broken after its headers when it is piped to a stream that has already failed", async () => {
    const lines = linesOf(await start([[gate().model]])).on("error", () => {});
    await closed(lines.destroy(boom));
    const { headers, isBroken } = await receive(await serve((res) => lines.pipe(res)));
    expect([headers["content-type"], isBroken]).to.deep.equal(["application/x-ndjson; charset=utf-8", true]);
  });

  it("is broken after every line if its stage was piped to it first", async () => {
    const printed = captureConsole();
    const client = await serve(async (res) => {
      const gzip = createGzip();
      gzip.pipe(res);
      linesOf(await fails()).pipe(gzip);
    });
    const { bytes, isBroken } = await receive(client);
    expect([textOf(parseLines(gunzipPart(bytes))), isBroken, printed]).to.deep.equal([
      TEXT,
      true,
      [boom.stack],
    ]);
  });

  it("is broken, and its pipeline rejects, behind stages that were piped by hand", async () => {
    const rejected = deferred();
    const client = await serve(async (res) =>
      rejected.resolve(rejection(pipeline(linesOf(await fails()).pipe(createGzip()), res))),
    );
    const { bytes, isBroken } = await receive(client);
    expect([textOf(parseLines(gunzipPart(bytes))), isBroken]).to.deep.equal([TEXT, true]);
    expect(await rejected.promise).to.equal(boom);
  });

  it("gets the headers of a Transform that the Readable was composed with", async () => {
    const client = await serve(async (res) =>
      toRunOutputReadable(await start([["a"]]))
        .compose(createNdjsonTransform())
        .pipe(res),
    );
    expect((await receive(client)).headers["content-type"]).to.include("application/x-ndjson");
  });

  for (const [form, connect] of Object.entries(forms).filter(([name]) => !/the loop|own map/.test(name))) {
    it(`whose client had already left cancels the run behind ${form}`, async () => {
      const arrived = deferred();
      const client = await serve(arrived.resolve);
      const res = await arrived.promise;
      client.leave();
      await closed(res);
      const result = await start([[gate().model]]);
      connect(result, res);
      await until(() => result.cancelled);
    });
  }
});

describe("a run's error", () => {
  it("waits for a slow destination behind a generator stage that passes the same events on", async () => {
    async function* passOn(events) {
      yield* events;
    }
    const taken = [];
    const out = sink((chunk) => sleep(30).then(() => out.destroyed || taken.push(chunk)));
    const events = toRunOutputReadable(await start([["a", nextTurn, "b", fail(boom)]]));
    const error = await rejection(pipeline(events, passOn, createNdjsonTransform(), out));
    expect([error, textOf(parseLines(Buffer.concat(taken)))]).to.deep.equal([boom, "ab"]);
  });

  it("loses no line behind a generator stage as an event, with emitErrors", async () => {
    const [events, out] = [
      toRunOutputReadable(await fails(), { emitErrors: true, onError() {} }),
      sink(nextTurn),
    ];
    await pipeline(events, copy, createNdjsonTransform(), out);
    expect([textOf(out.records()), out.records().at(-1).error.code]).to.deep.equal([TEXT, "run_failed"]);
  });

  for (const [arrival, arrive] of Object.entries({
    "a destination": (lines) => once(lines.pipe(sink()), "error").then(([error]) => error),
    "a loop": async (lines) => (await drain(lines)).error,
    "an error listener": (lines) => once(lines, "error").then(([error]) => error),
  })) {
    it(`waits until its stream has ${arrival}`, async () => {
      speedUpClock();
      const results = await Promise.all(
        [[], [], [], DELTAS].map((deltas) => start([[...deltas, fail(boom)]])),
      );
      const streams = [
        toRunOutputReadable(results[0]),
        linesOf(results[1]),
        linesOf(results[2]).pipe(createGzip()),
        linesOf(results[3]),
      ];
      // Longer than an error that has a listener would wait.
      await Promise.all(results.map(afterFailure)).then(() => sleep(30));
      expect(streams.filter(({ destroyed }) => destroyed)).to.deep.equal([]);
      expect(await Promise.all(streams.map(arrive))).to.deep.equal(Array(4).fill(boom));
    });
  }

  it("reaches a listener even when the stages are full and nothing reads them", async () => {
    const passedMs = stepClock();
    const errors = [
      pipeline(toRunOutputReadable(await fails()), createNdjsonTransform(), byteStages.narrow()),
      pipeline(toRunOutputReadable(await fails()), createNdjsonTransform(), byteStages.PassThrough()),
      finished(toRunOutputReadable(await fails())),
    ];
    expect(await Promise.all(errors.map(rejection))).to.deep.equal([boom, boom, boom]);
    expect(passedMs()).to.be.below(10_000);
  });

  it("leaves a moment for a reader, even when it has a listener", async () => {
    const [result, out] = [await start([["a", fail(boom)]]), sink().on("error", () => {})];
    const body = linesOf(result)
      .pipe(new PassThrough())
      .on("error", () => {});
    await afterFailure(result);
    await closed(body.pipe(out));
    expect([textOf(out.records()), out.errored]).to.deep.equal(["a", boom]);
  });

  it("does not keep a chain that nobody reads in memory", async () => {
    const abandon = async () => {
      const result = await start([["a", fail(boom)]]);
      const lines = linesOf(result);
      await afterFailure(result);
      return new WeakRef(lines);
    };
    await untilCollected([await abandon()]);
  });

  it("ends a script that does not listen for it, as any stream's error does", async () => {
    const play = async (end) => {
      const script = `
        import { PassThrough } from "node:stream";
        import { createNdjsonTransform, toRunOutputReadable } from "run-output-stream";
        import { fail, start } from "./spec/support/script.js";
        toRunOutputReadable(await start([["a", fail(new Error("boom"))]])).pipe(createNdjsonTransform())${end};`;
      const { code, stderr } = await node(["--input-type=module", "-e", script]);
      expect([code, stderr.includes("Error: boom")]).to.deep.equal([1, true]);
    };
    await Promise.all([".resume()", ".pipe(new PassThrough()).resume()", ".pipe(process.stdout)"].map(play));
  });

  it("is emitted by no later stage when a listener on the Readable has it", async () => {
    const events = toRunOutputReadable(await fails());
    const last = events.pipe(createNdjsonTransform()).pipe(new PassThrough()).resume();
    expect(await Promise.all([once(events, "error"), closed(last)])).to.deep.equal([[boom], undefined]);
  });

  it("waits for a slow reader of Readable.toWeb of the events", async () => {
    const { events, error } = await drain(Readable.toWeb(toRunOutputReadable(await fails())), () => sleep(2));
    expect([textOf(events), error]).to.deep.equal([TEXT, boom]);
  });

  it("waits for the writes of a Duplex whose other side nobody reads", async () => {
    const chunks = [];
    const write = (chunk, _encoding, done) => {
      // The first write takes longer than an error would wait for a reader.
      if (chunks.length === 0) setTimeout(skipTime, 5, 1500);
      setTimeout(() => done(void chunks.push(chunk)), chunks.length ? 0 : 60);
    };
    const duplex = new Duplex({ read() {}, write });
    expect(
      await rejection(pipeline(toRunOutputReadable(await fails()), createNdjsonTransform(), duplex)),
    ).to.equal(boom);
    expect(textOf(parseLines(Buffer.concat(chunks)))).to.equal(TEXT);
  });

  it("goes to a socket without waiting for its reader, or touching what it is piped to", async () => {
    const received = deferred();
    const { port } = new URL(
      await listen(net.createServer((socket) => received.resolve(gather(socket).ended))),
    );
    const [socket, replies] = [net.connect(port, "127.0.0.1").on("error", () => {}), sink()];
    linesOf(await fails())
      .pipe(socket)
      .pipe(replies);
    expect([textOf(parseLines(await received.promise)), replies.destroyed]).to.deep.equal([TEXT, false]);
  });

  it("does not take a method named flush on a stage of events for a compressor's", async () => {
    const [stage, out] = [
      Object.assign(eventStages.PassThrough(), { flush: fail(new Error("called")) }),
      sink(),
    ];
    expect(
      await rejection(pipeline(toRunOutputReadable(await fails()), stage, createNdjsonTransform(), out)),
    ).to.equal(boom);
  });
});

describe("a stage of the user's that fails", () => {
  const failing = (breaks) =>
    new Transform({
      objectMode: true,
      transform(event, _encoding, done) {
        if (event.type === "tool_call") breaks(this, done);
        else done(null, event);
      },
    });
  const ways = {
    "its callback": (_stage, done) => done(boom),
    destroy: (stage) => stage.destroy(boom),
  };

  for (const [way, breaks] of Object.entries(ways)) {
    for (const form of ["pipe", "pipeline"]) {
      it(`by ${way}, with ${form}, cancels the run and closes a destination that has stalled`, async () => {
        const [setup, heard] = [heldInTool(), deferred()];
        const result = await stream(setup.agent);
        const out = sink(() => new Promise(() => {}));
        const streams = [toRunOutputReadable(result, ALL), failing(breaks), createNdjsonTransform(), out];
        if (form === "pipe") {
          streams[1].on("error", heard.resolve);
          streams.reduce((from, to) => from.pipe(to));
        } else pipeline(streams).catch(heard.resolve);
        expect(await heard.promise).to.equal(boom);
        await Promise.all([closed(out), result.completed]);
        expect([result.cancelled, setup.paid.runs, out.writableEnded]).to.deep.equal([true, 0, false]);
      });
    }
  }

  it("by a throw for an event of the Readable's, stops the run and rejects pipeline", async () => {
    const result = await start([[nextTurn, nextTurn, "a", gate().model]]);
    const stage = new Transform({ objectMode: true, transform: fail(boom) });
    const error = await rejection(
      pipeline(toRunOutputReadable(result), stage, createNdjsonTransform(), sink()),
    );
    expect([error, result.cancelled]).to.deep.equal([boom, true]);
  });

  it("may be the destination, whose throw stops the run and rejects pipeline", async () => {
    const result = await start([["a", gate().model]]);
    const error = await rejection(
      pipeline(toRunOutputReadable(result), createNdjsonTransform(), sink(fail(boom))),
    );
    expect([error, result.cancelled]).to.deep.equal([boom, true]);
  });

  it("may be the function of the Readable's map, which breaks a response after the earlier lines", async () => {
    const [result, printed] = [await start([["a", "b", gate().model]]), captureConsole()];
    const client = await serve((res) =>
      toRunOutputReadable(result)
        .map((event) => (event.delta === "b" ? fail(boom)() : event))
        .pipe(createNdjsonTransform())
        .pipe(res),
    );
    const { bytes, isBroken } = await receive(client);
    expect([textOf(parseLines(bytes)), isBroken, result.cancelled]).to.deep.equal(["a", true, true]);
    expect(printed).to.deep.equal([boom.stack]);
  });

  it("takes only its own branch with it", async () => {
    const setup = heldInTool();
    const events = toRunOutputReadable(await stream(setup.agent), ALL);
    const [broken, whole] = [sink().on("error", () => {}), sink()];
    events
      .pipe(failing(ways.destroy).on("error", () => {}))
      .pipe(createNdjsonTransform())
      .pipe(broken);
    events.pipe(createNdjsonTransform()).pipe(whole);
    await closed(broken);
    setup.held.open();
    await finished(whole);
    expect([broken.writableEnded, whole.records().at(-1).type]).to.deep.equal([false, "completed"]);
  });
});

describe("a stage that ends its output early", () => {
  /** Lets one event through. Unless it `goesOn`, it never takes another. */
  const firstOnly = (goesOn = true) => {
    let count = 0;
    return new Transform({
      objectMode: true,
      transform(event, _encoding, done) {
        if (count++ === 0) for (const each of [event, null]) this.push(each);
        if (goesOn) done();
      },
    });
  };

  it("cancels the run, and lets pipeline resolve once a slow destination has the line", async () => {
    const [result, ended, out] = [await start([["a", "b", gate().model]]), deferred(), sink(() => sleep(20))];
    const events = toRunOutputReadable(result, { onEnd: ended.resolve });
    await pipeline(events, firstOnly(), createNdjsonTransform(), out);
    expect([textOf(out.records()), (await ended.promise).status]).to.deep.equal(["a", "disconnected"]);
  });

  it("ends the body cleanly, and raises no error of a run that had failed meanwhile", async () => {
    const result = await start([["a", "b", fail(boom)]]);
    const events = toRunOutputReadable(result);
    await afterFailure(result);
    const client = await serve((res) => events.pipe(firstOnly()).pipe(createNdjsonTransform()).pipe(res));
    const [{ bytes, isBroken }] = await Promise.all([receive(client), closed(events)]);
    expect([textOf(parseLines(bytes)), isBroken, events.errored]).to.deep.equal(["a", false, null]);
  });

  it("is not waited for when it takes nothing more", async () => {
    const events = toRunOutputReadable(await start([["a", gate().model]]));
    events.pipe(firstOnly(false)).pipe(createNdjsonTransform()).pipe(sink());
    await finished(events);
  });

  it("leaves the run to another branch", async () => {
    const [setup, cut, whole] = [heldInTool(), sink(), sink()];
    const events = toRunOutputReadable(await stream(setup.agent));
    events.pipe(firstOnly()).pipe(createNdjsonTransform()).pipe(cut);
    events.pipe(createNdjsonTransform()).pipe(whole);
    await finished(cut).then(setup.held.open);
    await finished(whole);
    expect(whole.records().at(-1).type).to.equal("completed");
  });

  it("is not a Duplex whose other side has ended", async () => {
    const [setup, out] = [heldInTool(), sink()];
    const duplex = new Duplex({ read: () => duplex.push(null), write: out.write.bind(out) });
    linesOf(await stream(setup.agent))
      .pipe(duplex)
      .resume();
    await once(duplex, "end").then(setup.held.open);
    await finished(duplex);
    expect(out.records().at(-1).type).to.equal("completed");
  });
});

describe("a lost destination", () => {
  for (const [name, leave] of Object.entries({
    "a stage in a pipeline of its own": (stage) => {
      const out = sink();
      pipeline(stage, out).catch(() => {});
      out.destroy();
    },
    "a stage under Readable.toWeb": (stage) => Readable.toWeb(stage).cancel(),
  })) {
    it(`is a disconnect and no failure, behind ${name}`, async () => {
      const [setup, ended] = [heldInTool(), deferred()];
      const stage = linesOf(await stream(setup.agent), { onEnd: ended.resolve }).pipe(new PassThrough());
      await setup.held.reached;
      await leave(stage);
      expect((await ended.promise).status).to.equal("disconnected");
    });
  }

  it("settles a pipeline whose stages had already been given their end", async () => {
    for (const stages of [[], [eventStages.PassThrough()]]) {
      const [result, out] = [
        await start([["a", nextTurn, "b", nextTurn, "c"]]),
        sink(() => new Promise(() => {})),
      ];
      const lines = createNdjsonTransform();
      const done = rejection(pipeline(toRunOutputReadable(result), ...stages, lines, out));
      await until(() => lines.writableEnded);
      out.destroy(boom);
      expect(await done).to.equal(boom);
    }
  });

  it("cancels the run only as the last of those that a stage had before it was linked", async () => {
    const [setup, stage, outs] = [heldInTool(), new PassThrough(), [sink(), sink().on("error", () => {})]];
    for (const out of outs) stage.pipe(out);
    const result = await stream(setup.agent);
    linesOf(result).pipe(stage);
    await setup.held.reached;
    await closed(outs[0].destroy());
    await nextTurn();
    expect(result.cancelled).to.equal(false);
    outs[1].destroy(boom);
    await expectStopped(setup, result);
  });

  it("is not one that the user unpipes, from any stage", async () => {
    const [held, stage, outs] = [gate(), new PassThrough(), [sink(), sink(), sink()]];
    stage.pipe(outs[0]);
    linesOf(await start([[held.model, "a"]])).pipe(stage);
    stage.unpipe(outs[0]).pipe(outs[1]);
    stage.unpipe();
    await Promise.all(outs.slice(0, 2).map((out) => closed(out.destroy())));
    held.open();
    await finished(stage.pipe(outs[2]));
    expect(typesOf(outs[2].records())).to.deep.equal(["text_delta", "completed"]);
  });

  it("settles a pipeline whose last stage was piped on, wherever the run's end is waiting", async () => {
    for (const count of [1, 2, 3, 4]) {
      const [out, ended, settled] = [sink(() => new Promise(() => {})), deferred(), deferred()];
      const script = numbered(count).flatMap((delta) => [delta, nextTurn, nextTurn]);
      const events = toRunOutputReadable(await start([script]), { onEnd: ended.resolve });
      pipelineWithCallback(events, createNdjsonTransform(), byteStages.narrow(), settled.resolve).pipe(out);
      await ended.promise.then(nextTurn).then(nextTurn);
      out.destroy();
      expect((await settled.promise).code).to.equal("ERR_STREAM_PREMATURE_CLOSE");
    }
  });

  it("leaves a source of the user's alone", async () => {
    const [source, out] = [new PassThrough({ objectMode: true }), sink()];
    const lines = source.pipe(createNdjsonTransform());
    lines.pipe(out).destroy();
    await closed(lines);
    expect(source.destroyed).to.equal(false);
  });

  it("makes a loop throw that writes to the Transform itself, once it feeds no other", async () => {
    const [setup, transforms] = [
      heldInTool(),
      [createNdjsonTransform().resume(), createNdjsonTransform().resume()],
    ];
    const result = await stream(setup.agent);
    const done = drain(toRunOutputEvents(result), (event) => transforms.map((each) => each.write(event)));
    await setup.held.reached.then(nextTurn);
    await closed(transforms[0].destroy());
    expect(result.cancelled).to.equal(false);
    transforms[1].destroy();
    expect((await done).error.name).to.equal("AbortError");
    await expectStopped(setup, result);
  });
});

describe("many runs in one destination", () => {
  const listeners = (out) => out.eventNames().map((name) => [name, out.listenerCount(name)]);

  it("leave no listener on a file, however they end", async () => {
    const file = createWriteStream(tempPath("runs.ndjson"));
    await once(file, "ready");
    const before = listeners(file);
    for (let index = 0; index < 12; index++) {
      const lines = linesOf(await start([["a", index % 2 ? fail(boom) : "b"]]));
      lines.pipe(file, { end: false });
      await finished(lines).catch(() => {});
    }
    expect(listeners(file)).to.deep.equal(before);
    await finished(file.end());
    expect(textOf(parseLines(readFileSync(file.path)))).to.equal("aba".repeat(6));
  });

  it("share a gzip stage and a Transform, which a failure leaves open", async () => {
    const [lines, gzip, out] = [createNdjsonTransform(), createGzip(), sink()];
    gzip.pipe(out);
    lines.pipe(gzip);
    for (const last of [fail(boom), "b"]) {
      const stage = eventStages.rewriting();
      stage.pipe(lines, { end: false });
      await finished(toRunOutputReadable(await start([["a", last]])).pipe(stage)).catch(() => {});
    }
    lines.end();
    await finished(out);
    expect(textOf(parseLines(gunzipSync(Buffer.concat(out.chunks))))).to.equal("aab");
  });
});

describe("a listener for the Readable's data", () => {
  it("gets every event, beside a pipe or as the one that writes to the Transform", async () => {
    captureConsole();
    for (const isPiped of [true, false]) {
      const [events, lines, seen] = [
        toRunOutputReadable(await fails(), { emitErrors: true }),
        createNdjsonTransform(),
        [],
      ];
      events.on("data", (event) => seen.push(event) && (isPiped || lines.write(event)));
      if (isPiped) events.pipe(lines);
      lines.resume();
      await finished(events);
      expect(textOf(seen)).to.equal(TEXT);
    }
  });
});

describe("a chain that is already flowing", () => {
  /** Serves a run that says "a", waits for `change(events, lines)`, and says "b". */
  async function changeMidway(change) {
    const [held, last, changed] = [gate(), gate(), deferred()];
    const client = await serve(async (res) => {
      const events = toRunOutputReadable(
        await start([[nextTurn, nextTurn, "a", held.model, "b", nextTurn, "c", last.model]]),
      );
      const lines = events.pipe(createNdjsonTransform());
      lines.pipe(res);
      changed.resolve(() => change(events, lines, held.open));
    });
    const received = gather((await client.answer).body);
    await until(() => received.text().includes('"a"'));
    await (await changed.promise)();
    held.open();
    last.open();
    return received;
  }

  it("gives events and bytes to listeners that join it", async () => {
    const [seen, chunks] = [[], []];
    const { ended } = await changeMidway((events, lines) => {
      events.on("data", (event) => seen.push(event));
      lines.on("data", (chunk) => chunks.push(chunk));
    });
    const texts = [parseLines(await ended), seen, parseLines(Buffer.concat(chunks))].map((each) =>
      textOf(each),
    );
    expect(texts).to.deep.equal(["abc", "bc", "bc"]);
  });

  for (const [name, stop, go] of [
    ["the Readable is paused", (events) => events.pause(), (events) => events.resume()],
    ["the Transform is paused", (_events, lines) => lines.pause(), (_events, lines) => lines.resume()],
    ["the Transform is corked", (_events, lines) => lines.cork(), (_events, lines) => lines.uncork()],
  ]) {
    it(`holds its output while ${name}`, async () => {
      const { ended } = await changeMidway(async (events, lines, open) => {
        stop(events, lines);
        open();
        await until(() => events.readableLength + lines.readableLength + lines.writableLength > 0);
        await nextTurn().then(nextTurn);
        go(events, lines);
      });
      expect(textOf(parseLines(await ended))).to.equal("abc");
    });
  }

  it("gives a response the encoding that was set on the Transform", async () => {
    const client = await serve(async (res) =>
      linesOf(await start([[nextTurn, "a"]]))
        .setEncoding("hex")
        .pipe(res),
    );
    expect(textOf(parseLines(Buffer.from(String((await receive(client)).bytes), "hex")))).to.equal("a");
  });

  it("is cancelled, with no error, when its Transform is ended", async () => {
    const held = gate();
    const result = await start([[held.model, () => lines.end(), "a", gate().model]]);
    const lines = linesOf(result);
    const done = finished(lines.pipe(sink()));
    await held.reached.then(nextTurn).then(held.open);
    await Promise.all([done, until(() => result.cancelled)]);
  });

  it("counts the events that a stalled destination has not taken against maxBufferedEvents", async () => {
    const result = await start([[...numbered(200).flatMap((delta) => [delta, nextTurn]), gate().model]]);
    const out = linesOf(result, { maxBufferedEvents: 50 }).pipe(sink(() => new Promise(() => {})));
    await until(() => result.cancelled);
    out.destroy();
  });
});
