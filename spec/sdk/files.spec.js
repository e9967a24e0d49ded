import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { expect } from "chai";
import {
  createNdjsonTransform,
  createRunStore,
  openRunLog,
  toNdjsonResponse,
  toRunOutputEvents,
  toRunOutputReadable,
} from "run-output-stream";
import { createChats } from "run-output-stream/chat";
import { readRunView, reduceRun } from "run-output-stream/client";
import { openChats } from "../support/chats.js";
import { frontEnds } from "../support/front-ends.js";
import {
  collect,
  EVERYTHING,
  ofType,
  parseLines,
  parseRecords,
  sent,
  sink,
  typesOf,
} from "../support/observe.js";
import { response, startProvider } from "../support/provider.js";
import {
  ask,
  call,
  makeAgent,
  makeTool,
  passes,
  start,
  stream,
  subAgent,
  tripwire,
} from "../support/script.js";

const BYTES = Buffer.from("the bytes of a small picture");
const BASE64 = BYTES.toString("base64");
const FILE = { type: "file", mediaType: "image/png", callId: "ig", url: `data:image/png;base64,${BASE64}` };
const FILES = { emitFiles: true };

const generated = (fields) => ({
  type: "hosted_tool_call",
  id: "ig",
  name: "image_generation_call",
  status: "completed",
  output: BASE64,
  providerData: { type: "image_generation_call" },
  ...fields,
});
const drawing = (config) => start([[generated(), "Here."]], config);
const returning = (output, config) =>
  start([[call("get", "c1")], ["Here."]], { tools: [makeTool("get", () => output)], ...config });
const timesSent = (records) => JSON.stringify(records).split(BASE64).length - 1;
const viewOf = (records) => records.reduce(reduceRun, undefined);
const read = async (stored) => parseRecords(await toNdjsonResponse(await stored).text());
const exported = async (agent) =>
  parseLines(await text(toRunOutputReadable(await stream(agent), FILES).pipe(createNdjsonTransform())));

/** Each case has a provider's events, and the record that they must give. */
const cases = {
  "a generated image": () => ({
    events: response(
      { type: "image_generation_call", id: "ig", status: "completed", output_format: "jpeg", result: BASE64 },
      "Here.",
    ),
    file: { ...FILE, mediaType: "image/jpeg", url: `data:image/jpeg;base64,${BASE64}` },
  }),
  ...(process.env.RECORDINGS_DIR && {
    "the recorded image"() {
      const lines = readFileSync(
        join(process.env.RECORDINGS_DIR, "openai-image-generation-tool.1.jsonl"),
        "utf8",
      );
      const events = lines.trim().split("\n").map(JSON.parse);
      const { id, result } = events.at(-1).response.output.find((item) => item.result);
      return {
        events,
        file: { type: "file", mediaType: "image/webp", callId: id, url: `data:image/webp;base64,${result}` },
      };
    },
  }),
};

