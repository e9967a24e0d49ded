import { text } from "node:stream/consumers";
import { runInNewContext } from "node:vm";
import { expect } from "chai";
import { createNdjsonTransform, readRunLog, toNdjsonResponse, toRunOutputReadable } from "run-output-stream";
import { readRunOutput } from "run-output-stream/client";
import { ALL, collect, logged, ofType, parseLines, typesOf } from "../support/observe.js";
import { node } from "../support/process.js";
import { tempPath } from "../support/resources.js";
import { call, fail, makeTool, start } from "../support/script.js";

async function written(value) {
  const result = await start([[call("get", "c1")], ["ok"]], { tools: [makeTool("get", () => ({ value }))] });
  const lines = toRunOutputReadable(result, ALL).pipe(createNdjsonTransform({ detail: "full" }));
  const records = parseLines(await text(lines));
  expect(records.at(-1).type).to.equal("completed");
  return records[1].output.value;
}

const cycle = { name: "a" };
cycle.self = cycle;
const mapCycle = new Map();
mapCycle.set("self", mapCycle);
const jsonCycle = { toJSON: () => ({ left: jsonCycle, right: jsonCycle }) };
const shared = { n: 1 };
const revoked = Proxy.revocable({}, {});
revoked.revoke();

describe("a tool's value", () => {
  const cases = {
    "a BigInt": [2n ** 70n, "1180591620717411303424"],
    "a Buffer": [Buffer.from("hi"), "aGk="],
    "part of a Uint8Array": [new Uint8Array([0, 104, 105, 0]).subarray(1, 3), "aGk="],
    "an ArrayBuffer": [new Uint8Array([104, 105]).buffer, "aGk="],
    "a Float32Array": [new Float32Array([0.5]), [0.5]],
    "a Map": [new Map([["k", new Set([1n])]]), [["k", ["1"]]]],
    "an Error with a toJSON": [
      Object.assign(new RangeError("no"), { toJSON: () => ({ headers: "secret" }) }),
      { name: "RangeError", message: "no" },
    ],
    "an Error from another realm": [runInNewContext('new Error("no")'), { name: "Error", message: "no" }],
    "a Date and a URL": [
      [new Date(0), new URL("http://127.0.0.1/")],
      ["1970-01-01T00:00:00.000Z", "http://127.0.0.1/"],
    ],
    "a cycle": [cycle, { name: "a", self: "[Circular]" }],
    "a cycle through a Map": [mapCycle, [["self", "[Circular]"]]],
    "a cycle through toJSON": [jsonCycle, { left: "[Circular]", right: "[Circular]" }],
    "an object used twice": [
      [shared, shared],
      [shared, shared],
    ],
    "a throwing getter": [
      Object.defineProperty({ ok: 1 }, "bad", { enumerable: true, get: fail(new Error("no")) }),
      { ok: 1, bad: "[Unreadable]" },
    ],
    "a throwing toJSON": [{ toJSON: fail(new Error("no")) }, "[Unreadable]"],
    "a revoked proxy": [revoked.proxy, "[Unreadable]"],
    "things with no keys to show": [
      [Promise.resolve(), new WeakMap(), /a/g, Object(1), () => {}, Symbol("s"), Object.create(null)],
      ["[Promise]", "[WeakMap]", "/a/g", 1, "[Function]", "Symbol(s)", {}],
    ],
    "keys named __proto__ and toJSON": Array(2).fill(JSON.parse('{"__proto__":{"a":1},"toJSON":2}')),
  };
  for (const [name, [value, expected]] of Object.entries(cases)) {
    it(`is written whole or marked when it is ${name}`, async () => {
      expect(await written(value)).to.deep.equal(expected);
    });
  }

  it("is marked when a getter throws only on its second read, or its record cannot be read", async () => {
    let reads = 0;
    const flaky = Object.defineProperty({}, "n", {
      enumerable: true,
      get: () => (reads++ ? fail(new Error("no"))() : 1),
    });
    const mine = { type: "mine", flaky, item: revoked.proxy };
    mine.event = mine;
    expect(JSON.parse(await text(createNdjsonTransform().end(mine)))).to.deep.equal({
      type: "mine",
      flaky: "[Unreadable]",
      item: "[Unreadable]",
      event: "[Circular]",
    });
  });

  it("stays in the log as it was reported, when the tool changes it afterwards", async () => {
    const cart = [];
    const add = makeTool("add", () => cart.push(cart.length) && cart);
    const { records, last } = await logged(
      start([[call("add", "c1")], [call("add", "c2")], [() => cart.push("late"), "ok"]], { tools: [add] }),
    );
    for (const list of [ofType(records, "tool_output"), last.toolCalls]) {
      expect(list.map(({ output }) => output)).to.deep.equal([[0], [0, 1]]);
    }
  });

  it("gives way to a marker, largest first, in a record that the reader would refuse", async () => {
    const sizes = [28, 1, 27, 26].map((megabytes) => megabytes * 1e6);
    const calls = sizes.map((size, index) => call("get", `c${index}`, { size }));
    const result = await start([calls, ["ok"]], { tools: [makeTool("get", ({ size }) => "x".repeat(size))] });
    const records = await collect(readRunOutput(toNdjsonResponse(result, { ...ALL, detail: "full" })));
    expect(ofType(records, "tool_output").map(({ output }) => output.length)).to.deep.equal(sizes);
    const { toolCalls, finishReason } = records.at(-1);
    expect(toolCalls.map(({ output }) => (output.length > 99 ? output.length : output))).to.deep.equal([
      "[Too large]",
      1e6,
      "[Too large]",
      26e6,
    ]);
    expect(finishReason).to.equal("stop");
  }).timeout(120_000);

  it("fits a 512 MB heap on its way into a log, at 400,000 rows", async () => {
    const path = tempPath("runs.ndjson");
    const { code, stderr } = await node([
      "--max-old-space-size=512",
      "spec/support/log-rows.js",
      path,
      "400000",
    ]);
    expect(code, stderr).to.equal(0);
    const records = await collect(readRunLog(path));
    expect(typesOf(records)).to.deep.equal([
      "started",
      "model_request",
      "tool_call",
      "tool_output",
      "model_request",
      "completed",
    ]);
    expect(records[3].output.length).to.equal(400_000);
  }).timeout(120_000);

  it("is cut with a marker at extreme depth", async () => {
    let deep = "bottom";
    for (let level = 0; level < 50_000; level++) deep = { deep };
    expect(JSON.stringify(await written(deep))).to.match(/^(\{"deep":){118}"\[Object\]"/);
  });

  it("does not hang the process when its objects all point at each other", async () => {
    const people = Array.from({ length: 30 }, () => ({}));
    for (const person of people) person.friends = [...people];
    const line = await text(createNdjsonTransform().end({ type: "mine", people }));
    expect(line.includes('"[Repeated]"')).to.equal(true);
  });
});
