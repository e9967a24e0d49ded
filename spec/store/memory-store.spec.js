import { expect } from "chai";
import { createRunStore } from "run-output-stream";
import { collect, expectStopped, textOf, untilCollected } from "../support/observe.js";
import { deferred, gate, heldInTool, start, stream } from "../support/script.js";
import { behavesLikeAStore } from "./suite.js";

describe("the store in memory", () => {
  behavesLikeAStore((options) => Array(2).fill(createRunStore(options)));

  const deltasOnly = { map: ({ type, delta }) => ({ type, delta }) };

  it("drops the oldest ended runs to stay within maxBytes", async () => {
    const store = createRunStore({ maxBytes: 3500 });
    const ids = ["a", "b", "c", "d"];
    for (const runId of ids)
      await collect(await store.start(await start([["é".repeat(500)]]), { runId, ...deltasOnly }));
    expect(await Promise.all(ids.map(async (runId) => Boolean(await store.follow(runId))))).to.deep.equal([
      false,
      true,
      true,
      true,
    ]);
  });

  it("fails only the run that is writing, once the live runs fill it", async () => {
    const [store, held, failed, setup] = [
      createRunStore({ maxBytes: 1100 }),
      gate(),
      deferred(),
      heldInTool(),
    ];
    const first = await store.start(await start([["x".repeat(900), held.model]]), deltasOnly);
    await first[Symbol.asyncIterator]().next();
    const result = await stream(setup.agent);
    const second = await store.start(result, {
      onError: failed.resolve,
      map: (record) => ({ ...record, padding: "x".repeat(200) }),
    });
    expect((await collect(second)).map(({ error }) => error.code)).to.deep.equal(["run_failed"]);
    expect((await failed.promise).message).to.include("maxBytes");
    await expectStopped(setup, result);
    held.open();
    expect(textOf(await collect(first))).to.have.length(900);
  });

  it("holds an ended run's lines, and not the run", async () => {
    const store = createRunStore();
    const keep = async (result) =>
      (await collect(await store.start(result, { runId: "kept" }))) && new WeakRef(result.state);
    await untilCollected([await keep(await start([["a"]]))]);
    expect(textOf(await collect(await store.follow("kept")))).to.equal("a");
  });

  it("names a bad limit", () => {
    expect(() => createRunStore({ maxBytes: 0 })).to.throw(RangeError, "maxBytes");
    expect(() => createRunStore({ keepMs: -1 })).to.throw(RangeError, "keepMs");
  });
});
