import { createReadStream, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { PassThrough } from "node:stream";
import { mock } from "node:test";
import { expect } from "chai";
import { toNdjsonResponse, toSseResponse } from "run-output-stream";
import { RunOutputError, readRunOutput, readRunView } from "run-output-stream/client";
import { collect, drain, expectStopped, parseLines, textOf, typesOf } from "../support/observe.js";
import { defer, listen, tempPath } from "../support/resources.js";
import { fail, heldInTool, start, stream } from "../support/script.js";
import { frameworks } from "../support/servers.js";

async function* chunks(...parts) {
  yield* parts;
}
const read = (...parts) => drain(readRunOutput(chunks(...parts)));
const DELTA = '{"type":"text_delta","delta":"a"}\n';

describe("readRunOutput", () => {
  let clean;
  before(async () => {
    clean = await toNdjsonResponse(await start([["Привет ", "👩‍👩‍👧\u2028", "\ufeff"]])).text();
  });

  it("reads emoji and Cyrillic a byte at a time", async () => {
    const bytes = [...Buffer.from(clean)].map((byte) => Uint8Array.of(byte));
    expect(await read(...bytes)).to.deep.equal({ events: parseLines(clean) });
  });

  it("reports a cut at every offset as truncated, after the whole records", async () => {
    const bytes = Buffer.from(`\ufeff${clean}`);
    for (let offset = 0; offset < bytes.length - 1; offset++) {
      const { events, error } = await read(bytes.subarray(0, offset));
      expect(error, `offset ${offset}`).to.be.instanceOf(RunOutputError).and.include({ code: "truncated" });
      const whole = bytes.subarray(0, offset + 1).filter((byte) => byte === 10).length;
      expect(events).to.deep.equal(parseLines(clean).slice(0, whole));
    }
  });

  const variants = {
    "a BOM": (text) => `\ufeff${text}`,
    CRLF: (text) => text.replaceAll("\n", "\r\n"),
    "blank lines": (text) => `\n${text.replaceAll("\n", "\n \t\n\r\n")}`,
    heartbeats: (text) => text.replaceAll("\n", '\n{"type":"heartbeat"}\n'),
    "no last newline": (text) => text.trimEnd(),
  };
  for (const [name, change] of Object.entries(variants)) {
    it(`reads a file with ${name} like a clean one, as bytes or as text`, async () => {
      const path = tempPath("run.ndjson");
      writeFileSync(path, change(clean));
      for (const encoding of [undefined, "utf8"]) {
        expect(await collect(readRunOutput(createReadStream(path, { encoding })))).to.deep.equal(
          parseLines(clean),
        );
      }
    });
  }

  it("reads a 20 MB line in small chunks", async () => {
    const pieces = Array(20_000).fill("x".repeat(1000));
    const { events } = await read('{"type":"completed","finalOutput":"', ...pieces, '"}\n');
    expect(events[0].finalOutput).to.have.length(20_000_000);
  });

  it("refuses a line past the limit, ended or not, after the lines before it", async () => {
    for (const ending of ["", "\n"]) {
      const source = new PassThrough();
      source.write(DELTA + "x".repeat(41) + ending);
      const { events, error } = await drain(readRunOutput(source, { maxLineLength: 40 }));
      expect(events).to.have.length(1);
      expect(error).to.include({ code: "line_too_long", line: 2 });
      expect(source.destroyed).to.equal(true);
    }
  });

  for (const bad of [
    "<html>",
    "{}\r{}\r",
    "null\n",
    "[1]\n",
    '{"type":1}\n',
    '{"type"\n',
    Uint8Array.of(0xe9, 0x22),
  ]) {
    it(`gives the number of the invalid line ${JSON.stringify(bad)}`, async () => {
      const { events, error } = await read(DELTA, "\n", bad);
      expect(events).to.have.length(1);
      expect(error).to.include({ code: "invalid_line", line: 3 });
      expect(error.message).to.include("Line 3");
    });
  }

  it("throws an error line's code after the text before it", async () => {
    const { events, error } = await drain(
      readRunOutput(toNdjsonResponse(await start([["a", fail(new Error("x"))]]), { onError() {} })),
    );
    expect(textOf(events)).to.equal("a");
    expect(error).to.include({ name: "RunOutputError", code: "run_failed", message: "The run failed." });
    expect((await read('{"type":"error","error":{"code":"max_turns"}}')).error.code).to.equal("max_turns");
    expect((await read('{"type":"error"}')).error.code).to.equal("run_failed");
  });

  it("passes on that a failure is retryable, and an abort's reason", async () => {
    for (const fields of [{ retryable: true }, { reason: "timeout" }]) {
      const line = JSON.stringify({ type: "error", error: { code: "run_failed", ...fields } });
      expect((await read(line)).error).to.include(fields);
      expect((await collect(readRunView(chunks(line))))[0].error).to.include(fields);
    }
  });

  it("yields records of the user's own types, and stops at completed", async () => {
    const { events, error } = await read('{"type":"mine"}\n{"type":"completed"}\ngarbage\n');
    expect([typesOf(events), error]).to.deep.equal([["mine", "completed"], undefined]);
  });

  it("tells an HTML error page by its status, or else by its first line", async () => {
    const url = await listen(
      createServer((req, res) => res.writeHead(Number(req.url.slice(1))).end("<html>\n</html>")),
    );
    const errorFor = async (status) => (await drain(readRunOutput(await fetch(`${url}/${status}`)))).error;
    expect(await errorFor(502)).to.include({ code: "http_status", status: 502 });
    expect(await errorFor(200)).to.include({ code: "invalid_line", line: 1 });
    expect(await errorFor(204)).to.include({ code: "truncated" });
  });

  describe("over a real connection", () => {
    async function connect(init) {
      const [setup, seen] = [heldInTool(), {}];
      const begin = async (res) => Object.assign(seen, { res, result: await stream(setup.agent) }).result;
      const response = await fetch(await listen(frameworks["node:http"](begin)), init);
      await setup.held.reached;
      return { setup, response, ...seen };
    }

    it("reports a broken connection as truncated", async () => {
      const { response, res } = await connect();
      const { error } = await drain(readRunOutput(response), () => res.destroy());
      expect(error).to.include({ code: "truncated" }).and.have.property("cause").that.is.an("error");
    });

    it("leaves the caller's own abort an AbortError", async () => {
      const controller = new AbortController();
      const { response } = await connect({ signal: controller.signal });
      expect((await drain(readRunOutput(response.body), () => controller.abort())).error.name).to.equal(
        "AbortError",
      );
    });

    for (const reason of [new Error("unmounted"), "unmounted"]) {
      it(`keeps the ${typeof reason} that the caller aborted its fetch with`, async () => {
        const controller = new AbortController();
        const { response } = await connect({ signal: controller.signal });
        expect((await drain(readRunOutput(response), () => controller.abort(reason))).error).to.equal(reason);
      });
    }

    for (const when of ["before", "between", "during"]) {
      it(`stops the run and throws the reason when its signal aborts ${when} reads`, async () => {
        const [controller, reason] = [new AbortController(), new TypeError("unmounted")];
        const { response, setup, result } = await connect();
        const abort = () => controller.abort(reason);
        if (when === "before") abort();
        const records = readRunOutput(response, { signal: controller.signal });
        expect(
          (await drain(records, when === "during" ? () => void setImmediate(abort) : abort)).error,
        ).to.equal(reason);
        await expectStopped(setup, result);
      });
    }

    for (const reads of [0, 1, 2]) {
      it(`stops the run when left after ${reads} calls to next()`, async () => {
        const { response, setup, result } = await connect();
        const records = readRunOutput(response);
        if (reads > 0) await records.next();
        const pending = reads > 1 && records.next();
        await records.return();
        if (pending) expect(await pending).to.include({ done: true });
        await expectStopped(setup, result);
      });
    }
  });

  it("reads records to which a map has added runId and time, in any order", async () => {
    const lines = [
      { type: "text_delta", runId: "r", time: "t", delta: "a" },
      { type: "completed", runId: "r", time: "t", finalOutput: "a" },
    ];
    expect(
      await collect(readRunOutput(new Response(lines.map((line) => `${JSON.stringify(line)}\n`).join("")))),
    ).to.deep.equal(lines);
  });

  it("refuses a run log, also one that was rotated in mid-run, and names readRunLog", async () => {
    const log = readFileSync(new URL("../log/format-1.ndjson", import.meta.url), "utf8");
    for (const text of [log, log.slice(log.indexOf("\n") + 1)]) {
      const { events, error } = await read(text);
      expect([events, error.code]).to.deep.equal([[], "invalid_line"]);
      expect(error.message).to.include("readRunLog");
    }
    const map = (record) => ({ ...record, runId: "r1", time: "now" });
    expect(
      (await drain(readRunOutput(toNdjsonResponse(await start([["a"]]), { map, emitMessageStarts: true }))))
        .error,
    ).to.equal(undefined);
  });

  describe("on an input that holds several runs", () => {
    const COMPLETED = '{"type":"completed","finalOutput":"a"}\n';
    const FAILED = '{"type":"error","error":{"code":"max_turns"}}\n';
    const inputs = {
      "one after another": DELTA + COMPLETED + DELTA + COMPLETED,
      mixed: DELTA + DELTA + COMPLETED + COMPLETED.trim(),
      "of which the first failed": DELTA + FAILED + DELTA,
      "with a heartbeat and a torn line between them": `${COMPLETED}\n{"type":"heartbeat"}\n{"ty${DELTA}${FAILED}`,
    };
    for (const [name, text] of Object.entries(inputs)) {
      it(`gives no ending for runs ${name}, wherever a chunk ends`, async () => {
        for (let offset = 0; offset <= text.length; offset++) {
          const { events, error } = await read(text.slice(0, offset), text.slice(offset));
          expect(typesOf(events), `offset ${offset}`).not.to.include("completed");
          expect(error, `offset ${offset}`).to.include({ code: "invalid_line" });
          expect(error.message).to.include("several runs").and.include("readRuns");
        }
      });
    }

    it("refuses a file whose first run ends with a chunk, in the view too", async () => {
      const path = tempPath("runs.ndjson");
      writeFileSync(path, clean + clean);
      const file = () => createReadStream(path, { highWaterMark: Buffer.byteLength(clean) });
      const line = parseLines(clean).length + 1;
      expect((await drain(readRunOutput(file()))).error).to.include({ code: "invalid_line", line });
      const views = await collect(readRunView(file()));
      expect(views.map(({ status }) => status)).to.deep.equal(["failed"]);
      expect(views[0].error.detail).to.include("several runs");
    });

    it("refuses server-sent events too", async () => {
      const text = await toSseResponse(await start([["a"]])).text();
      expect((await read(text, text)).error.message).to.include("several runs");
    });

    it("gives the ending of one run whose source then fails, stays open or never stops", async () => {
      async function* failing() {
        yield COMPLETED;
        throw new DOMException("The server has left.", "AbortError");
      }
      async function* endless() {
        yield COMPLETED;
        // The event loop gets no turn here, so no timer can end the wait.
        let now = Date.now();
        mock.method(Date, "now", () => now);
        for (;;) {
          now += 400;
          yield '{"type":"heartbeat"}\n';
        }
      }
      defer(() => mock.reset());
      const open = new PassThrough();
      open.write(COMPLETED);
      for (const source of [failing(), open, endless()]) {
        expect(typesOf(await collect(readRunOutput(source)))).to.deep.equal(["completed"]);
      }
      expect(open.destroyed).to.equal(true);
    });
  });

  it("names the cause of a bad argument", () => {
    for (const source of [Promise.resolve(), "text", null]) {
      expect(() => readRunOutput(source)).to.throw(TypeError, "await");
    }
    expect(() => readRunOutput(chunks(), { maxLineLength: 0 })).to.throw(RangeError, "maxLineLength");
    expect(() => readRunOutput(chunks(), { silenceMs: -1 })).to.throw(RangeError, "silenceMs");
    expect(() => readRunOutput(chunks(), { resume: "/runs" })).to.throw(TypeError, "resume");
  });
});
