import { createReadStream, readFileSync, writeFileSync } from "node:fs";
import { Readable } from "node:stream";
import { setImmediate } from "node:timers/promises";
import { expect } from "chai";
import { readRunLog } from "run-output-stream";
import { collect, drain, parseLines } from "../support/observe.js";
import { node } from "../support/process.js";
import { tempPath } from "../support/resources.js";

const url = new URL("format-1.ndjson", import.meta.url);
const sample = readFileSync(url, "utf8");
const records = parseLines(sample);

function saved(content) {
  const path = tempPath("runs.ndjson");
  writeFileSync(path, content);
  return path;
}

/** Reads a file, and returns the process warnings that this gave. */
async function warningsFor(content) {
  const printers = process.listeners("warning");
  const warnings = [];
  process.removeAllListeners("warning").on("warning", (warning) => warnings.push(warning));
  try {
    await drain(readRunLog(saved(content)));
    await setImmediate();
    return warnings;
  } finally {
    process.removeAllListeners("warning");
    for (const printer of printers) process.on("warning", printer);
  }
}

describe("readRunLog", () => {
  it("reads the stored format 1 sample whole, from a URL, a path or any chunks", async () => {
    const sources = [
      url,
      saved(sample),
      createReadStream(url, { highWaterMark: 7 }),
      createReadStream(url, "utf8"),
    ];
    for (const source of sources) expect(await collect(readRunLog(source))).to.deep.equal(records);
  });

  const variants = {
    "a BOM": `\ufeff${sample}`,
    CRLF: sample.replaceAll("\n", "\r\n"),
    CR: sample.replaceAll("\n", "\r"),
    "blank lines": `\n${sample.replaceAll("\n", "\n \n\r\n")}`,
    "no last newline": sample.trimEnd(),
  };
  for (const [name, content] of Object.entries(variants)) {
    it(`reads a file with ${name} like a clean one`, async () => {
      expect(await collect(readRunLog(saved(content), { onInvalidLine: expect.fail }))).to.deep.equal(
        records,
      );
    });
  }

  it("steps over lines that are torn, even within a character, and reports each", async () => {
    const torn = Buffer.from('{"type":"text_delta","delta":"é').subarray(0, -1);
    const reported = [];
    const path = saved(Buffer.concat([torn, Buffer.from(`\n${sample}null\n{"type":"comple`)]));
    const onInvalidLine = ({ line, code }, text) => reported.push([line, code, text.slice(0, 4)]);
    expect(await collect(readRunLog(path, { onInvalidLine }))).to.deep.equal(records);
    expect(reported).to.deep.equal([
      [1, "invalid_line", '{"ty'],
      [13, "invalid_line", "null"],
      [14, "invalid_line", '{"ty'],
    ]);
  });

  it("steps over a line that is JSON but not UTF-8, and does not guess at its text", async () => {
    const line = '{"type":"started","runId":"é"}\n';
    const path = saved(Buffer.concat([Buffer.from(line, "latin1"), Buffer.from(line)]));
    expect(await collect(readRunLog(path, { onInvalidLine() {} }))).to.deep.equal([JSON.parse(line)]);
  });

  it("reads a source that fills one buffer again and again", async () => {
    async function* chunks() {
      const [bytes, buffer] = [Buffer.from(sample), Buffer.alloc(100)];
      for (let at = 0; at < bytes.length; at += 100) yield buffer.subarray(0, bytes.copy(buffer, 0, at));
    }
    expect(await collect(readRunLog(chunks()))).to.deep.equal(records);
  });

  it("warns of a torn line by default, without its content", async () => {
    const [warning] = await warningsFor('{"SECRET');
    expect(warning.message).to.include("Line 1").and.not.include("SECRET");
  });

  it("warns of ten lines of each file, and then once of all the others", async () => {
    for (const content of ["text\n".repeat(1000), `${sample}${"{\n".repeat(11)}`]) {
      const warnings = await warningsFor(content);
      expect(warnings).to.have.length(11);
      expect(warnings[9].message).not.to.include("onInvalidLine");
      expect(warnings[10].message).to.include("onInvalidLine");
    }
  });

  it("refuses an unknown format, after the records before it", async () => {
    const { events, error } = await drain(
      readRunLog(saved(`${sample}{"type":"started","runId":"a","format":2}\n`)),
    );
    expect(events).to.deep.equal(records);
    expect(error.message).to.include("Line 12").and.include("format 2");
  });

  it("refuses what has no record at all and is not just torn, such as gzip or UTF-16", async () => {
    const { error } = await drain(
      readRunLog(saved(Buffer.from(`\ufeff${sample}`, "utf16le")), { onInvalidLine() {} }),
    );
    expect(error.message).to.include("UTF-8").and.include("gzip");
  });

  it("refuses a plain export, in which no line is a log record", async () => {
    const exported = ReadableStream.from(['{"type":"text_delta","delta":"a"}\n{"type":"completed"}\n']);
    expect((await drain(readRunLog(exported, { onInvalidLine() {} }))).error.message)
      .to.include("not a run log")
      .and.include("plain export");
  });

  it("refuses a line that no string could hold", async () => {
    const block = Buffer.alloc(2 ** 27, "x");
    expect((await drain(readRunLog(Readable.from(Array(9).fill(block))))).error.code).to.equal(
      "line_too_long",
    );
  });

  it("reads 1 GB within a heap of 32 MB, and little memory outside it", async () => {
    const script = `
      import { readRunLog } from "run-output-stream";
      const line = JSON.stringify({ type: "tool_output", runId: "a", output: "x".repeat(4000) }) + "\\n";
      async function* chunks() { for (let n = 0; n < 16_000; n++) yield Buffer.from(line.repeat(16)); }
      let count = 0;
      for await (const _ of readRunLog(chunks())) count++;
      console.log(JSON.stringify([count, process.memoryUsage.rss() / 1000]));`;
    const [count, kilobytes] = JSON.parse(
      (await node(["--max-old-space-size=32", "--input-type=module", "-e", script])).stdout,
    );
    expect(count).to.equal(256_000);
    expect(kilobytes).to.be.below(300_000);
  }).timeout(120_000);

  it("names the cause of a bad argument", async () => {
    expect(() => readRunLog(7)).to.throw(TypeError, "path");
    expect(() => readRunLog(url, { onInvalidLine: true })).to.throw(TypeError, "onInvalidLine");
    expect((await drain(readRunLog(tempPath("missing")))).error.code).to.equal("ENOENT");
  });
});
