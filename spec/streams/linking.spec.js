import { once } from "node:events";
import http from "node:http";
import http2 from "node:http2";
import net from "node:net";
import { PassThrough, Writable } from "node:stream";
import { finished, pipeline } from "node:stream/promises";
import { expect } from "chai";
import {
  createNdjsonTransform,
  createSseTransform,
  toRunOutputEvents,
  toRunOutputReadable,
} from "run-output-stream";
import { ALL, collect, drain, parseLines, rejection, sink, textOf, until } from "../support/observe.js";
import { captureConsole, defer, listen } from "../support/resources.js";
import { call, deferred, fail, gate, makeTool, nextTurn, numbered, start } from "../support/script.js";
import { gather, request } from "../support/servers.js";
import { closed } from "./stages.js";

const boom = new Error("boom");
const linesOf = (result, options) => toRunOutputReadable(result, options).pipe(createNdjsonTransform());
const silent = () => start([[gate().model]]);
const stalled = () => sink(() => new Promise(() => {}));
const paced = (count) => numbered(count).flatMap((delta) => [delta, nextTurn]);
const serve = async (handle) => request(await listen(http.createServer((_req, res) => handle(res))));
const turns = async () => {
  for (let turn = 0; turn < 20; turn++) await nextTurn();
};

describe("linking a chain", () => {
  it("writes nothing to a destination that had been ended", async () => {
    const result = await start([["a", gate().model]]);
    const [lines, out] = [linesOf(result), stalled()];
    await once(lines, "readable");
    lines.pipe(out.end("last"));
    await until(() => result.cancelled);
    expect([out.text(), out.errored]).to.deep.equal(["last", null]);
  });

  it("sees that an HTTP/2 client had left", async () => {
    const arrived = deferred();
    const session = http2.connect(await listen(http2.createServer((_req, res) => arrived.resolve(res))));
    defer(() => session.destroy());
    const body = session.request({ ":method": "POST" });
    const res = await arrived.promise;
    body.close(http2.constants.NGHTTP2_CANCEL);
    await once(res, "close");
    const result = await silent();
    linesOf(result).pipe(res);
    await until(() => result.cancelled);
  });

  it("ends a destination of a stream that had ended", async () => {
    const lines = linesOf(await start([["a"]]));
    await closed(lines.resume());
    const out = lines.pipe(sink());
    await closed(out).then(nextTurn);
    expect(out.writableFinished).to.equal(true);
  });

  it("writes no event of a flowing stream to a second destination that had been ended", async () => {
    const ended = new PassThrough({ objectMode: true }).end();
    const events = toRunOutputReadable(await start([[nextTurn, () => events.pipe(ended), "a"]]));
    await finished(events.pipe(createNdjsonTransform()).resume());
    expect(ended.errored).to.equal(null);
  });

  it("sees a closed destination behind a stage that has a listener for its data or its end", async () => {
    for (const name of ["data", "end"]) {
      const result = await silent();
      linesOf(result)
        .pipe(new PassThrough().on(name, () => {}))
        .pipe(sink().destroy());
      await until(() => result.cancelled);
    }
  });

  it("sees the failure of a destination that was linked first, and does not close", async () => {
    const [result, stage] = [await start([["a", gate().model]]), new PassThrough()];
    stage.pipe(
      new Writable({ autoDestroy: false, write: (_chunk, _encoding, done) => done(boom) }).on(
        "error",
        () => {},
      ),
    );
    linesOf(result).pipe(stage);
    await until(() => result.cancelled);
  });

  it("does not tell a stage's own end listener of a failure", async () => {
    const [stage, out, seen] = [new PassThrough(), sink(), []];
    stage
      .on("end", () => seen.push("end"))
      .on("error", ({ message }) => seen.push(message))
      .pipe(out);
    linesOf(await start([["a", fail(boom)]])).pipe(stage);
    await Promise.all([closed(stage), closed(out)]);
    expect([seen, out.errored]).to.deep.equal([["boom"], boom]);
  });

  it("lets the user unpipe every destination, and pipe to another as one closes", async () => {
    const [held, outs] = [gate(), [sink(), sink(), sink()]];
    const lines = linesOf(await start([[held.model, "a"]]));
    lines.pipe(outs[0]);
    lines.unpipe();
    outs[1].on("close", () => lines.pipe(outs[2]));
    outs[0].destroy();
    await nextTurn();
    lines.pipe(outs[1]).destroy();
    await nextTurn().then(held.open);
    await finished(outs[2]);
    expect(textOf(outs[2].records())).to.equal("a");
  });

  it("watches a shared destination once, for as long as any run is left", async () => {
    const shared = new PassThrough().resume();
    const feed = (result) => {
      const lines = linesOf(result);
      lines.pipe(shared, { end: false });
      return finished(lines).catch(() => {});
    };
    const count = () => shared.eventNames().reduce((sum, name) => sum + shared.listenerCount(name), 0);
    await feed(await start([["a"]]));
    const [before, last] = [count(), await silent()];
    await Promise.all([feed(await start([paced(3)])), feed(await start([paced(3)]))]);
    expect(count()).to.equal(before);
    const done = feed(last);
    await feed(await start([["a"]]));
    shared.end();
    await done;
    expect([last.cancelled, count() <= before]).to.deep.equal([true, true]);
  });

  it("leaves no error on a stage that has ended and is not destroyed by itself", async () => {
    const stage = new PassThrough({ autoDestroy: false });
    await closed(
      linesOf(await start([["a"]]))
        .pipe(stage)
        .pipe(sink()),
    );
    expect(stage.errored).to.equal(null);
  });

  it("has no unhandled error when the reader leaves after the run's last event", async () => {
    const [lines, out] = [linesOf(await start([paced(3)])), stalled()];
    lines.pipe(out);
    await until(() => lines.writableEnded);
    out.destroy();
    await closed(lines).then(nextTurn);
    expect(lines.readableEnded).to.equal(false);
  });
});

