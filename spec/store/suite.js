import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "chai";
import fc from "fast-check";
import { openRunLog, sendNdjson, sendSse, toNdjsonResponse, toSseResponse } from "run-output-stream";
import { readRunOutput } from "run-output-stream/client";
import { checkAtOnce } from "../support/check-at-once.js";
import {
  ALL,
  collect,
  drain,
  expectStopped,
  memoryInUse,
  parseLines,
  rejection,
  sink,
  textOf,
  typesOf,
  until,
  untilCollected,
} from "../support/observe.js";
import { runPlans, startPlan } from "../support/random-runs.js";
import { listen } from "../support/resources.js";
import {
  call,
  deferred,
  fail,
  flood,
  gate,
  heldInTool,
  makeTool,
  nextTurn,
  numbered,
  start,
  stream,
} from "../support/script.js";
import { request } from "../support/servers.js";

/** What every store must do. `open(options)` gives two stores that share their runs, which may be one and the same. */
export function behavesLikeAStore(open) {
  it("gives every follower the same records from its own place, live and after the end", async () => {
    const [owner, other] = await open();
    const held = gate();
    const stored = await owner.start(await start([["a", "b", held.model, "c"]]));
    const live = [
      stored,
      await other.follow(stored.runId),
      await other.follow(stored.runId, { after: "1" }),
      await other.follow(stored.runId, { after: 3 }),
    ];
    const seen = live.map(() => []);
    const reading = live.map((run, index) => drain(run, (record) => void seen[index].push(record)));
    await until(() => seen[0].length === 2 && seen[1].length === 2);
    held.open();
    await Promise.all(reading);
    const [all] = seen;
    expect(typesOf(all)).to.deep.equal(["text_delta", "text_delta", "text_delta", "completed"]);
    expect(seen).to.deep.equal([all, all, all.slice(1), all.slice(3)]);
    for (const after of [undefined, null, "", 0, 2, 4, 99]) {
      expect(await collect(await other.follow(stored.runId, { after }))).to.deep.equal(all.slice(after ?? 0));
    }
  });

  it("holds just what a client would be sent, and logs the run under the same id", async () => {
    const [[owner, other], out, promises] = [await open(), sink(), []];
    const result = await start([[call("f", "c1")], ["a", fail(new Error("SECRET"))]], {
      tools: [makeTool("f", () => "SECRET")],
    });
    const map = ({ output, ...record }) => record;
    const { runId } = await owner.start(result, {
      ...ALL,
      map,
      log: openRunLog(out),
      meta: 1,
      onError() {},
      waitUntil: (promise) => promises.push(promise),
    });
    await Promise.all(promises);
    const records = await collect(await other.follow(runId));
    expect(typesOf(records)).to.deep.equal(["tool_call", "tool_output", "text_delta", "error"]);
    expect(JSON.stringify(records)).not.to.include("SECRET");
    expect(out.records().map((record) => record.runId)).to.deep.equal(Array(6).fill(runId));
  });

  it("stores the last record only after onEnd, and ends without one that map drops", async () => {
    const [[owner, other], order] = [await open(), []];
    const { runId } = await owner.start(await start([["a"]]), {
      onEnd: () => sleep(30).then(() => order.push("saved")),
    });
    await drain(await other.follow(runId), ({ type }) => void order.push(type));
    expect(order).to.deep.equal(["text_delta", "saved", "completed"]);
    expect(await collect(await owner.start(await start([["a"]]), { map() {} }))).to.deep.equal([]);
  });

  it("goes on when one follower leaves and another stalls", async () => {
    const [owner, other] = await open();
    const held = gate();
    const { runId } = await owner.start(
      await start([["a", held.model, ...flood.slice(200).flatMap((delta) => [delta, nextTurn])]]),
      { map: ({ type, delta }) => ({ type, delta }) },
    );
    const url = await listen(createServer(async (_req, res) => sendNdjson(await other.follow(runId), res)));
    const [stalls, leaves] = [request(url), request(url)];
    await Promise.all([stalls.answer, leaves.answer]);
    leaves.leave();
    const iterator = (await other.follow(runId, { after: 1 }))[Symbol.asyncIterator]();
    const pending = iterator.next();
    await iterator.return();
    expect((await pending).done).to.equal(true);
    held.open();
    expect(await collect(await other.follow(runId))).to.have.length(202);
    expect(await collect(readRunOutput((await stalls.answer).body))).to.have.length(202);
  });

  it("holds nothing of a follower that has left", async () => {
    const [owner, other] = await open();
    const { runId } = await owner.start(await start([["a", gate().model]]));
    const visit = async (store) => {
      const request = { method: "GET", signal: Object.assign(new EventTarget(), { aborted: false }) };
      await toNdjsonResponse(await store.follow(runId), { request }).body.cancel();
      return new WeakRef(request.signal);
    };
    await untilCollected([await visit(owner), await visit(other)]);
    await owner.cancel(runId);
  });

  it("replays a long run whole and in order, from any place", async () => {
    const [owner, other] = await open();
    const deltas = numbered(20_000);
    const stored = await owner.start(
      await start([deltas.flatMap((delta, index) => (index < 500 ? [delta, nextTurn] : delta))]),
    );
    await collect(stored);
    for (const after of [0, 63, 64, 65, 499, 12_345, 19_999]) {
      expect(textOf(await collect(await other.follow(stored.runId, { after })))).to.equal(
        deltas.slice(after).join(""),
      );
    }
  });

  it("cancels a run from either store, once, with no onError", async () => {
    for (const side of [0, 1]) {
      const [stores, setup, ended] = [await open(), heldInTool(), deferred()];
      const result = await stream(setup.agent);
      const stored = await stores[0].start(result, { onEnd: ended.resolve, onError: ended.resolve });
      await setup.held.reached;
      expect(await stores[side].cancel(stored.runId)).to.equal(true);
      await expectStopped(setup, result);
      expect((await collect(stored)).at(-1).error).to.include({ code: "run_aborted", reason: "cancel" });
      expect(await ended.promise).to.include({
        status: "cancelled",
        reason: "cancel",
        runId: stored.runId,
        partialText: "working",
      });
      expect([await stores[side].cancel(stored.runId), await stores[side].cancel("unknown")]).to.deep.equal([
        false,
        false,
      ]);
    }
  });

  it("takes the id before it calls the function, so that ten starts at once run once", async () => {
    const [stores, pay] = [await open(), makeTool("pay")];
    const begin = () => start([[call("pay", "c1")], ["ok"]], { tools: [pay] });
    const starts = await Promise.allSettled(
      Array.from({ length: 10 }, (_, index) => stores[index % 2].start(begin, { runId: "order-1" })),
    );
    expect(starts.flatMap(({ reason }) => reason?.code ?? [])).to.deep.equal(Array(9).fill("run_exists"));
    expect(textOf(await collect(starts.find(({ value }) => value).value))).to.equal("ok");
    expect([(await rejection(stores[1].start(begin, { runId: "order-1" }))).code, pay.runs]).to.deep.equal([
      "run_exists",
      1,
    ]);
  });

  it("frees the id when the function throws or gives no run, and ends whoever followed meanwhile", async () => {
    const [[owner, other], boom, following] = [await open(), new Error("boom"), deferred()];
    const begin = async () => following.resolve(collect(await other.follow("a"))) ?? fail(boom)();
    expect(await rejection(owner.start(begin, { runId: "a" }))).to.equal(boom);
    expect(typesOf(await following.promise)).to.deep.equal(["error"]);
    expect(await rejection(owner.start(() => ({}), { runId: "a" }))).to.be.instanceOf(TypeError);
    expect((await rejection(owner.start(expect.fail, { runId: "a", detail: "all" }))).message).to.include(
      "detail",
    );
    expect(await other.status("a")).to.equal(undefined);
    expect(textOf(await collect(await other.start(() => start([["ok"]]), { runId: "a" })))).to.equal("ok");
  });

  it("cancels a run whose function has not returned yet, before it starts a tool", async () => {
    for (const side of [0, 1]) {
      const [stores, entered, returns, pay] = [await open(), deferred(), deferred(), makeTool("pay")];
      const begin = async () =>
        entered.resolve() ??
        returns.promise.then(() => start([[() => sleep(300), call("pay", "c1")]], { tools: [pay] }));
      const started = stores[0].start(begin, { runId: `early${side}` });
      await entered.promise;
      const cancelled = stores[side].cancel(`early${side}`);
      await sleep(20).then(returns.resolve);
      expect([await cancelled, (await collect(await started)).at(-1).error.reason, pay.runs]).to.deep.equal([
        true,
        "cancel",
        0,
      ]);
    }
  });

  it("says whether a run is running, has ended or is unknown", async () => {
    const [stores, held] = [await open(), gate()];
    const statuses = (runId) => Promise.all(stores.map((store) => store.status(runId)));
    const stored = await stores[0].start(() => start([[held.model, "a"]]));
    expect(await statuses(stored.runId)).to.deep.equal(["running", "running"]);
    held.open();
    await collect(stored);
    expect(await statuses(stored.runId)).to.deep.equal(["ended", "ended"]);
    for (const runId of ["unknown", undefined])
      expect(await statuses(runId)).to.deep.equal([undefined, undefined]);
  });

  it("answers a cancel that races with the run's end as the run then ends", async () => {
    const [owner, other] = await open();
    const race = async (index) => {
      const stored = await owner.start(() => start([[() => sleep(index % 25), "a"]]));
      const answer = await sleep(5).then(() => other.cancel(stored.runId));
      expect((await collect(stored)).at(-1).type).to.equal(answer ? "error" : "completed");
    };
    for (let round = 0; round < 8; round++)
      await Promise.all(Array.from({ length: 25 }, (_, index) => race(index)));
  });

  it("gives nothing, and no false ending, after a count that a live run never reaches", async () => {
    const [[owner, other], held] = [await open(), gate()];
    const { runId } = await owner.start(() => start([["a", held.model, "b"]]));
    const following = collect(await other.follow(runId, { after: 1e14 }));
    await sleep(50).then(held.open);
    expect(await following).to.deep.equal([]);
  });

  it("refuses a result whose runId is in use, cancels only that run, and logs what it did under an id of its own", async () => {
    const [[owner, other], held, out] = [await open(), gate(), sink()];
    const log = openRunLog(out);
    const first = await owner.start(await start([[held.model, "first"]]), { runId: "same" });
    const second = await start([[call("pay", "c1")], [gate().model]], { tools: [makeTool("pay")] });
    await until(() => second.newItems.length === 2);
    const refused = await rejection(
      other.start(second, { runId: "same", log, onEnd: expect.fail, onError: expect.fail }),
    );
    expect([refused.code, second.cancelled]).to.deep.equal(["run_exists", true]);
    held.open();
    expect(textOf(await collect(first))).to.equal("first");
    await log.close();
    expect(out.records()[0].runId).to.match(/^same:refused:/);
    expect(out.records().at(-1).toolCalls).to.containSubset([{ name: "pay", output: "ok" }]);
  });

  it("does not take a reconnect for a restart once the run that start returned has been read", async () => {
    const [[store], held] = [await open(), gate()];
    const stored = await store.start(() => start([["a", held.model, "b"]]));
    await toSseResponse(stored).body.cancel();
    const again = toSseResponse(stored, {
      request: new Request("http://127.0.0.1/", { headers: { "Last-Event-ID": "1" } }),
    });
    held.open();
    expect(textOf(await collect(readRunOutput(again)))).to.equal("b");
  });

  it("holds a large output once for ten stalled followers", async () => {
    const [owner, other] = await open();
    const tools = [makeTool("big", () => "x".repeat(20e6))];
    const stored = await owner.start(() => start([[call("big", "c1")], ["ok"]], { tools }), {
      emitToolOutputs: true,
    });
    await collect(stored);
    const before = await memoryInUse();
    const readers = [];
    for (let count = 0; count < 10; count++) {
      readers.push(toNdjsonResponse(await other.follow(stored.runId)).body.getReader());
      while ((await readers.at(-1).read()).value.length < 1000);
    }
    expect((await memoryInUse()) - before).to.be.below(3 * 20e6);
    await Promise.all(readers.map((reader) => reader.cancel()));
  });

  it("names the cause of a bad option, and cancels the run", async () => {
    const [store] = await open();
    for (const options of [
      { runId: "" },
      { runId: "\ud800" },
      { detail: "all" },
      { waitUntil: 1 },
      { waitUntil: fail(new Error("waitUntil")) },
    ]) {
      const result = await stream(heldInTool().agent);
      expect((await rejection(store.start(result, { ...options, onError() {} }))).message).to.include(
        Object.keys(options)[0],
      );
      expect(result.cancelled).to.equal(true);
    }
    const stored = await store.start(await start([["a"]]));
    for (const after of [-1, 1.5, "1e3", " 1", ["1"]]) {
      expect(await rejection(store.follow(stored.runId, { after }))).to.be.instanceOf(RangeError);
    }
    const misplaced = {
      map() {},
      detail: "public",
      emitToolCalls: false,
      holdText: true,
      meta: 1,
      continueOnDisconnect: false,
    };
    for (const [name, value] of Object.entries(misplaced)) {
      expect(() => toNdjsonResponse(stored, { [name]: value })).to.throw(TypeError, name);
    }
    for (const runId of ["unknown", "", "\ud800", undefined])
      expect(await store.follow(runId)).to.equal(undefined);
  });

  it("keeps any runId as data, and sends it percent-encoded", async () => {
    const [owner, other] = await open();
    const ids = ["a", "a}:lines", "{a}", "a*", "%61", "a\r\nSet-Cookie: x", "é😀", "__proto__"];
    for (const runId of ids) await owner.start(await start([[runId]]), { runId });
    for (const runId of ids) {
      const response = toSseResponse(await other.follow(runId));
      expect(decodeURIComponent(response.headers.get("run-id"))).to.equal(runId);
      expect(textOf(await collect(readRunOutput(response)))).to.equal(runId);
    }
  });

  it("sends an ended run of any size whole", async () => {
    const [owner, other] = await open();
    const url = await listen(
      createServer(async (req, res) => sendSse(await other.follow(req.url.slice(1)), res)),
    );
    for (const length of [1, 20_000, 70_000, 300_000]) {
      await collect(await owner.start(await start([["x".repeat(length)]]), { runId: `${length}` }));
      expect(textOf(await collect(readRunOutput(await fetch(new URL(length, url)))))).to.have.length(length);
    }
  });

  it("sends an EventSource what follows its Last-Event-ID, and 204 past the end", async () => {
    const [owner, other] = await open();
    const stored = await owner.start(await start([["a", "b"]]));
    await collect(stored);
    const url = await listen(
      createServer(async (_req, res) => sendSse(await other.follow(stored.runId), res)),
    );
    const after = (id, method) => fetch(url, { method, headers: { "Last-Event-ID": id } });
    expect((await (await after("1")).text()).match(/^id: .*/gm)).to.deep.equal(["id: 2", "id: 3"]);
    expect([(await after("3")).status, (await after("junk", "HEAD")).status]).to.deep.equal([204, 200]);
    expect(toNdjsonResponse(await other.follow(stored.runId, { after: 3 })).status).to.equal(204);
  });

  it("cancels a run that an EventSource's reconnect has started again", async () => {
    const [store] = await open();
    const result = await stream(heldInTool().agent);
    const request = new Request("http://127.0.0.1/", { headers: { "Last-Event-ID": "2" } });
    expect([toSseResponse(await store.start(result), { request }).status, result.cancelled]).to.deep.equal([
      204,
      true,
    ]);
  });

  it("forgets a run keepMs after its end, and not before it ends", async () => {
    const [[owner, other], held] = [await open({ keepMs: 100 }), gate()];
    const stored = await owner.start(await start([[held.model, "a"]]), { runId: "brief" });
    await sleep(150);
    expect(await other.follow("brief")).to.include({ runId: "brief" });
    held.open();
    await collect(stored);
    await until(async () => !(await other.follow("brief")));
    expect(textOf(await collect(await other.start(await start([["again"]]), { runId: "brief" })))).to.equal(
      "again",
    );
  });

  it("waits in close() for its runs and their onEnd, cancels them on its signal, and refuses later ones", async () => {
    const [[store], setup, controller, outcomes] = [await open(), heldInTool(), new AbortController(), []];
    const stored = await store.start(await stream(setup.agent), {
      onEnd: ({ status }) => sleep(20).then(() => outcomes.push(status)),
    });
    const following = toNdjsonResponse(stored).text();
    const closed = store.close({ signal: controller.signal });
    const late = await stream(heldInTool().agent);
    expect((await rejection(store.start(late))).message).to.include("closed");
    expect([late.cancelled, outcomes]).to.deep.equal([true, []]);
    controller.abort();
    await closed;
    expect(outcomes).to.deep.equal(["cancelled"]);
    expect(parseLines(await following).at(-1).error).to.include({ code: "run_aborted", reason: "shutdown" });
    expect((await collect(await store.follow(stored.runId))).at(-1).error.code).to.equal("run_aborted");
  });

  it("reads the same cut at random bytes as uncut, for random runs in both framings", async () => {
    const [owner, other] = await open();
    const cuts = fc.array(fc.record({ sse: fc.boolean(), bytes: fc.nat(400), breaks: fc.boolean() }), {
      maxLength: 6,
    });
    // The reader pauses before it resumes, so the cases run side by side.
    await checkAtOnce(fc.tuple(runPlans, cuts), { count: 150, atOnce: 50 }, async ([plan, connections]) => {
      const { runId } = await owner.start(await startPlan(plan), { ...plan.options, onError() {} });
      const left = [...connections];
      async function* connect(after) {
        const { sse, bytes, breaks } = left.shift() ?? { bytes: Infinity };
        let room = bytes;
        for await (const chunk of (sse ? toSseResponse : toNdjsonResponse)(
          await other.follow(runId, { after }),
        ).body) {
          yield chunk.subarray(0, room);
          room -= chunk.length;
          if (room > 0) continue;
          if (breaks) throw new TypeError("terminated");
          return;
        }
      }
      const cut = await drain(readRunOutput(connect(0), { resume: connect }));
      const whole = await drain(readRunOutput(toNdjsonResponse(await other.follow(runId))));
      expect([cut.events, cut.error?.code]).to.deep.equal([whole.events, whole.error?.code]);
    });
  }).timeout(600_000);
}
