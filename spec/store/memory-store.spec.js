import { AsyncLocalStorage } from "node:async_hooks";
import { expect } from "chai";
import { createRunStore, openRunLog } from "run-output-stream";
import { storeOn } from "../../dist/store/run-store.js";
import { collect, expectStopped, rejection, sink, textOf, untilCollected } from "../support/observe.js";
import { call, deferred, gate, heldInTool, makeTool, nextTurn, start, stream } from "../support/script.js";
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

  it("has as much room after it has dropped runs as before", async () => {
    const store = createRunStore({ maxBytes: 3500 });
    const keep = async (length) =>
      collect(await store.start(await start([["x".repeat(length)]]), deltasOnly));
    for (let runs = 0; runs < 10; runs++) await keep(1000);
    expect((await keep(3000)).at(-1).type).to.equal("completed");
    const failed = deferred();
    await store.start(await start([["x".repeat(4000)]]), { ...deltasOnly, onError: failed.resolve });
    expect((await failed.promise).message).to.include("maxBytes is 3500");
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

  it("counts each run's bytes once, and a tiny run as what it takes to keep", async () => {
    const kept = async (text, count, maxBytes) => {
      const store = createRunStore({ maxBytes });
      const ids = Array.from({ length: count }, (_, index) => `r${index}`);
      for (const runId of ids)
        await collect(await store.start(() => start([[text, nextTurn, text]]), { runId, ...deltasOnly }));
      return (await Promise.all(ids.map((runId) => store.status(runId)))).filter(Boolean).length;
    };
    expect(await kept("é".repeat(2400), 30, 100_000)).to.equal(10);
    expect(await kept("a", 100, 10 * 1024)).to.equal(10);
  });

  it("holds no request's AsyncLocalStorage value once its run has ended", async () => {
    const [store, requests] = [createRunStore(), new AsyncLocalStorage()];
    const serve = async (value) =>
      (await requests.run(value, async () => collect(await store.start(() => start([["a"]]))))) &&
      new WeakRef(value);
    const held = [await serve({}), await serve({})];
    await serve({});
    await untilCollected(held);
  });

  it("is closed by await using, as a log is", async () => {
    const [store, out] = [createRunStore(), sink()];
    const log = openRunLog(out);
    await store.start(() => start([[nextTurn, "a"]]), { log });
    for (const resource of [store, log]) await resource[Symbol.asyncDispose]();
    expect([out.records().at(-1).type, out.writableEnded]).to.deep.equal(["completed", true]);
    expect((await rejection(store.start(expect.fail))).code).to.equal("store_closed");
  });

  it("names a bad limit", () => {
    expect(() => createRunStore({ maxBytes: 0 })).to.throw(RangeError, "maxBytes");
    expect(() => createRunStore({ keepMs: -1 })).to.throw(RangeError, "keepMs");
  });
});

describe("a store on any backend", () => {
  it("fails a run whose backend cannot be reached, and still calls its onEnd", async () => {
    const [down, ended] = [new Error("down"), deferred()];
    const store = storeOn({ create: () => Promise.reject(down) });
    const result = await stream(heldInTool().agent);
    expect(await rejection(store.start(result, { onEnd: ended.resolve, onError() {} }))).to.equal(down);
    expect(await ended.promise).to.include({ status: "failed", error: down });
  });

  it("starts no tool once the backend finds that its lease has run out", async () => {
    const [pay, ended] = [makeTool("pay"), deferred()];
    let hasRunOut = false;
    const create = async (_runId, owner) => ({
      append() {},
      abandon() {},
      checkLease: () => hasRunOut && owner.fail(new Error("lost")),
    });
    const slow = makeTool("slow", () => {
      hasRunOut = true;
    });
    const begin = () => start([[call("slow", "c1")], [call("pay", "c2")], ["ok"]], { tools: [slow, pay] });
    await storeOn({ create }).start(begin, { onEnd: ended.resolve, onError() {} });
    expect([(await ended.promise).error.message, pay.runs]).to.deep.equal(["lost", 0]);
  });
});
