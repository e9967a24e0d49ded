import { expect } from "chai";
import { toRefusalResponse } from "run-output-stream";
import { createChats } from "run-output-stream/chat";
import { readRunOutput, readRunView } from "run-output-stream/client";
import { collect } from "../support/observe.js";
import { makeAgent } from "../support/script.js";

const viewError = async (response) => (await collect(readRunView(response))).at(-1).error;
const refusal = (body) => ({
  ok: false,
  status: 409,
  body,
  headers: new Headers({ "Refusal-Code": "chat_busy" }),
});

describe("a refusal in the client", () => {
  it("has its code, sentence and status in the view and in RunOutputError", async () => {
    const chats = createChats({ agent: makeAgent([]), storage: new Map() });
    const refused = await chats
      .send("one", { decisions: [{ approvalId: "a", approved: true }] })
      .catch((error) => error);
    const expected = { code: "not_awaited", message: refused.message, status: 409 };
    expect(await viewError(toRefusalResponse(refused))).to.deep.equal(expected);
    expect(await collect(readRunOutput(toRefusalResponse(refused))).catch((error) => error)).to.include(
      expected,
    );
  });

  it("shows nothing of a body that has no code", async () => {
    const { code, message } = await viewError(new Response("<pre>at secret.js:1</pre>", { status: 409 }));
    expect([code, message]).to.deep.equal(["http_status", "The server could not answer."]);
  });

  it("keeps its code when the sentence is split, cut off or endless", async () => {
    async function* split() {
      for (const byte of Buffer.from("Später.")) yield Uint8Array.of(byte);
    }
    async function* broken() {
      yield "Hal";
      throw new TypeError("terminated");
    }
    async function* endless() {
      for (;;) yield "abc";
    }
    const errors = await Promise.all([split, broken, endless].map((body) => viewError(refusal(body()))));
    expect(errors.map(({ code }) => code)).to.deep.equal(Array(3).fill("chat_busy"));
    expect([errors[0].message, errors[1].message, errors[2].message.length]).to.deep.equal([
      "Später.",
      "The server answered with status 409.",
      2000,
    ]);
  });
});
