import { Transform } from "node:stream";
import { text } from "node:stream/consumers";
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
import { makeAgent, stream } from "../support/script.js";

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

const adapters = {
  "a pipe with a stage that copies events": async (agent, options) =>
    parseRecords(
      await text(
        toRunOutputReadable(await stream(agent), options)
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
  }
});
