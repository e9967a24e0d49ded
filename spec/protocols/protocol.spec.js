import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { expect } from "chai";
import { build } from "esbuild";
import {
  createNdjsonTransform,
  createRunStore,
  createSseTransform,
  sendNdjson,
  sendSse,
  toNdjsonResponse,
  toRunOutputReadable,
  toSseResponse,
} from "run-output-stream";
import { agUi } from "run-output-stream/ag-ui";
import { uiMessages } from "run-output-stream/ai-sdk";
import { aiVersions, openUseChat, summarizeUseChat } from "../support/front-ends.js";
import { collect, drain, EVERYTHING, expectStopped, rejection, sink, until } from "../support/observe.js";
import { listen, root } from "../support/resources.js";
import {
  ask,
  call,
  deferred,
  fail,
  heldInTool,
  makeAgent,
  makeTool,
  numbered,
  start,
  stream,
  subAgent,
} from "../support/script.js";

const boom = new Error("boom");
const twoSteps = () => start([["a", call("f", "c1")], ["b"]], { tools: [makeTool("f")] });
const eventsIn = (body) => body.split("\n\n").filter((event) => event.includes("data:"));
const dataIn = (body) => eventsIn(body).map((event) => event.match(/(?<=^data: ).*/gm).join("\n"));
const types = {
  start:
    ({ send }) =>
    ({ type }) =>
      send(type),
};
const protocols = { uiMessages: () => uiMessages(), agUi: () => agUi({ threadId: "t", runId: "r" }) };

