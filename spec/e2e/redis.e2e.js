import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "chai";
import { createClient } from "redis";
import { openRunLog, toNdjsonResponse } from "run-output-stream";
import { readRunOutput } from "run-output-stream/client";
import { createRedisRunStore } from "run-output-stream/redis";
import { behavesLikeAStore } from "../store/suite.js";
import { startNginx } from "../support/nginx.js";
import {
  collect,
  drain,
  expectStopped,
  rejection,
  sink,
  textOf,
  typesOf,
  until,
} from "../support/observe.js";
import { node, startServer } from "../support/process.js";
import { connectRedis, startRedis } from "../support/redis.js";
import { defer } from "../support/resources.js";
import { deferred, gate, heldInTool, nextTurn, numbered, start, stream } from "../support/script.js";

describe("the Redis store", () => {
  let server;
  let redis;
  beforeEach(async () => {
    server = await startRedis();
    redis = await connectRedis(server.path);
    defer(() => redis.destroy() ?? server.stop());
  });

  function open(options) {
    const stores = [createRedisRunStore(redis, options), createRedisRunStore(redis, options)];
    defer(() => Promise.all(stores.map((store) => store.close({ signal: AbortSignal.abort() }))));
    return stores;
  }

  const startInstance = (leaseMs) => startServer(["spec/support/store-server.js", server.path, leaseMs]);

  const STORY = numbered(50).join("");
  const commandCount = async () =>
    Number((await redis.info("stats")).match(/(?<=total_commands_processed:)\d+/));

  behavesLikeAStore(open);

  it("starts on one process behind nginx, and is cut, resumed and stopped on another", async () => {
    const [a, b] = await Promise.all([startInstance(15_000), startInstance(15_000)]);
    const url = await startNginx({ "/a/": a.url, "/b/": b.url });
    const response = await fetch(`${url}/a/runs`, { method: "POST" });
    const run = `${url}/b/runs/${response.headers.get("run-id")}`;
    async function* cut() {
      for await (const chunk of response.body) return yield chunk.subarray(0, -3);
    }
    const records = readRunOutput(cut(), {
      resume: (after, signal) => fetch(`${run}?after=${after}`, { signal }),
    });
    const stop = async () => expect(await (await fetch(run, { method: "DELETE" })).json()).to.equal(true);
    const { events, error } = await drain(records, ({ delta }) => delta === "49 " && stop());
    expect([textOf(events), error.code]).to.deep.equal([STORY, "run_aborted"]);
    expect([a.printed(), b.printed()]).to.deep.equal(["charged\n", ""]);
  });

  it("ends on run_lost after every stored record when its owner is killed, and leaves no key for ever", async () => {
    const [owner, [store]] = [await startInstance(500), open({ leaseMs: 500 })];
    const runId = (await fetch(`${owner.url}/runs`, { method: "POST" })).headers.get("run-id");
    const { events } = await drain(
      await store.follow(runId),
      ({ delta }) => delta === "49 " && owner.child.kill("SIGKILL"),
    );
    expect([textOf(events), events.at(-1).error.code]).to.deep.equal([STORY, "run_lost"]);
    expect(await collect(await store.follow(runId))).to.deep.equal(events);
    expect(toNdjsonResponse(await store.follow(runId, { after: events.length })).status).to.equal(204);
    expect(await store.cancel(runId)).to.equal(false);
    const keys = await redis.keys("*");
    expect(keys).not.to.be.empty;
    for (const key of keys) expect(await redis.pTTL(key)).to.be.above(0);
  });

  it("cancels the run of an owner that comes back after it was given up", async () => {
    const [owner, [store]] = [await startInstance(300), open({ leaseMs: 300 })];
    const runId = (await fetch(`${owner.url}/runs`, { method: "POST" })).headers.get("run-id");
    const { events } = await drain(
      await store.follow(runId),
      ({ delta }) => delta === "5 " && owner.child.kill("SIGSTOP"),
    );
    owner.child.kill("SIGCONT");
    await until(() => owner.printed().includes("leaseMs"));
    expect(await collect(await store.follow(runId))).to.deep.equal(events);
  });

  const outages = {
    async "its connections are dropped again and again"() {
      for (let round = 0; round < 8; round++) {
        for (const type of ["pubsub", "normal"]) await redis.sendCommand(["CLIENT", "KILL", "TYPE", type]);
        await sleep(round * 20);
      }
    },
    async "Redis restarts"() {
      await server.halt("SIGTERM");
      await sleep(1000);
      await server.launch();
    },
  };
  for (const [name, outage] of Object.entries(outages)) {
    it(`loses and repeats nothing, and still hears a cancel, when ${name}`, async () => {
      const [[owner, other], errors, deltas] = [open({ leaseMs: 2000 }), [], numbered(400)];
      const script = [...deltas.flatMap((delta) => [delta, () => sleep(2)]), gate().model];
      const stored = await owner.start(await start([script]), { onError: (error) => errors.push(error) });
      const follower = await other.follow(stored.runId);
      const reading = Promise.all([
        collect(stored),
        drain(follower, ({ delta }) => delta === "399 " && other.cancel(stored.runId)),
      ]);
      await sleep(100);
      await outage();
      const [own, { events }] = await reading;
      expect([textOf(events), events.at(-1).error.code, errors]).to.deep.equal([
        deltas.join(""),
        "run_aborted",
        [],
      ]);
      expect(own).to.deep.equal(events);
    });
  }

  const ends = {
    "stops for good": () => server.halt(),
    freezes: () => server.signal("SIGSTOP"),
    "is flushed": () => redis.flushAll(),
  };
  for (const [name, end] of Object.entries(ends)) {
    it(`cancels the run, tells onError and ends its followers when Redis ${name}`, async () => {
      const [[owner, other], setup, failed] = [open({ leaseMs: 400 }), heldInTool(), deferred()];
      const result = await stream(setup.agent);
      const stored = await owner.start(result, { onError: failed.resolve });
      const followers = [stored, await other.follow(stored.runId)].map((run) => run[Symbol.asyncIterator]());
      for (const follower of followers) await follower.next();
      await end();
      expect((await failed.promise).message).to.include("leaseMs");
      await expectStopped(setup, result);
      const endings = await Promise.all(followers.map((follower) => drain(follower)));
      // Where Redis is out of reach, only the owner knows what became of the run.
      const elsewhere = name === "is flushed" ? "run_lost" : "cut";
      expect(
        endings.map(({ events, error }) => (error ? "cut" : events.map(({ error }) => error.code).join())),
      ).to.deep.equal(["run_lost", elsewhere]);
    });
  }

  it("rejects a start while Redis is down, and still logs what the run did meanwhile", async () => {
    const [[store], out, setup, ended] = [open({ leaseMs: 200 }), sink(), heldInTool(), deferred()];
    await server.halt();
    const result = await stream(setup.agent);
    const started = store.start(result, { log: openRunLog(out), onEnd: ended.resolve, onError() {} });
    expect((await rejection(started)).message).to.include("Redis");
    await expectStopped(setup, result);
    expect((await ended.promise).status).to.equal("failed");
    expect(typesOf(out.records())).to.deep.equal(["started", "model_request", "tool_call", "error"]);
    await Promise.all([rejection(store.follow("a")), rejection(store.cancel("a"))]);
  });

  it("serves 200 followers on two connections a store, without polling, and lets go of all", async () => {
    const [[owner, other], held] = [open({ leaseMs: 600_000 }), gate()];
    const { runId } = await owner.start(await start([["a", held.model, "b"]]));
    const followers = await Promise.all(
      Array.from({ length: 200 }, async () => (await other.follow(runId))[Symbol.asyncIterator]()),
    );
    await Promise.all(followers.map((follower) => follower.next()));
    await until(async () => (await commandCount()) + 1 === (await sleep(100).then(commandCount)));
    expect(await redis.clientList()).to.have.length(5);
    const keys = await redis.keys("*");
    expect(new Set(keys.map((key) => key.match(/\{.*?\}/)[0])).size).to.equal(1);
    held.open();
    for (const follower of followers) expect(textOf(await collect(follower))).to.equal("b");
    await until(async () => (await redis.pubSubChannels()).length === 0);
    await Promise.all([owner.close(), other.close()]);
    await until(async () => (await redis.clientList()).length === 1);
  });

  it("fetches a long run only as fast as it is read", async () => {
    const [owner, other] = open();
    const stored = await owner.start(
      await start([
        Array(500)
          .fill(["x".repeat(20_000), nextTurn])
          .flat(),
      ]),
    );
    await collect(stored);
    const bytesOut = async () => Number((await redis.info("stats")).match(/(?<=total_net_output_bytes:)\d+/));
    const before = await bytesOut();
    const follower = (await other.follow(stored.runId))[Symbol.asyncIterator]();
    await follower.next();
    await sleep(100);
    expect((await bytesOut()) - before).to.be.below(400_000);
    expect(await collect(follower)).to.have.length(500);
  });

  it("cuts the followers of other instances' runs when it closes, so that they can resume elsewhere", async () => {
    const [[owner, other], held] = [open(), gate()];
    const { runId } = await owner.start(await start([["a", held.model]]));
    const stored = await other.follow(runId);
    const sent = drain(readRunOutput(toNdjsonResponse(stored)));
    expect((await drain(stored, () => other.close())).error.message).to.include("closed");
    expect((await sent).error.code).to.equal("truncated");
  });

  it("keeps no process alive once the user's client is closed", async () => {
    const script = `
      import { createRedisRunStore } from "run-output-stream/redis";
      import { connectRedis } from "./spec/support/redis.js";
      const redis = await connectRedis(${JSON.stringify(server.path)});
      console.log(await createRedisRunStore(redis).follow("a"));
      await redis.close();`;
    expect(await node(["--input-type=module", "-e", script])).to.include({ code: 0, stdout: "undefined\n" });
  });

  it("names the cause of a bad argument", () => {
    expect(() => createRedisRunStore(createClient())).to.throw(TypeError, "connected");
    expect(() => createRedisRunStore(redis, { leaseMs: 0 })).to.throw(RangeError, "leaseMs");
  });
});
