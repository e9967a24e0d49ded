import { once } from "node:events";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { expect } from "chai";
import { createNdjsonTransform, createSseTransform, toRunOutputReadable } from "run-output-stream";
import { ALL, parseLines, rejection, sink } from "../support/observe.js";
import { call, fail, makeTool, nextTurn, numbered, start } from "../support/script.js";

const delta = (text) => ({ type: "text_delta", delta: text });

async function write(source, options, out = sink()) {
  await pipeline(Readable.from(source), createNdjsonTransform(options), out);
  return out;
}

describe("createNdjsonTransform", () => {
  it("escapes every character that a reader might take for a line break", async () => {
    const events = [delta("a\n\r\u0085\u2028\u2029é😀\ud83d"), { type: "mine", "\u2028": "\u0085" }];
    expect((await write(events)).text()).to.equal(
      '{"type":"text_delta","delta":"a\\n\\r\\u0085\\u2028\\u2029é😀\ufffd"}\n{"type":"mine","\\u2028":"\\u0085"}\n',
    );
  });

  it("puts whole lines in every chunk", async () => {
    const out = await write(numbered(5000).map(delta));
    expect(out.chunks.length).to.be.within(2, 100);
    expect(out.chunks.flatMap(parseLines)).to.deep.equal(numbered(5000).map(delta));
  });

  it("lets a line out within the current turn of the event loop", async () => {
    const [transform, out] = [createNdjsonTransform(), sink()];
    transform.pipe(out);
    await nextTurn();
    const turn = nextTurn();
    transform.write(delta("a"));
    await turn;
    expect(out.records()).to.deep.equal([delta("a")]);
  });

  it("pushes back on a source that trickles into a stalled reader", async () => {
    const transform = createNdjsonTransform();
    for (let sent = 0; sent < 1000 && transform.write(delta("x".repeat(1000))); sent++) await nextTurn();
    expect(transform.readableLength).to.be.below(transform.readableHighWaterMark + 3000);
  });

  it("passes objects of other types through", async () => {
    const mine = [{ type: "progress", done: 1 }, { untyped: true }, { type: "constructor" }];
    expect((await write(mine)).records()).to.deep.equal(mine);
  });

  it("replaces and drops records with map, which also gets the event", async () => {
    const events = [delta("a"), delta("b")];
    const map = (record, event) => (event === events[0] ? { ...record, n: 1n } : undefined);
    expect((await write(events, { map })).records()).to.deep.equal([{ ...delta("a"), n: "1" }]);
  });

  it("keeps what map changes in place away from the run's own data", async () => {
    const value = { card: "4242" };
    const result = await start([[call("find", "c1")], ["ok"]], { tools: [makeTool("find", () => value)] });
    const map = (record) => {
      delete record.output?.card;
      return record;
    };
    expect((await write(toRunOutputReadable(result, ALL), { map })).records()[1].output).to.deep.equal({});
    expect(value).to.deep.equal({ card: "4242" });
  });

  it("is destroyed with what map throws, even under backpressure", async () => {
    const boom = new Error("boom");
    const map = (record) => (record.delta === "4000 " ? fail(boom)() : record);
    expect(await rejection(write(numbered(5000).map(delta), { map }, sink(nextTurn)))).to.equal(boom);
    expect(await rejection(write([delta("a")], { map: fail(undefined) }))).to.be.instanceOf(Error);
  });

  it("refuses a protocol, which createSseTransform takes and is destroyed by if it throws", async () => {
    const boom = new Error("boom");
    const protocol = { start: () => fail(boom) };
    expect(() => createNdjsonTransform({ protocol })).to.throw(TypeError, "createSseTransform");
    const events = toRunOutputReadable(await start([["a"]]), { onError() {} });
    expect((await rejection(pipeline(events, createSseTransform({ protocol }), sink()))).cause).to.equal(
      boom,
    );
  });

  it("refuses a map that returns no record", async () => {
    for (const map of [async (record) => record, () => null, () => "text"]) {
      expect((await rejection(write([delta("a")], { map }))).message).to.include("map must return an object");
    }
  });

  it("refuses the SDK's own events, which hold private data", async () => {
    for (const create of [createNdjsonTransform, createSseTransform]) {
      const result = await start([["a"]]);
      const out = sink();
      const error = await rejection(pipeline(result, create(), out));
      expect(error).to.be.instanceOf(TypeError);
      expect(error.message).to.include("toRunOutputReadable");
      expect(out.text()).not.to.include("{");
    }
  });

  it("names the mistake when pipeline is given the function in place of its stream", async () => {
    for (const create of [createNdjsonTransform, createSseTransform]) {
      const error = await rejection(pipeline(Readable.from([delta("a")]), create, sink()));
      expect(error.message).to.include(`${create.name}()`);
    }
  });

  it("refuses text, bytes and bad options", async () => {
    for (const chunk of ["text", Buffer.from("x")]) {
      const transform = createNdjsonTransform().resume();
      transform.write(chunk);
      expect((await once(transform, "error"))[0].message).to.include("event objects");
    }
    expect(() => createNdjsonTransform({ detail: "all" })).to.throw(TypeError, "detail");
    expect(() => createNdjsonTransform({ map: {} })).to.throw(TypeError, "map");
  });
});