describe("a run that has ended, with events unread", () => {
  it("lets pipeline settle when its destination fails", async () => {
    const [result, out] = [await start([paced(40)]), stalled()];
    const done = rejection(pipeline(toRunOutputReadable(result), createNdjsonTransform(), out));
    await result.completed.then(turns);
    out.destroy(boom);
    expect(await done).to.equal(boom);
  });

  it("is not kept by a Transform that gets its events afterwards", async () => {
    const lines = createNdjsonTransform().resume();
    const count = lines.listenerCount("close");
    for (const event of await collect(toRunOutputEvents(await start([["a"]])))) lines.write(event);
    expect(lines.listenerCount("close")).to.equal(count);
  });
});

describe("an error in a chain", () => {
  it("breaks a stream of node:http2's own API, which needs no error listener", async () => {
    const printed = captureConsole();
    const server = http2.createServer().on("stream", async (stream) => {
      stream.respond();
      linesOf(await start([["a", fail(boom)]])).pipe(stream);
    });
    const session = http2.connect(await listen(server));
    defer(() => session.destroy());
    const received = gather(session.request({ ":method": "POST" }));
    await rejection(received.ended);
    expect([textOf(parseLines(received.text())), printed]).to.deep.equal(["a", [boom.stack]]);
  });

  it("does not wait for a socket's replies to be read", async () => {
    const { port } = new URL(
      await listen(net.createServer((socket) => socket.on("error", () => {}).write("hello"))),
    );
    const socket = net.connect(port, "127.0.0.1");
    await once(socket, "readable");
    expect(await once(linesOf(await start([["a", fail(boom)]])).pipe(socket), "error")).to.deep.equal([boom]);
  });

  for (const method of ["resume", "destroy"]) {
    it(`goes on when the one stage that nobody read gets ${method}()`, async () => {
      const [result, unread] = [deferred(), new PassThrough()];
      captureConsole();
      const { answer } = await serve(async (res) => {
        const lines = linesOf(await start([["a", fail(boom)]]), { onEnd: result.resolve });
        for (const out of [unread, res]) lines.pipe(out);
      });
      await result.promise.then(turns);
      unread[method]();
      expect((await drain((await answer).body)).error.code).to.equal("ECONNRESET");
    });
  }

  it("is not printed when a listener on a mapped stream has it", async () => {
    const [printed, heard] = [captureConsole(), deferred()];
    const { answer } = await serve(async (res) =>
      linesOf(await start([["a", fail(boom)]]))
        .map((chunk) => chunk)
        .on("error", heard.resolve)
        .pipe(res),
    );
    await drain((await answer).body);
    expect([await heard.promise, printed]).to.deep.equal([boom, []]);
  });

  it("is not printed when a listener on a Transform that a loop feeds has it", async () => {
    const printed = captureConsole();
    const { answer } = await serve(async (res) => {
      const lines = createNdjsonTransform().on("error", () => {});
      lines.pipe(res);
      const events = toRunOutputEvents(await start([["a", gate().model]]));
      await drain(events, (event) => lines.write(event, () => nextTurn().then(() => lines.destroy(boom))));
    });
    await drain((await answer).body);
    expect(printed).to.deep.equal([]);
  });

  it("breaks a stalled destination at once when the user destroys one of our streams with it", async () => {
    const [lines, out] = [linesOf(await start([["a", gate().model]])), stalled()];
    lines.pipe(out);
    await until(() => out.writableLength > 0);
    lines.destroy(boom);
    expect(await once(out, "error")).to.deep.equal([boom]);
  });

  it("waits for a slow generator stage behind the loop", async () => {
    async function* slow(events) {
      for await (const event of events) yield await turns().then(() => event);
    }
    const [events, out] = [toRunOutputEvents(await start([["a", "b", "c", fail(boom)]])), sink()];
    expect(await rejection(pipeline(events, slow, createNdjsonTransform(), out))).to.equal(boom);
    expect(textOf(out.records())).to.equal("abc");
  });

  it("is thrown into a loop whose Transform was destroyed with it", async () => {
    const lines = createNdjsonTransform().on("error", () => {});
    const events = toRunOutputEvents(await start([["a", gate().model]]));
    expect((await drain(events, (event) => lines.write(event, () => lines.destroy(boom)))).error).to.equal(
      boom,
    );
  });

  it("from map stops a source of the user's where it is", async () => {
    const source = new PassThrough({ objectMode: true });
    const lines = source.pipe(createNdjsonTransform({ map: fail(boom) }));
    for (let index = 0; index < 100; index++) source.write({ type: "mine" });
    await once(lines.resume(), "error");
    expect(source.writableLength).to.be.above(0);
  });

  it("from map lets no later event through, nor an end", async () => {
    for (const last of [[], ["c"]]) {
      const map = (record) => (record.delta === "b" ? fail(boom)() : record);
      const out = sink().on("error", () => {});
      const events = toRunOutputReadable(await start([[nextTurn, nextTurn, "a", "b", ...last]]), {
        emitErrors: true,
        onError() {},
      });
      await closed(events.pipe(createNdjsonTransform({ map })).pipe(out));
      expect([out.records(), out.errored]).to.deep.equal([[{ type: "text_delta", delta: "a" }], boom]);
    }
  });
});