describe("a protocol", () => {
  it("is given the boundaries, alike from a sender, a store and a Transform, and no other reader is", async () => {
    const expected = [
      "step_start",
      "message_start",
      "text_delta",
      "step_start",
      "message_start",
      "text_delta",
      "completed",
    ];
    const stored = await createRunStore().start(twoSteps);
    for (const body of [
      toSseResponse(await twoSteps(), { protocol: types }).body,
      toSseResponse(stored, { protocol: types }).body,
      toRunOutputReadable(await twoSteps()).pipe(createSseTransform({ protocol: types })),
    ]) {
      expect(dataIn(await text(body))).to.deep.equal(expected);
    }
    expect(await toNdjsonResponse(stored).text()).not.to.include("_start");
    expect(await toSseResponse(stored).text()).not.to.include("_start");
  });

  it("sends its headers, and a string with line breaks as one event", async () => {
    const protocol = {
      headers: { "x-mine": "1" },
      start:
        ({ send }) =>
        () =>
          send("a\r\nid: 9\rb"),
    };
    const response = toSseResponse(await start([[""]], { outputType: "text" }, { maxTurns: 1 }), {
      protocol,
      onError() {},
    });
    expect([response.headers.get("x-mine"), dataIn(await response.text())[0]]).to.deep.equal([
      "1",
      "a\nid: 9\nb",
    ]);
  });

  for (const [name, protocol] of Object.entries(protocols)) {
    it(`goes on after any Last-Event-ID with nothing lost or repeated, as ${name}`, async () => {
      const store = createRunStore();
      const tools = [makeTool("f"), subAgent("inner", [["x", "y"]])];
      await collect(
        await store.start(
          () =>
            start(
              [
                ["a", call("f", "c1"), ask("inner", "c2")],
                ["b", "c"],
              ],
              { tools },
            ),
          { runId: "r1", ...EVERYTHING },
        ),
      );
      const respond = async (id) =>
        toSseResponse(await store.follow("r1"), {
          protocol: protocol(),
          request: new Request("http://127.0.0.1/", { headers: id && { "Last-Event-ID": id } }),
        });
      const all = eventsIn(await (await respond()).text());
      for (const [index, event] of all.entries()) {
        const response = await respond(event.match(/^id: (.*)/)[1]);
        expect([response.status, eventsIn(await response.text())]).to.deep.equal([
          index < all.length - 1 ? 200 : 204,
          all.slice(index + 1),
        ]);
      }
    });
  }

  it("gives useChat a clean replay of a stored run, also of one that resumed an approval", async () => {
    const store = createRunStore();
    const agent = makeAgent([["a", call("pay", "c1")], ["b"]], {
      tools: [makeTool("pay", undefined, { needsApproval: true })],
    });
    const first = await stream(agent);
    await collect(await store.start(first, { runId: "r1" }));
    first.state.approve(first.interruptions[0]);
    await store.start(() => stream(agent, { input: first.state }), { runId: "r2" });
    const url = await listen(
      createServer(async (req, res) =>
        sendSse(await store.follow(req.url.split("/")[1]), res, { protocol: uiMessages() }),
      ),
    );
    for (const ai of Object.values(aiVersions)) {
      const [paused, resumed] = ["r1", "r2"].map((id) => openUseChat(ai, url, { id }));
      for (const chat of [paused, paused, resumed]) await chat.resumeStream();
      expect([paused.messages.length, summarizeUseChat(paused).text]).to.deep.equal([1, "a"]);
      expect(summarizeUseChat(resumed)).to.deep.include({ text: "b", calls: ["pay ok"] });
    }
  });

  it("ends a call once, even if the output of its rejection comes after the next pause", () => {
    const output = { type: "tool_output", item: { callId: "c1", name: "f", kind: "function" }, status: "ok" };
    const sent = [];
    const take = uiMessages().start({
      id: "r",
      isTurn: true,
      position: 1,
      after: 0,
      send: (chunk) => sent.push(chunk),
    });
    const rejected = { ...output.item, approvalId: "a1", approved: false };
    const other = { callId: "c2", name: "g", kind: "function", approvalId: "a2", approved: true };
    for (const record of [
      { type: "paused", interruptions: [rejected] },
      { type: "paused", interruptions: [other] },
      { ...output, status: "not_run", output: "Rejected." },
    ])
      take(record);
    const ofFirst = sent
      .map((chunk) => (typeof chunk === "string" ? JSON.parse(chunk) : chunk))
      .filter(({ toolCallId }) => toolCallId?.startsWith("c1"));
    expect(ofFirst.map(({ type }) => type)).to.deep.equal([
      "tool-input-start",
      "tool-input-available",
      "tool-approval-request",
      "tool-output-denied",
    ]);
  });

  it("never shows the arguments of a resumed call where a map may have hidden them", async () => {
    const agent = makeAgent([[call("pay", "c1", { card: "SECRET" })], ["b"]], {
      tools: [makeTool("pay", undefined, { needsApproval: true })],
    });
    const first = await stream(agent);
    await collect(first);
    first.state.approve(first.interruptions[0]);
    const response = toSseResponse(await stream(agent, { input: first.state }), {
      protocol: uiMessages(),
      map: (record) => record,
    });
    expect(await response.text())
      .to.include("tool-output-available")
      .and.not.include("SECRET");
  });

  it("sends a sub-agent's growing part in bytes that grow no faster than its text", async () => {
    const bytesFor = async (count) => {
      const tools = [subAgent("inner", [numbered(count)], {}, { onStreamMaxPendingEvents: null })];
      return (
        await toSseResponse(await start([[ask("inner", "c1")], ["ok"]], { tools }), {
          protocol: uiMessages(),
          emitToolProgress: true,
        }).text()
      ).length;
    };
    expect(await bytesFor(20_000)).to.be.below(10 * (await bytesFor(2000)));
  });

  it("is refused on NDJSON, or when it is not one, and its run is cancelled", async () => {
    const refusals = [
      [(result) => toNdjsonResponse(result, { protocol: types }), "sendSse"],
      [
        (result) => sendNdjson(result, { setHeader() {}, req: { headers: {} } }, { protocol: types }),
        "sendSse",
      ],
      [(result) => toSseResponse(result, { protocol: uiMessages }), "start method"],
      [(result) => toSseResponse(result, { protocol: { start() {} } }), "must return"],
      [(result) => toSseResponse(result, { protocol: { start: fail(boom) } }), "The protocol failed: boom"],
    ];
    for (const [respond, cause] of refusals) {
      const result = await stream(heldInTool().agent);
      expect((await rejection((async () => respond(result))())).message).to.include(cause);
      await until(() => result.cancelled);
    }
    expect(() => createNdjsonTransform({ protocol: types })).to.throw(TypeError, "createSseTransform");
    expect(() => agUi({ threadId: 1 })).to.throw(TypeError, "threadId");
    expect(() => uiMessages({ messageId: 1 })).to.throw(TypeError, "messageId");
  });

  it("breaks the body and cancels the run when it throws, or is async", async () => {
    for (const take of [fail(boom), async () => fail(boom)()]) {
      const [protocol, heard, setup] = [{ start: () => take }, deferred(), heldInTool()];
      const results = await Promise.all([
        stream(setup.agent),
        stream(heldInTool().agent),
        stream(heldInTool().agent),
      ]);
      const url = await listen(
        createServer((_req, res) => sendSse(results[0], res, { protocol, onError: heard.resolve })),
      );
      expect((await drain((await fetch(url)).body)).error).to.be.instanceOf(TypeError);
      await expectStopped(setup, results[0]);
      const errors = [
        await heard.promise,
        (await drain(toSseResponse(results[1], { protocol, onError() {} }).body)).error,
        await rejection(pipeline(toRunOutputReadable(results[2]), createSseTransform({ protocol }), sink())),
      ];
      for (const { message } of errors) expect(message).to.include("The protocol failed");
      expect(results.map(({ cancelled }) => cancelled)).to.deep.equal([true, true, true]);
    }
  });

  it("leaves a stored run alone when it throws, and tells onError", async () => {
    const [stored, heard] = [await createRunStore().start(twoSteps), deferred()];
    await drain(
      toSseResponse(stored, { protocol: { start: () => fail(boom) }, onError: heard.resolve }).body,
    );
    expect([(await heard.promise).cause, (await collect(stored)).at(-1).type]).to.deep.equal([
      boom,
      "completed",
    ]);
  });

  it("is not loaded by the core, and depends on no package", async () => {
    const inputsOf = async (entry) =>
      Object.keys(
        (
          await build({
            absWorkingDir: root,
            entryPoints: [`dist/${entry}`],
            bundle: true,
            platform: "node",
            write: false,
            metafile: true,
          })
        ).metafile.inputs,
      ).join();
    expect(await inputsOf("index.js")).not.to.match(/ai-sdk\/|ag-ui\/|chat\/|client\/|redis\/|node_modules/);
    for (const entry of ["protocols/ai-sdk/index.js", "protocols/ag-ui/index.js"])
      expect(await inputsOf(entry)).not.to.include("node_modules");
  });
});
