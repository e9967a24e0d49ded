import { text } from "node:stream/consumers";
import { expect } from "chai";
import fc from "fast-check";
import {
  createNdjsonTransform,
  openRunLog,
  reportProgress,
  toNdjsonResponse,
  toSseResponse,
} from "run-output-stream";
import { agUi } from "run-output-stream/ag-ui";
import { uiMessages } from "run-output-stream/ai-sdk";
import { EVERYTHING, ofType, parseRecords, sent, sink, textOf } from "../support/observe.js";
import { check } from "../support/property.js";
import { ask, call, emit, fail, makeTool, start, subAgent } from "../support/script.js";

const [HIGH, LOW] = ["\ud83c", "\udf89"];
const unit = fc.constantFrom(HIGH, LOW, HIGH + LOW, "\\", "\\ud83c", "ud83c", '"', "\n", "\u2028", "a");
const oddText = fc.string({ unit, minLength: 1, maxLength: 4 });
const pieces = fc.array(oddText, { minLength: 1, maxLength: 4 });

const raw = (event) => emit({ type: "model", event });
const reasoning = (delta) => raw({ type: "reasoning-delta", delta });
const argumentsOf = (id, deltas, fields) => [
  raw({ type: "tool-input-start", id, toolName: "f", ...fields }),
  ...deltas.map((delta) => raw({ type: "tool-input-delta", id, delta })),
];

/** A run with `odd` in every place that takes text, and `deltas` in every place that streams it. */
function oddRun(odd, deltas, fails) {
  const data = { [odd]: [odd, new Error(odd)] };
  const f = makeTool("f", (_args, _context, details) => reportProgress(details, data) ?? data);
  const scripts = [
    [...argumentsOf(odd, deltas), call("f", odd, { [odd]: odd }), ask("clerk", "s1")],
    [
      raw({ type: "response-metadata", modelId: odd }),
      ...deltas.map(reasoning),
      ...deltas,
      raw({ type: "source", url: odd, title: odd }),
      ...(fails ? [fail(new Error(odd))] : []),
    ],
  ];
  return start(scripts, { name: `A${odd}`, tools: [f, subAgent("clerk", [deltas])] }, { input: odd });
}

/** Asserts that no key and no string of this JSON has half a surrogate pair. */
function expectWellFormed(json) {
  JSON.parse(json, (key, value) => {
    expect(key.isWellFormed() && (typeof value !== "string" || value.isWellFormed()), json).to.equal(true);
    return value;
  });
}

describe("text with half a surrogate pair", () => {
  const runs = fc.tuple(oddText, pieces, fc.boolean());
  const options = { ...EVERYTHING, emitModelRequests: true, onError() {} };

  it("is well-formed in every line for a client and a log, and the joined deltas are the answer", () =>
    check(runs, async ([odd, deltas, fails]) => {
      const out = sink();
      const log = openRunLog(out, { textDeltas: true });
      const result = await oddRun(odd, deltas, fails);
      const body = await toNdjsonResponse(result, { ...options, detail: "full", log, meta: odd }).text();
      for (const line of `${body}${out.text()}`.trimEnd().split("\n")) expectWellFormed(line);

      const whole = deltas.join("").toWellFormed();
      const records = parseRecords(body);
      const progress = ofType(records, "tool_progress");
      const logged = out.records().at(-1);
      expect({
        text: textOf(records),
        reasoning: textOf(records, "reasoning_delta"),
        arguments: textOf(progress, "tool_progress"),
        subAgent: textOf(progress.flatMap(({ event }) => event ?? [])),
        answer: fails ? logged.partialText : records.at(-1).finalOutput,
        agent: ofType(records, "model_request")[0].agent.name,
      }).to.deep.equal({
        text: whole,
        reasoning: whole,
        arguments: whole,
        subAgent: whole,
        answer: whole,
        agent: `A${odd.toWellFormed()}`,
      });
    }));

  for (const [name, protocol] of Object.entries({ "the AI SDK's": uiMessages, "AG-UI's": agUi })) {
    it(`is well-formed in ${name} messages`, async () => {
      const result = await oddRun(`a${HIGH}`, [LOW, HIGH], false);
      const body = await toSseResponse(result, { ...options, protocol: protocol() }).text();
      for (const [, json] of body.matchAll(/^data: (\{.*)$/gm)) expectWellFormed(json);
      expect(body).to.include("\ufffd");
    });
  }

  it("is well-formed in the keys and the values of a program's own object", async () => {
    const line = await text(createNdjsonTransform().end({ [HIGH]: LOW }));
    expect(line).to.equal('{"\ufffd":"\ufffd"}\n');
  });

  const outline = async (script) =>
    (await sent(start([script]), options)).map(({ type, delta, stage }) => delta ?? stage ?? type);

  it("arrives whole where two deltas split a pair", async () => {
    const deltas = await outline(["ok ", HIGH, `${LOW} and ${HIGH}`, LOW]);
    expect(deltas.slice(1, -2)).to.deep.equal(["ok ", "🎉 and ", "🎉"]);
  });

  it("stays in its own message, reasoning or arguments where no other half follows", async () => {
    const script = [
      ...argumentsOf("h1", [HIGH], { providerExecuted: true }),
      raw({ type: "tool-result", toolCallId: "h1" }),
      reasoning(HIGH),
      HIGH,
      emit({ type: "output_text_delta", itemId: "m2", delta: LOW }),
    ];
    expect((await outline(script)).slice(0, 8)).to.deep.equal([
      ...["preparing", "\ufffd", "finished", "\ufffd"],
      ...["message_start", "\ufffd", "message_start", "\ufffd"],
    ]);
  });
});