describe("the events and chunks of a chain", () => {
  it("keep their order when a stream is resumed, or written to, between two events", async () => {
    const steps = [nextTurn, "a", () => events.pause(), "b", nextTurn, () => events.resume(), "c", "d"];
    const events = toRunOutputReadable(await start([steps]));
    const out = events.pipe(createNdjsonTransform()).pipe(sink());
    await finished(out);
    expect(textOf(out.records())).to.equal("abcd");
  });

  it("keep their order when new events come while earlier ones are still waiting", async () => {
    const [held, deltas] = [gate(), numbered(400)];
    const events = toRunOutputReadable(
      await start([[...deltas.slice(0, 200), held.model, ...deltas.slice(200)]]),
    );
    await held.reached.then(nextTurn);
    const out = events.pipe(createNdjsonTransform()).pipe(sink());
    events.on("resume", held.open);
    await finished(out);
    expect(textOf(out.records())).to.equal(deltas.join(""));
  });

  it("keep their order for a loop that reads the Transform in fits", async () => {
    const { events } = await drain(linesOf(await start([paced(200)])), () =>
      nextTurn().then(nextTurn).then(nextTurn),
    );
    expect(textOf(parseLines(Buffer.concat(events)))).to.equal(numbered(200).join(""));
  });

  it("are not added to a Transform that was ended before anything read it", async () => {
    const result = await start([[nextTurn, nextTurn, () => lines.end(), "a", gate().model]]);
    const lines = linesOf(result);
    await until(() => result.cancelled).then(turns);
    expect(await collect(lines)).to.deep.equal([]);
  });

  it("are bytes for any destination but a response", async () => {
    const out = linesOf(await start([paced(3)])).pipe(new PassThrough({ objectMode: true }));
    expect((await collect(out)).every(Buffer.isBuffer)).to.equal(true);
  });

  it("hold the very object that a tool returned, for code of the user's", async () => {
    const value = { rows: [] };
    const result = await start([[call("f", "c1")], ["ok"]], { tools: [makeTool("f", () => value)] });
    expect((await collect(toRunOutputReadable(result, ALL)))[1].output).to.equal(value);
  });

  it("have no closing message of a protocol when there was no event", async () => {
    const protocol = {
      start:
        ({ send }) =>
        (record) =>
          send(record),
    };
    expect(String(Buffer.concat(await collect(createSseTransform({ protocol }).end())))).not.to.include(
      "data:",
    );
  });
});
