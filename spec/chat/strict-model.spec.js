import { expect } from "chai";
import { node } from "../support/process.js";
import { call, makeStrictAgent, message } from "../support/script.js";

const user = (content) => ({ role: "user", content });
const thought = { type: "reasoning", content: [] };
const result = (callId, text = "ok") => ({
  type: "function_call_result",
  callId,
  output: { type: "text", text },
});
const file = (type) => user([{ type: "input_file", file: `data:${type};base64,AAAA` }]);
const image = (type) => user([{ type: "input_image", image: `data:${type};base64,AAAA` }]);
const [a, b] = [call("look", "a"), call("look", "b")];

/** Returns how a model that has made the calls `a` and `b`, with reasoning, answers the items. */
async function answer(input, provider) {
  const { model } = makeStrictAgent([[thought, a, b], ["fine"]], {
    provider: { expectsMalformed: true, ...provider },
  });
  const ask = async (input) => {
    for await (const _ of model.getStreamedResponse({ input, signal: new AbortController().signal }));
  };
  await ask([user("hi")]);
  const error = await ask(input).catch((error) => error);
  expect([model.requests.length, model.refusals.length]).to.deep.equal(error ? [1, 1] : [2, 0]);
  return error ? `${error.status} ${model.refusals[0].reason}` : "answered";
}

describe("the model that the chat tests share", () => {
  it("answers a sound history", async () => {
    const input = [
      image("image/png"),
      file("application/pdf"),
      user("\\ud83d 😀"),
      thought,
      a,
      b,
      result("b"),
      result("a"),
    ];
    expect(await answer(input)).to.equal("answered");
  });

  for (const [expected, input, provider] of [
    ["500 arguments that are not a JSON object", [call("look", "c", '{"a'), result("c")]],
    ["400 blank text", [message("\n\n"), user("hi")]],
    ["400 half a surrogate pair", [call("look", "c", { a: "😀"[0] }), result("c")]],
    ["400 a function name that is not allowed", [call("a.b", "c"), result("c")]],
    ["400 a repeated item id", [1, 2].map(() => ({ ...user("hi"), id: "m" }))],
    ["400 a call and a result that are not paired", [call("look", "c"), user("hi"), result("c")]],
    ["400 reasoning with nothing after it", [thought, user("hi")]],
    ["400 a call without its reasoning", [a, b, result("a"), result("b")]],
    ["400 parallel calls split into steps", [thought, a, result("a"), b, result("b"), user("hi")]],
    ["undefined a file of the type application/zip", [file("application/zip")]],
    ["400 a file of the type image/tiff", [image("image/tiff")]],
    ["500 a file of the type image/png", [image("image/png")], { mediaTypes: [] }],
    ["400 too many tokens", [user("x".repeat(100))], { maxLength: 100 }],
  ]) {
    it(`refuses ${expected.replace(/^(\S+) (.*)/, "$2 with the status $1")}`, async () => {
      expect(await answer(input, provider)).to.equal(expected);
    });
  }

  it("fails a program that catches the refusal of a malformed history", async () => {
    const program = `import { run } from "@openai/agents";
      import { makeStrictAgent } from "./spec/support/script.js";
      await (await run(makeStrictAgent([]), " ", { stream: true })).completed.catch(() => {});`;
    const { code, stderr } = await node(["--input-type=module", "-e", program]);
    expect([code, stderr.includes("The model was sent blank text")]).to.deep.equal([1, true]);
  });
});
