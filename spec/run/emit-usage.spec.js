import { Transform } from "node:stream";
import { text } from "node:stream/consumers";
import { RunContext } from "@openai/agents";
import { expect } from "chai";
import {
  createNdjsonTransform,
  createRunStore,
  toNdjsonResponse,
  toRunOutputReadable,
} from "run-output-stream";
import { createChats } from "run-output-stream/chat";
import { reduceRun } from "run-output-stream/client";
import { parseRecords, sent } from "../support/observe.js";
import { call, fail, gate, makeAgent, makeTool, stream } from "../support/script.js";

const USAGE = {
  requests: 1,
  inputTokens: 3,
  outputTokens: 2,
  totalTokens: 5,
  cachedTokens: 0,
  reasoningTokens: 0,
};
const read = async (stored) => parseRecords(await toNdjsonResponse(await stored).text());
const copier = () =>
  new Transform({ objectMode: true, transform: (event, _, done) => done(null, { ...event }) });

const failingAgent = () =>
  makeAgent([[call("f", "c1")], [fail(new Error("boom"))]], { tools: [makeTool("f")] });

const adapters = {
  "a pipe with a stage that copies events": async (agent, options) =>
    parseRecords(
      await text(
        toRunOutputReadable(await stream(agent), { emitErrors: true, ...options })
          .pipe(copier())
          .pipe(createNdjsonTransform()),
      ),
    ),
  "a sender": (agent, options) => sent(stream(agent), options),
  "a store": async (agent, options) => read(createRunStore().start(await stream(agent), options)),
  "a chat": (agent, options) =>
    read(
      createChats({ agent, storage: new Map(), ...options }).send("chat", {
        message: { id: "m1", content: "hi" },
      }),
    ),
};

describe("emitUsage", () => {
  for (const [name, send] of Object.entries(adapters)) {
    it(`adds the usage, and nothing else, to the last record and the view of ${name}`, async () => {
      const [plain, records] = [
        await send(makeAgent([["ok"]]), {}),
        await send(makeAgent([["ok"]]), { emitUsage: true }),
      ];
      expect(plain.at(-1)).not.to.have.property("usage");
      expect(plain.reduce(reduceRun, undefined)).not.to.have.property("usage");
      expect(records.at(-1)).to.deep.equal({ ...plain.at(-1), usage: USAGE });
      expect(records.reduce(reduceRun, undefined).usage).to.deep.equal(USAGE);
    });

    it(`adds the usage to the error record of ${name}`, async () => {
      const plain = await send(failingAgent(), { onError() {} });
      const records = await send(failingAgent(), { onError() {}, emitUsage: true });
      expect(plain.at(-1)).to.have.all.keys("type", "error");
      expect(records.at(-1)).to.deep.equal({ ...plain.at(-1), usage: USAGE });
    });
  }

  it("is not needed at the full detail, also where onEnd fails a run that had completed", async () => {
    const failed = await sent(stream(failingAgent()), { detail: "full" });
    const spoilt = await sent(stream(makeAgent([["ok"]])), {
      detail: "full",
      onEnd: fail(new Error("boom")),
    });
    expect(failed.at(-1)).to.deep.include({ type: "error", usage: USAGE });
    expect(spoilt.at(-1)).to.deep.include({ type: "error", usage: USAGE });
  });
});

describe("an outcome", () => {
  /** Plays a second run on a context, so that `usage` and `spent` differ. */
  async function outcomeOf(lastStep, options) {
    const context = new RunContext();
    await sent(stream(makeAgent([["ok"]]), { context }));
    const agent = makeAgent([[call("f", "c1")], [lastStep]], { tools: [makeTool("f")] });
    let outcome;
    await sent(stream(agent, { context }), { ...options, onEnd: (given) => (outcome = given) });
    return [outcome.status, outcome.spent.totalTokens, outcome.usage.totalTokens];
  }

  it("has what its run alone spent, however it ended", async () => {
    const [held, controller] = [gate(), new AbortController()];
    held.reached.then(() => controller.abort());
    expect(await outcomeOf("ok")).to.deep.equal(["completed", 10, 15]);
    expect(await outcomeOf(fail(new Error("boom")))).to.deep.equal(["failed", 5, 10]);
    expect(await outcomeOf(held.model, { signal: controller.signal })).to.deep.equal(["cancelled", 5, 10]);
  });
});
