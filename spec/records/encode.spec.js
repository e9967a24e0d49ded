import { text } from "node:stream/consumers";
import { runInNewContext } from "node:vm";
import { expect } from "chai";
import { createNdjsonTransform, toRunOutputReadable } from "run-output-stream";
import { ALL, parseLines } from "../support/observe.js";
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
