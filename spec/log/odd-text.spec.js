import { isUtf8 } from "node:buffer";
import { Readable } from "node:stream";
import { expect } from "chai";
import fc from "fast-check";
import { openRunLog, readRuns } from "run-output-stream";
import { collect, sink, textOf } from "../support/observe.js";
import { check } from "../support/property.js";
import { call, fail, makeTool, start } from "../support/script.js";

const pieces = [
  "a",
  "é",
  "🎉",
  "\ud83c",
  "\udf89",
  "\\ud83c",
  '"',
  "\\",
  "\n",
  "\r",
  "\0",
  "\u2028",
  "\ufeff",
];
const oddText = fc
  .array(fc.constantFrom(...pieces), { minLength: 1, maxLength: 4 })
  .map((list) => list.join(""));

function expectWellFormed(line) {
  JSON.parse(line, (key, value) => {
    expect(key.isWellFormed(), line).to.equal(true);
    if (typeof value === "string") expect(value.isWellFormed(), line).to.equal(true);
    return value;
  });
}

describe("a run log with odd text in every place", () => {
  it("has only well-formed lines, and deltas that join to the answer", () =>
    check(
      fc.record({
        text: oddText,
        deltas: fc.array(oddText, { minLength: 1 }),
        fails: fc.boolean(),
        maps: fc.boolean(),
      }),
      async ({ text, deltas, fails, maps }) => {
        const data = { [text]: text };
        const out = sink();
        const map = maps ? (record) => ({ ...record, added: data }) : undefined;
        const calls = [call("text", `a${text}`, data), call("data", `b${text}`, data)];
        const result = await start(
          [calls, fails ? [...deltas, fail(new Error(text))] : deltas],
          { name: `A${text}`, tools: [makeTool("text", () => text), makeTool("data", () => data)] },
          { input: text },
        );
        await openRunLog(out, { textDeltas: true, history: "turn", map }).write(result, {
          runId: text,
          meta: data,
        });

        expect(isUtf8(Buffer.concat(out.chunks))).to.equal(true);
        for (const line of out.text().split("\n").slice(0, -1)) expectWellFormed(line);
        const answer = deltas.join("").toWellFormed();
        const last = out.records().at(-1);
        expect([textOf(out.records()), last.finalOutput ?? last.partialText]).to.deep.equal([answer, answer]);
        const rows = await collect(readRuns(Readable.from(out.chunks), { onInvalidLine: expect.fail }));
        expect(rows.map(({ runId, status }) => [runId, status])).to.deep.equal([
          [text.toWellFormed(), fails ? "failed" : "completed"],
        ]);
      },
    ));
});