describe("emitFiles", () => {
  const adapters = {
    "an export": exported,
    "a sender": (agent) => sent(stream(agent), FILES),
    "a store": async (agent) => read(createRunStore().start(await stream(agent), FILES)),
    "a chat": (agent) =>
      read(
        createChats({ agent, storage: new Map(), ...FILES }).send("chat", {
          message: { id: "m1", content: "hi" },
        }),
      ),
  };
  for (const [what, load] of Object.entries(cases)) {
    for (const [name, send] of Object.entries(adapters)) {
      it(`gives ${what} to ${name}, and so to a view`, async () => {
        const { events, file } = load();
        const { responses: model } = await startProvider([events, response("Done.")]);
        const records = await send(makeAgent([], { model }));
        expect(ofType(records, "file")).to.deep.equal([file]);
        expect(ofType(viewOf(records).parts, "file")).to.deep.equal([file]);
      });
    }
  }

  for (const [what, load] of Object.entries(cases)) {
    for (const [name, open] of Object.entries(frontEnds)) {
      it(`gives ${what} to ${name}, once`, async () => {
        const { events, file } = load();
        const { responses: model } = await startProvider([events, response("Done.")]);
        const page = await open(() => start([], { model }), { ...EVERYTHING, ...FILES });
        await page.ask();
        const { messages } = page.client;
        const shown = messages.flatMap(({ parts, activityType, content }) =>
          parts ? ofType(parts, "file") : activityType === "file" ? content : [],
        );
        expect(shown.map(({ mediaType, url }) => [mediaType, url])).to.deep.equal([
          [file.mediaType, file.url],
        ]);
        expect(JSON.stringify(messages).split(file.url.split(",")[1])).to.have.length(2);
      });
    }
  }

  it("keeps the SDK's own base64, so that a chat stores a picture once and shows it after a reload", async () => {
    // Encoding these bytes again would add padding.
    const output = randomBytes(30_001).toString("base64").replaceAll("=", "");
    const { play, storage } = openChats([[generated({ output }), "Here."]], {}, FILES);
    await play({ message: { id: "m1", content: "hi" } });
    const [{ view }] = await openChats([], {}, { storage }).chats.turns("c");
    expect(ofType(view.parts, "file")).to.deep.equal([{ ...FILE, url: `data:image/png;base64,${output}` }]);
    expect([...storage.values()].join().split(output.slice(100, 200))).to.have.length(2);
  });

  it("gives a loop the bytes", async () => {
    const [file] = ofType(await collect(toRunOutputEvents(await drawing(), FILES)), "file");
    expect(file).to.deep.equal({ type: "file", mediaType: "image/png", callId: "ig", data: BYTES });
    expect(file.data).to.equal(file.data);
  });

  it("sends a picture once: in its call's output without the option, and as a file with it", async () => {
    const [plain, records] = [
      await sent(drawing(), EVERYTHING),
      await sent(drawing(), { ...EVERYTHING, ...FILES }),
    ];
    expect([ofType(plain, "file"), ofType(plain, "tool_output")[0].output]).to.deep.equal([[], BASE64]);
    expect(ofType(records, "tool_output")[0]).to.have.keys("type", "item", "status");
    expect([ofType(records, "file"), timesSent(records)]).to.deep.equal([[FILE], 1]);
  });

  it("makes no file of a generation that failed, or of another hosted tool's output", async () => {
    const items = [
      generated({ status: "failed", output: undefined }),
      generated({ id: "m", providerData: { type: "mcp_call" } }),
    ];
    const records = await sent(start([[...items, "No."]]), { ...EVERYTHING, ...FILES });
    expect([ofType(records, "file"), records.at(-1).type]).to.deep.equal([[], "completed"]);
    expect(ofType(records, "tool_output").map(({ output }) => output)).to.deep.equal([undefined, BASE64]);
  });

  it("adds a tool's images and files only with emitToolOutputs, and leaves its text and links in the output", async () => {
    const kept = [
      { type: "text", text: "Two files." },
      { type: "image", image: "https://example.invalid/a.png" },
      { type: "file", file: { id: "f1" } },
    ];
    const output = [
      ...kept,
      { type: "image", data: BASE64, mimeType: "image/png" },
      { type: "file", file: { data: BYTES, mediaType: "application/pdf", filename: "a.pdf" } },
    ];
    expect(timesSent(await sent(returning(output), FILES))).to.equal(0);
    const records = await sent(returning(output), { ...FILES, emitToolOutputs: true });
    expect(records[0].output).to.deep.equal([...kept, { type: "image" }, { type: "file" }]);
    expect(ofType(viewOf(records).parts, "file")).to.deep.equal([
      { ...FILE, callId: "c1" },
      {
        type: "file",
        mediaType: "application/pdf",
        filename: "a.pdf",
        callId: "c1",
        url: `data:application/pdf;base64,${BASE64}`,
      },
    ]);
  });

  it("takes the bytes out of an output that is one image, but not out of the history", async () => {
    const events = await collect(
      toRunOutputEvents(await returning({ type: "image", image: FILE.url }), {
        ...FILES,
        emitToolOutputs: true,
      }),
    );
    expect(events[0].output).to.deep.equal({ type: "image" });
    expect(events.at(-1).toolCalls[0].output).to.deep.equal({ type: "image", image: FILE.url });
    expect(timesSent(events.at(-1).history)).to.equal(1);
  });

  it("shows a sub-agent's picture once, inside its call", async () => {
    const begin = () =>
      start([[ask("artist", "a1")], ["Done."]], { tools: [subAgent("artist", [[generated(), "Here."]])] });
    const records = await sent(begin(), { ...EVERYTHING, ...FILES });
    expect([ofType(viewOf(records).parts[0].parts, "file"), timesSent(records)]).to.deep.equal([[FILE], 1]);
    expect(timesSent(await sent(begin(), { emitToolProgress: true }))).to.equal(0);
  });

  it("waits for guardrails as text does", async () => {
    const options = { ...EVERYTHING, ...FILES };
    expect(timesSent(await sent(drawing({ outputGuardrails: passes }), options))).to.equal(1);
    expect(timesSent(await sent(drawing({ outputGuardrails: tripwire }), options))).to.equal(0);
    const config = { outputGuardrails: tripwire, toolUseBehavior: "stop_on_first_tool" };
    const blocked = await sent(returning({ type: "image", image: FILE.url }, config), options);
    expect([timesSent(blocked), blocked.at(-1).error.code]).to.deep.equal([0, "guardrail_tripped"]);
  });

  it("is withdrawn from the view with the text, where it was not held", async () => {
    const records = await sent(drawing({ outputGuardrails: tripwire }), { ...FILES, holdText: false });
    expect([timesSent(records), viewOf(records).parts]).to.deep.equal([1, []]);
  });

  it("lets map put a URL in the place of the bytes", async () => {
    const map = (record, event) =>
      record.type === "file" ? { ...record, url: `/files/${event.data.length}` } : record;
    expect(ofType(viewOf(await sent(drawing(), { ...FILES, map })).parts, "file")).to.deep.equal([
      { ...FILE, url: `/files/${BYTES.length}` },
    ]);
  });

  it("writes the bytes that a stage has put in, and passes on a program's own file event", async () => {
    const [file] = ofType(await collect(toRunOutputEvents(await drawing(), FILES)), "file");
    const events = [
      { ...file, data: new Uint8Array([1, 2, 3]) },
      { type: "file", callId: "x", path: "a.txt" },
      { type: "file", data: BYTES },
    ];
    expect(parseLines(await text(Readable.from(events).pipe(createNdjsonTransform())))).to.deep.equal([
      { ...FILE, url: "data:image/png;base64,AQID" },
      events[1],
      { type: "file", data: BASE64 },
    ]);
    expect(viewOf([events[1]]).parts).to.deep.equal([]);
  });

  it("leaves a log as it is, with the picture in the call's output", async () => {
    const out = sink();
    await sent(drawing(), { ...FILES, emitToolOutputs: true, log: openRunLog(out) });
    expect(typesOf(out.records())).to.deep.equal([
      "started",
      "model_request",
      "tool_call",
      "tool_output",
      "completed",
    ]);
    expect(out.records()[3].output).to.equal(BASE64);
  });

  it("sends 5 MB to a reader with its default limits, and a marker for a file that no line has room for", async () => {
    for (const [megabytes, isWhole] of [
      [5, true],
      [49, false],
    ]) {
      const output = Buffer.alloc(megabytes * 2 ** 20, 7).toString("base64");
      const view = (
        await collect(readRunView(toNdjsonResponse(await start([[generated({ output }), "Here."]]), FILES)))
      ).at(-1);
      expect(view.status).to.equal("completed");
      expect(view.parts[1].url === (isWhole ? `data:image/png;base64,${output}` : "[Too large]")).to.equal(
        true,
      );
    }
  });
});
