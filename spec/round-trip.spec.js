import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { expect } from "chai";
import fc from "fast-check";
import { createNdjsonTransform } from "run-output-stream";
import { RunOutputError, readRunOutput } from "run-output-stream/client";
import { drain, typesOf } from "./support/observe.js";
import { check } from "./support/property.js";

const awkward = fc.constantFrom(...'\n\r"\\\0\u0085\u2028\u2029\ufeff😀', "\ud83d", "\ude00");
const text = fc.string({ unit: fc.oneof(awkward, fc.string({ unit: "binary", maxLength: 1 })) });
/** Two keys that differ only in half a surrogate pair would be written alike. */
const wellFormed = (value) => value.toWellFormed();
const sizes = fc.array(fc.integer({ min: 1, max: 40 }), { minLength: 1 });

/** Pairs of a tool's value and what a reader should get for it. */
const { value: values } = fc.letrec((tie) => {
  const children = fc.array(tie("value"), { maxLength: 3 });
  const side = (pairs, index) => pairs.map((pair) => pair[index]);
  const keyed = fc.uniqueArray(fc.tuple(text, tie("value")), {
    maxLength: 3,
    selector: ([key]) => wellFormed(key),
  });
  const entries = (list, index) => list.map(([key, pair]) => [index ? wellFormed(key) : key, pair[index]]);
  return {
    value: fc.oneof(
      { maxDepth: 4 },
      text.map((value) => [value, wellFormed(value)]),
      fc.oneof(fc.integer(), fc.boolean(), fc.constant(null)).map((value) => [value, value]),
      fc.bigInt().map((value) => [value, `${value}`]),
      fc.uint8Array().map((value) => [value, btoa(String.fromCharCode(...value))]),
      text.map((message) => [new TypeError(message), { name: "TypeError", message: wellFormed(message) }]),
      children.map((pairs) => [side(pairs, 0), side(pairs, 1)]),
      children.map((pairs) => [
        new Set(side(pairs, 0).map((value) => [value])),
        side(pairs, 1).map((value) => [value]),
      ]),
      keyed.map((list) => [new Map(entries(list, 0)), entries(list, 1)]),
      keyed.map((list) => [Object.fromEntries(entries(list, 0)), Object.fromEntries(entries(list, 1))]),
    ),
  };
});

async function* cut(bytes, lengths) {
  for (let [at, index] = [0, 0]; at < bytes.length; at += lengths[index++ % lengths.length]) {
    yield bytes.subarray(at, at + lengths[index % lengths.length]);
  }
}

describe("writing and reading back", () => {
  it("keeps any text and any tool value, in any chunks, but for half a surrogate pair", () =>
    check(fc.tuple(fc.array(text), values, sizes), async ([texts, [output, expected], lengths]) => {
      const deltas = texts.map((delta) => ({ type: "text_delta", delta }));
      const item = { callId: "c", name: "f", kind: "function" };
      const completed = { type: "completed", lastAgent: {}, toolCalls: [], interruptions: [] };
      const events = [...deltas, { type: "tool_output", item, output }, completed];
      const bytes = await buffer(Readable.from(events).pipe(createNdjsonTransform()));
      expect(String(bytes).split(/[\n\r\u0085\u2028\u2029]/)).to.have.length(events.length + 1);
      expect(await drain(readRunOutput(cut(bytes, lengths)))).to.deep.equal({
        events: [
          ...texts.map((delta) => ({ type: "text_delta", delta: wellFormed(delta) })),
          { type: "tool_output", item, output: expected },
          completed,
        ],
      });
    }));

  it("gives records or a RunOutputError for any bytes", () => {
    const typed = fc.record({
      type: fc.constantFrom("error", "completed", "heartbeat", "text_delta"),
      error: fc.jsonValue(),
    });
    const piece = fc.oneof(
      fc.uint8Array(),
      text,
      fc.json(),
      fc.constant("\n"),
      typed.map((record) => `${JSON.stringify(record)}\n`),
    );
    return check(fc.tuple(fc.array(piece), sizes), async ([pieces, lengths]) => {
      const bytes = Buffer.concat(pieces.map((part) => Buffer.from(part)));
      const { events, error } = await drain(readRunOutput(cut(bytes, lengths), { maxLineLength: 200 }));
      for (const type of typesOf(events)) expect(type).to.be.a("string");
      if (events.at(-1)?.type === "completed") expect(error).to.equal(undefined);
      else expect(error).to.be.instanceOf(RunOutputError);
    });
  });
});
