import { once } from "node:events";
import { createWriteStream, readFileSync } from "node:fs";
import http from "node:http";
import http2 from "node:http2";
import { PassThrough, Readable, Writable } from "node:stream";
import { finished, pipeline } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { constants, createGzip, gunzipSync } from "node:zlib";
import { expect } from "chai";
import compression from "compression";
import express from "express";
import fc from "fast-check";
import {
  createNdjsonTransform,
  createSseTransform,
  reportProgress,
  toRunOutputEvents,
  toRunOutputReadable,
} from "run-output-stream";
import { readRunOutput } from "run-output-stream/client";
import {
  ALL,
  collect,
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
import { check } from "../support/property.js";
import { captureConsole, defer, listen, tempPath } from "../support/resources.js";
import {
  call,
  deferred,
  fail,
  gate,
  heldInTool,
  makeTool,
  nextTurn,
  numbered,
  start,
  stream,
} from "../support/script.js";
import { gather, request } from "../support/servers.js";
import { closed, speedUpClock } from "./stages.js";

const boom = new Error("boom");
const paysThenFails = () =>
  start([[call("pay", "c1")], [...numbered(20), fail(boom)]], { tools: [makeTool("pay")] });
const EVERY_LINE = ["tool_call", "tool_output", ...Array(20).fill("text_delta")];

/** Each connects the three streams, and resolves once the first two are closed. */
const forms = {
  ".pipe()": (readable, transform, out, options) =>
    readable.pipe(transform).pipe(out, options) && Promise.all([readable, transform].map(closed)),
  pipeline: (readable, transform, out, options = {}) =>
    pipeline(readable, transform, out, options).catch((error) => error),
};

const compressed = () => express().use(compression({ filter: () => true, threshold: 0 }));
const servers = {
  "node:http": (handle) => http.createServer(handle),
  Express: (handle) => http.createServer(express().use(handle)),
  "Express with compression()": (handle) => http.createServer(compressed().use(handle)),
};

for (const [form, connect] of Object.entries(forms)) {
  describe(`a run through ${form}`, () => {
    it("writes every line to a file before a failure, and then each stream has the run's error", async () => {
      const path = tempPath("run.ndjson");
      const streams = [
        toRunOutputReadable(await paysThenFails(), ALL),
        createNdjsonTransform(),
        createWriteStream(path),
      ];
      const [[emitted]] = await Promise.all([
        once(streams[2], "error"),
        connect(...streams),
        closed(streams[2]),
      ]);
      expect(typesOf(parseLines(readFileSync(path)))).to.deep.equal(EVERY_LINE);
      expect([emitted, ...streams.map(({ errored }) => errored)]).to.deep.equal(Array(4).fill(boom));
    });

    it("leaves a destination with { end: false } open, and the Transform emits the error", async () => {
      const [transform, out] = [createNdjsonTransform(), sink(nextTurn)];
      const [[error]] = await Promise.all([
        once(transform, "error"),
        connect(toRunOutputReadable(await paysThenFails(), ALL), transform, out, { end: false }),
      ]);
      expect([error, typesOf(out.records()), out.writable]).to.deep.equal([boom, EVERY_LINE, true]);
    });

    for (const [when, lose] of Object.entries({
      closes: (out) => out.destroy(),
      fails: (out) => out.destroy(boom),
      "is ended by its owner": (out) => out.end(),
    })) {
      it(`cancels the run when the destination ${when}`, async () => {
        const [setup, out] = [heldInTool(), sink().on("error", () => {})];
        const result = await stream(setup.agent);
        const streams = [toRunOutputReadable(result), createNdjsonTransform()];
        const done = connect(...streams, out);
        await setup.held.reached;
        lose(out);
        await Promise.all([expectStopped(setup, result), done]);
        expect(streams.map(({ destroyed }) => destroyed)).to.deep.equal([true, true]);
      });
    }

    it("cancels the run when the destination had closed already", async () => {
      const out = sink();
      await closed(out.destroy());
      const result = await stream(heldInTool().agent);
      const readable = toRunOutputReadable(result);
      // From Node 24 on, pipeline throws before it has connected anything, and the manual says to catch that.
      if ((await connect(readable, createNdjsonTransform(), out)).code === "ERR_STREAM_UNABLE_TO_PIPE")
        readable.destroy();
      await until(() => result.cancelled);
    });

    for (const [name, serve] of Object.entries(servers)) {
      const open = async (begin, prepare) => {
        const handle = async (_req, res) => {
          prepare?.(res);
          connect(toRunOutputReadable(await begin(), ALL), createNdjsonTransform(), res);
        };
        return request(await listen(serve(handle)));
      };

      it(`gives ${name} its headers, every line and then a broken body, and prints an error that nobody hears`, async () => {
        const printed = captureConsole();
        for (const [begin, types] of [
          [paysThenFails, EVERY_LINE],
          [() => start([[fail(boom)]]), []],
        ]) {
          const { status, headers, body } = await (await open(begin)).answer;
          const received = gather(body);
          expect((await rejection(received.ended)).code).to.equal("ECONNRESET");
          expect([status, headers["content-type"], typesOf(parseLines(received.text()))]).to.deep.equal([
            200,
            "application/x-ndjson; charset=utf-8",
            types,
          ]);
        }
        expect(printed).to.deep.equal(form === "pipeline" ? [] : [boom.stack, boom.stack]);
      });

      it(`streams each line to ${name} at once, and cancels the run when its client leaves`, async () => {
        const setup = heldInTool();
        const result = await stream(setup.agent);
        const { answer, leave } = await open(() => result);
        const received = gather((await answer).body);
        await until(() => received.text().includes("tool_call"));
        leave();
        await expectStopped(setup, result);
      });

      if (!name.includes("compression")) continue;
      it("loses no line to a compressor that the user's own headers have switched on", async () => {
        captureConsole();
        const { headers, body } = await (
          await open(paysThenFails, (res) => res.setHeader("Cache-Control", "no-store"))
        ).answer;
        const { events } = await drain(body);
        expect(headers["content-encoding"]).to.equal("gzip");
        expect(
          typesOf(parseLines(gunzipSync(Buffer.concat(events), { finishFlush: constants.Z_SYNC_FLUSH }))),
        ).to.deep.equal(EVERY_LINE);
      });
    }

    it("gives any destination every line down to its write callback, at any pace and point of failure", () => {
      const plans = fc.record({
        pauses: fc.array(fc.boolean(), { maxLength: 40 }),
        size: fc.constantFrom(1, 900, 20_000),
        ending: fc.constantFrom("completes", "fails", "is aborted"),
        delayMs: fc.constantFrom(undefined, 0, 1),
        highWaterMark: fc.constantFrom(1, 16_384, 2 ** 24),
      });
      return check(plans, async ({ pauses, size, ending, delayMs, highWaterMark }) => {
        const [controller, deltas] = [
          new AbortController(),
          pauses.map((_, index) => `${index} `.repeat(size)),
        ];
        const last = {
          completes: "!",
          fails: fail(boom),
          "is aborted": () => nextTurn().then(() => controller.abort()),
        }[ending];
        const script = [
          ...deltas.flatMap((delta, index) => (pauses[index] ? [delta, nextTurn] : delta)),
          last,
        ];
        let taken = "";
        const write = (chunk, _encoding, done) => {
          const take = () => {
            if (!out.destroyed) taken += chunk;
            done();
          };
          if (delayMs === undefined) take();
          else (delayMs ? sleep(delayMs) : nextTurn()).then(take);
        };
        const out = new Writable({ highWaterMark, write }).on("error", () => {});
        connect(
          toRunOutputReadable(await start([script], {}, { signal: controller.signal })),
          createNdjsonTransform(),
          out,
        );
        await closed(out);
        expect(textOf(parseLines(taken))).to.equal(deltas.join("") + (ending === "completes" ? "!" : ""));
        expect(out.errored?.name).to.equal({ fails: "Error", "is aborted": "AbortError" }[ending]);
      });
    }).timeout(120_000);
  });
}

describe("a piped run", () => {
  const piped = async (result, options) =>
    toRunOutputReadable(await result, options).pipe(createNdjsonTransform());

  it("leaves stdout open after a failure", async () => {
    const script = `
      import { createNdjsonTransform, toRunOutputReadable } from "run-output-stream";
      import { fail, start } from "./spec/support/script.js";
      const lines = toRunOutputReadable(await start([["a", fail(new Error("boom"))]])).pipe(createNdjsonTransform());
      lines.on("error", ({ message }) => console.log(message)).pipe(process.stdout);`;
    expect(await node(["--input-type=module", "-e", script])).to.include({
      code: 0,
      stdout: '{"type":"text_delta","delta":"a"}\nboom\n',
    });
  });

  it("prints nothing if the error is heard on any of the three streams", async () => {
    const printed = captureConsole();
    for (const index of [0, 1, 2]) {
      const heard = deferred();
      const server = http.createServer(async (_req, res) => {
        const streams = [toRunOutputReadable(await paysThenFails()), createNdjsonTransform(), res];
        streams[index].on("error", heard.resolve);
        streams[0].pipe(streams[1]).pipe(res);
      });
      await drain((await request(await listen(server)).answer).body);
      expect(await heard.promise).to.equal(boom);
    }
    expect(printed).to.deep.equal([]);
  });

  it("answers HEAD without running the agent", async () => {
    const result = await stream(heldInTool().agent);
    const url = await listen(http.createServer(async (_req, res) => (await piped(result)).pipe(res)));
    expect((await request(url, "HEAD").answer).status).to.equal(200);
    await until(() => result.cancelled);
  });

  for (const [name, join] of Object.entries({
    "a pipe": (lines, res) => lines.pipe(res),
    "a stage": (lines, res) => lines.pipe(new PassThrough()).pipe(res),
    pipeline: (lines, res) => pipeline(lines, res).catch(() => {}),
  })) {
    it(`writes nothing after it has answered HEAD through ${name}, though lines were waiting`, async () => {
      const result = await stream(heldInTool().agent);
      const errors = [];
      const server = http.createServer((_req, res) => {
        res.on("error", (error) => errors.push(error.code));
        // Server-sent events begin with a line of their own.
        join(toRunOutputReadable(result).pipe(createSseTransform()), res);
      });
      expect((await request(await listen(server), "HEAD").answer).status).to.equal(200);
      await until(() => result.cancelled);
      expect(errors).not.to.include("ERR_STREAM_WRITE_AFTER_END");
    });
  }

  it("gives HTTP/2 every line and then a reset", async () => {
    captureConsole();
    const session = http2.connect(
      await listen(http2.createServer(async (_req, res) => (await piped(paysThenFails(), ALL)).pipe(res))),
    );
    defer(() => session.destroy());
    const received = gather(session.request({ ":method": "POST" }).end());
    await received.ended.catch(() => {});
    expect(typesOf(parseLines(received.text()))).to.deep.equal(EVERY_LINE);
  });

  it("gives a slow reader of Readable.toWeb, or of a for await, every line before the error", async () => {
    for (const adapt of [Readable.toWeb, (lines) => lines]) {
      const result = start([[...numbered(10).flatMap((delta) => [delta, nextTurn]), fail(boom)]]);
      const { events, error } = await drain(adapt(await piped(result)), () => sleep(10));
      expect([textOf(parseLines(Buffer.concat(events))), error]).to.deep.equal([numbered(10).join(""), boom]);
    }
  });

  it("is cancelled with the web stream of Readable.toWeb", async () => {
    const setup = heldInTool();
    const result = await stream(setup.agent);
    const body = Readable.toWeb(await piped(result));
    await setup.held.reached;
    await body.cancel();
    await expectStopped(setup, result);
  });

  it("outlives a destination that was unpiped, and is lost only with the last of two", async () => {
    const [setup, outs] = [heldInTool(), [sink(), sink(), sink()]];
    const result = await stream(setup.agent);
    const lines = await piped(result);
    lines.pipe(outs[0]);
    lines.unpipe(outs[0]);
    await closed(outs[0].destroy());
    for (const out of outs.slice(1)) lines.pipe(out);
    await setup.held.reached;
    await closed(outs[1].destroy());
    await until(() => textOf(outs[2].records()) === "working");
    expect(result.cancelled).to.equal(false);
    outs[2].destroy();
    await expectStopped(setup, result);
  });

  it("shares one Transform with any number of other runs, and is not held by it", async () => {
    const [transform, out] = [createNdjsonTransform(), sink()];
    transform.pipe(out);
    const play = async (index) => {
      const result = await start([["a"]]);
      if (index % 2)
        await once(
          toRunOutputReadable(result)
            .on("end", () => transform.emit("next"))
            .pipe(transform, { end: false }),
          "next",
        );
      else await drain(toRunOutputEvents(result), (event) => transform.write(event));
      return new WeakRef(result);
    };
    const held = [];
    for (let index = 0; index < 30; index++) held.push(await play(index));
    await untilCollected(held.slice(0, -2));
    await finished(transform.end());
    expect(textOf(out.records())).to.equal("a".repeat(30));
  });

  it("does not wait for a Transform that was unpiped", async () => {
    const [held, transform] = [gate(), createNdjsonTransform()];
    const readable = toRunOutputReadable(await start([["a", held.model, fail(boom)]]));
    await once(readable.pipe(transform), "readable");
    readable.unpipe(transform);
    held.open();
    expect([(await drain(readable)).error, transform.destroyed]).to.deep.equal([boom, false]);
  });

  it("breaks its destination when the Readable is destroyed", async () => {
    const [readable, out] = [toRunOutputReadable(await start([[gate().model]])), sink()];
    readable.pipe(createNdjsonTransform()).pipe(out);
    readable.destroy();
    await closed(out);
    expect(out.writableFinished).to.equal(false);
  });

  it("delivers the lines before one that map throws for, and stops the run at once", async () => {
    const [setup, out] = [heldInTool(), sink(() => sleep(20))];
    const result = await stream(setup.agent);
    const map = (record) => (record.type === "tool_call" ? fail(boom)() : record);
    expect(
      await rejection(pipeline(toRunOutputReadable(result, ALL), createNdjsonTransform({ map }), out)),
    ).to.equal(boom);
    expect([textOf(out.records()), result.cancelled, setup.paid.runs]).to.deep.equal(["working", true, 0]);
  });

  it("flushes a gzip stage before a failure, however long the flush takes", async () => {
    const [gzip, out] = [createGzip(), sink()];
    const compress = gzip._transform.bind(gzip);
    gzip._transform = (chunk, ...rest) => setTimeout(compress, chunk.length === 0 ? 30 : 0, chunk, ...rest);
    expect(
      await rejection(
        pipeline(toRunOutputReadable(await paysThenFails(), ALL), createNdjsonTransform(), gzip, out),
      ),
    ).to.equal(boom);
    expect(
      typesOf(parseLines(gunzipSync(Buffer.concat(out.chunks), { finishFlush: constants.Z_SYNC_FLUSH }))),
    ).to.deep.equal(EVERY_LINE);
  });

  it("writes an object as it was when the tool reported or returned it, however slow the destination", async () => {
    const counter = new Proxy({ n: 0 }, {});
    const count = makeTool("count", (_args, _context, details) => {
      for (let step = 0; step < 3; step++)
        reportProgress(details, Object.assign(counter, { n: counter.n + 1 }));
      return counter;
    });
    const result = await start([[...numbered(3000), call("count", "c1")], [call("count", "c2")], ["ok"]], {
      tools: [count],
    });
    const out = sink(() => result.completed);
    await pipeline(
      toRunOutputReadable(result, { ...ALL, emitToolProgress: true }),
      createNdjsonTransform(),
      out,
    );
    expect(out.records().flatMap(({ data, output }) => (data ?? output)?.n ?? [])).to.deep.equal([
      1, 2, 3, 3, 4, 5, 6, 6,
    ]);
  });

  it("is written as our own server-sent events by createSseTransform", async () => {
    const body = toRunOutputReadable(await start([["a", "b"]])).pipe(createSseTransform());
    expect(typesOf(await collect(readRunOutput(body)))).to.deep.equal([
      "text_delta",
      "text_delta",
      "completed",
    ]);
  });

  const staged = {
    "the generator": (result) => [toRunOutputEvents(result, ALL)],
    "filter().map()": (result) => [
      toRunOutputReadable(result, ALL)
        .filter(() => true)
        .map((event) => ({ ...event })),
    ],
    "a generator stage": (result) => [
      toRunOutputReadable(result, ALL),
      async function* (events) {
        yield* events;
      },
    ],
    "a Transform of the user's": (result) => [
      toRunOutputReadable(result, ALL),
      new PassThrough({ objectMode: true }),
    ],
  };
  for (const [name, stages] of Object.entries(staged)) {
    it(`stops at once, and loses no line before a failure, with ${name} in front of the Transform`, async () => {
      const [setup, left, out] = [heldInTool(), sink(), sink(() => sleep(2))];
      const result = await stream(setup.agent);
      const done = rejection(pipeline(...stages(result), createNdjsonTransform(), left));
      await until(() => left.text().includes("tool_call"));
      left.destroy();
      await Promise.all([expectStopped(setup, result), done]);
      expect(
        await rejection(pipeline(...stages(await paysThenFails()), createNdjsonTransform(), out)),
      ).to.equal(boom);
      expect(typesOf(out.records())).to.deep.equal(EVERY_LINE);
    });
  }

  it("goes on in a loop that ends a Transform early, or feeds one that it has not read yet", async () => {
    speedUpClock();
    const [ended, unread, seen] = [createNdjsonTransform().resume(), createNdjsonTransform(), []];
    const events = toRunOutputEvents(await start([["a", () => closed(ended), "b", fail(boom)]]));
    const { error } = await drain(events, (event) => {
      if (seen.push(event.delta) === 1) ended.end(event);
      else unread.write(event);
    });
    expect([seen, error]).to.deep.equal([["a", "b"], boom]);
  });
});
