import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "chai";
import fc from "fast-check";
import { openRunLog, sendNdjson, sendSse, toNdjsonResponse, toSseResponse } from "run-output-stream";
import { readRunOutput } from "run-output-stream/client";
import {
  ALL,
  collect,
  drain,
  expectStopped,
  parseLines,
  rejection,
  sink,
  textOf,
  typesOf,
  until,
  untilCollected,
} from "../support/observe.js";
import { check } from "../support/property.js";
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
    expect(out.records().map((record) => record.runId)).to.deep.equal(Array(4).fill(runId));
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
      expect((await collect(stored)).at(-1).error.code).to.equal("run_aborted");
      expect(await ended.promise).to.include({ status: "cancelled", partialText: "working" });
      expect([await stores[side].cancel(stored.runId), await stores[side].cancel("unknown")]).to.deep.equal([
        false,
        false,
      ]);
    }
  });

  it("refuses a runId in use, and cancels only the new run, unlogged", async () => {
    const [[owner, other], held, out] = [await open(), gate(), sink()];
    const first = await owner.start(await start([[held.model, "first"]]), { runId: "same" });
    for (const when of ["going", "ended"]) {
      const second = await stream(heldInTool().agent);
      const refused = other.start(second, { runId: "same", log: openRunLog(out), onEnd: expect.fail });
      expect((await rejection(refused)).message, when).to.include("in use");
      expect(second.cancelled).to.equal(true);
      held.open();
      expect(textOf(await collect(first))).to.equal("first");
    }
    expect(out.text()).to.equal("");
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
    expect(() => toNdjsonResponse(stored, { map() {} })).to.throw(TypeError, "store.start");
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
    expect(parseLines(await following).at(-1).error.code).to.equal("run_aborted");
    expect((await collect(await store.follow(stored.runId))).at(-1).error.code).to.equal("run_aborted");
  });

  it("reads the same cut at random bytes as uncut, for random runs in both framings", async () => {
    const [owner, other] = await open();
    const cuts = fc.array(fc.record({ sse: fc.boolean(), bytes: fc.nat(400), breaks: fc.boolean() }), {
      maxLength: 6,
    });
    await check(fc.tuple(runPlans, cuts), async ([plan, connections]) => {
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
