import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "chai";
import fc from "fast-check";
import { createClientPool } from "redis";
import { openRunLog, toSseResponse } from "run-output-stream";
import { uiMessages } from "run-output-stream/ai-sdk";
import { createRedisRunStore } from "run-output-stream/redis";
import { RedisWriter } from "../../dist/store/redis/redis-writer.js";
import { keysOf } from "../../dist/store/redis/scripts.js";
import { checkAtOnce } from "../support/check-at-once.js";
import { ALL, collect, drain, ofType, rejection, sink, textOf, until } from "../support/observe.js";
import { startProxy, startRedis } from "../support/redis.js";
import { defer } from "../support/resources.js";
import { call, deferred, gate, makeTool, numbered, start } from "../support/script.js";

describe("the Redis store under faults", () => {
  let server;
  let redis;
  beforeEach(async () => {
    server = await startRedis();
    redis = await server.connect();
    defer(() => redis.destroy() ?? server.stop());
  });

  function storeOn(client, options) {
    const store = createRedisRunStore(client, options);
    defer(() =>
      store
        .close({ signal: AbortSignal.abort() })
        .then(() => client.isOpen && client !== redis && client.destroy()),
    );
    return store;
  }

  /** Opens two instances, each with its own way to Redis. */
  async function instances(options) {
    const open = async () => {
      const proxy = await startProxy(server, crypto.randomUUID().slice(0, 8));
      defer(proxy.stop);
      const store = storeOn(await proxy.connect(), options);
      await store.status("none");
      return Object.assign(store, { proxy });
    };
    return [await open(), await open()];
  }

  /** A run that pays `count` times, `pauseMs` apart. */
  function paying(count, pauseMs) {
    const pay = makeTool("pay");
    const scripts = [
      ...numbered(count).map((delta) => [delta, () => sleep(pauseMs), call("pay", delta)]),
      ["end"],
    ];
    return { pay, begin: () => start(scripts, { tools: [pay] }, { maxTurns: null }) };
  }
  const lastOf = async (store, runId) => (await collect(await store.follow(runId))).at(-1);

  it("runs a retried id once while Redis pauses, and in the other form logs what the refused run did", async () => {
    const [store, out] = [storeOn(redis), sink()];
    const log = openRunLog(out);
    const first = paying(1, 0);
    await collect(await store.start(first.begin, { runId: "order-1", log }));
    server.signal("SIGSTOP");
    const [retry, eager] = [paying(1, 0), paying(1, 0)];
    const refused = [retry.begin, await eager.begin()].map((begin) =>
      rejection(store.start(begin, { runId: "order-1", log })),
    );
    await sleep(1000).then(() => server.signal("SIGCONT"));
    expect((await Promise.all(refused)).map(({ code }) => code)).to.deep.equal(["run_exists", "run_exists"]);
    await log.close();
    expect([retry.pay.runs, eager.pay.runs, ofType(out.records(), "tool_output").length]).to.deep.equal([
      0, 1, 2,
    ]);
  });

  it("answers a cancel only once an owner that was cut off has stopped", async () => {
    const [[owner, other], { pay, begin }] = [await instances({ leaseMs: 5000 }), paying(200, 20)];
    const { runId } = await owner.start(begin);
    owner.proxy.set("cut");
    sleep(600).then(() => owner.proxy.set("open"));
    const [answer, paid] = [await other.cancel(runId), pay.runs];
    expect([answer, (await lastOf(other, runId)).error.reason, pay.runs]).to.deep.equal([
      true,
      "cancel",
      paid,
    ]);
    expect(paid).to.be.above(5);
  });

  const faults = {
    "is cut off": ({ proxy }) => proxy.set("cut"),
    "is frozen out": ({ proxy }) => proxy.set("frozen"),
    "finds Redis at maxmemory": () => redis.configSet("maxmemory", "1"),
  };
  for (const [name, fault] of Object.entries(faults)) {
    it(`has stopped an owner that ${name} by the time that others take its run for lost, and tells onError once`, async () => {
      const [[owner, other], { pay, begin }, errors] = [
        await instances({ leaseMs: 600 }),
        paying(200, 10),
        [],
      ];
      const { runId } = await owner.start(begin, { onError: (error) => errors.push(error) });
      await fault(owner);
      const following = lastOf(other, runId).then((last) => [last.error.code, errors.length, pay.runs]);
      const [answer, seen] = await Promise.all([other.cancel(runId), following]);
      owner.proxy.set("open");
      await redis.configSet("maxmemory", "0");
      await sleep(700);
      expect([answer, seen, errors.length, await other.status(runId)]).to.deep.equal([
        false,
        ["run_lost", 1, pay.runs],
        1,
        "ended",
      ]);
    });
  }

  it("starts no tool after its event loop was blocked for longer than the lease", async () => {
    const [pay, store] = [makeTool("pay"), storeOn(redis, { leaseMs: 200 })];
    const blocks = makeTool("blocks", () =>
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 400),
    );
    const stored = await store.start(
      () => start([[call("blocks", "c1")], [call("pay", "c2")], ["ok"]], { tools: [blocks, pay] }),
      { onError() {} },
    );
    expect([(await collect(stored)).at(-1).error.code, pay.runs]).to.deep.equal(["run_lost", 0]);
  });

  it("cuts a follower whose own instance loses Redis, and rejects its cancel, while the run goes on", async () => {
    const [[owner, other], held] = [await instances({ leaseMs: 400 }), gate()];
    const { runId } = await owner.start(() => start([["a", held.model, "b"]]));
    const stored = await other.follow(runId);
    const body = drain(toSseResponse(stored, { protocol: uiMessages() }).body);
    const { events, error } = await drain(stored, () => other.proxy.set("cut"));
    expect([events.length, error.message, (await body).error.message]).to.satisfy(
      ([count, ...messages]) => count === 1 && messages.every((text) => text.includes("Redis")),
    );
    expect((await rejection(other.cancel(runId))).message).to.include("Redis");
    held.open();
    other.proxy.set("open");
    expect(textOf(await collect(await other.follow(runId, { after: 1 })))).to.equal("b");
  });

  it("stores a batch once when its reply is lost and it is sent again", async () => {
    const [[owner, other], gates, errors] = [await instances({ leaseMs: 60_000 }), [gate(), gate()], []];
    const stored = await owner.start(() => start([["a", gates[0].model, "b", gates[1].model, "c"]]), {
      onError: (error) => errors.push(error),
    });
    const { events } = await drain(stored, ({ delta }) => {
      if (delta === "a") owner.proxy.loseReply();
      gates["ab".indexOf(delta)]?.open();
    });
    expect([textOf(events), await collect(await other.follow(stored.runId)), errors]).to.deep.equal([
      "abc",
      events,
      [],
    ]);
  });

  for (const when of ["is going", "has ended"]) {
    it(`fills what a restart from an old snapshot has lost of a run that ${when}`, async () => {
      const [[owner, other], gates] = [await instances({ leaseMs: 4000 }), [gate(), gate()]];
      const stored = await owner.start(() =>
        start([["a", gates[0].model, "b", "c", ...(when === "is going" ? [gates[1].model] : []), "d"]]),
      );
      const own = drain(
        stored,
        ({ delta }) => delta === "a" && redis.sendCommand(["SAVE"]).then(gates[0].open),
      );
      await (when === "is going"
        ? until(async () => (await other.follow(stored.runId))[Symbol.asyncIterator]().next())
            .then(() => gates[1].reached)
            .then(() => sleep(50))
        : own);
      await server.halt();
      await server.launch();
      gates[1].open();
      expect(await collect(await other.follow(stored.runId))).to.deep.equal((await own).events);
      expect(textOf((await own).events)).to.equal("abcd");
    });
  }

  it("gives an owner time to take its lease again after an outage that lost it", async () => {
    const [[owner, other], held] = [await instances({ leaseMs: 3000 }), gate()];
    const { runId } = await owner.start(() => start([["a", held.model, "b"]]));
    const following = collect(await other.follow(runId));
    await sleep(50);
    for (const { proxy } of [owner, other]) proxy.set("cut");
    await redis.del(await redis.keys("*:lease"));
    await sleep(200).then(() => other.proxy.set("open"));
    await sleep(600).then(() => owner.proxy.set("open"));
    held.open();
    expect((await following).at(-1).type).to.equal("completed");
  });

  it("replaces connections that have gone silent", async () => {
    const [[owner, other], held] = [await instances({ leaseMs: 4000 }), gate()];
    const { runId } = await owner.start(() => start([["a", held.model, "b", gate().model]]));
    const follower = (await other.follow(runId))[Symbol.asyncIterator]();
    await follower.next();
    for (const { proxy } of [owner, other]) proxy.silence();
    held.open();
    expect(textOf(await collect(await owner.start(() => start([["new"]]))))).to.equal("new");
    expect([(await follower.next()).value.delta, await other.cancel(runId)]).to.deep.equal(["b", true]);
  });

  it("declares a dead owner lost with a short socketTimeout", async () => {
    const [owner] = await instances({ leaseMs: 600 });
    const other = storeOn(await server.connect({ socket: { socketTimeout: 50 } }), { leaseMs: 600 });
    const { runId } = await owner.start(() => start([["a", gate().model]]), { onError() {} });
    owner.proxy.set("cut");
    expect((await lastOf(other, runId)).error.code).to.equal("run_lost");
  });

  it("refuses a user without channels at once, naming the permission, and works with the one that the manual names", async () => {
    await redis.sendCommand([
      "ACL",
      "SETUSER",
      "app",
      "on",
      ">pw",
      "~run-output-stream:*",
      "+@all",
      "resetchannels",
    ]);
    const store = storeOn(await server.connect({ username: "app", password: "pw" }), { leaseMs: 600_000 });
    for (const attempt of [store.start(expect.fail), store.follow("a")])
      expect((await rejection(attempt)).message).to.include("&run-output-stream:*");
    await redis.sendCommand(["ACL", "SETUSER", "app", "&run-output-stream:*"]);
    expect(textOf(await collect(await store.start(() => start([["a"]]))))).to.equal("a");
  });

  it("writes to the database that the client has selected, and refuses a pool", async () => {
    const client = await server.connect();
    await client.select(3);
    await collect(await storeOn(client).start(() => start([["a"]])));
    expect([await redis.dbSize(), await client.dbSize()]).to.deep.equal([0, 1]);
    const pool = createClientPool({ socket: { path: server.path } });
    await pool.connect();
    defer(() => pool.destroy());
    expect(() => createRedisRunStore(pool)).to.throw(TypeError, "pool");
  });

  it("does not store the error of an owner that gives up during a repair as one of the run's records", async () => {
    const keys = keysOf("a");
    const run = ({ source }, _keys, args) => redis.eval(source, { keys, arguments: args });
    const writer = new RedisWriter({ connections: { run, leaseMs: 60_000 }, keys, token: "t" }, 60_000);
    await writer.create();
    const repairing = rejection(writer.repair({ text: '{"type":"text_delta","delta":"a"}\n', count: 1 }));
    writer.abandon({ text: '{"type":"error"}\n', count: 1 });
    await repairing;
    expect((await redis.xRange(keys[0], "-", "+")).map(({ id }) => id)).to.deep.equal(["0-1"]);
  });

  it("holds to one sequence, one ending and a true cancel while connections are cut, frozen and restarted at random", async () => {
    const fault = fc.record({
      side: fc.nat(1),
      kind: fc.constantFrom("cut", "frozen", "silent", "restart"),
      afterMs: fc.nat(150),
      forMs: fc.constantFrom(10, 80, 250, 800),
    });
    const plans = fc.record({
      faults: fc.array(fault, { minLength: 1, maxLength: 3 }),
      cancelAtMs: fc.option(fc.nat(600), { freq: 2 }),
      cancelSide: fc.nat(1),
    });

    async function play({ faults, cancelAtMs, cancelSide }) {
      const [stores, { pay, begin }, ended, truth, errors] = [
        await instances({ leaseMs: 600 }),
        paying(40, 10),
        deferred(),
        [],
        [],
      ];
      const map = (record) => truth.push(record) && record;
      const stored = await stores[0].start(begin, {
        ...ALL,
        map,
        onEnd: ended.resolve,
        onError: (error) => errors.push(error),
      });
      const followers = [stored, await stores[1].follow(stored.runId)].map((run) => drain(run));
      const cancelling =
        cancelAtMs !== null &&
        sleep(cancelAtMs)
          .then(() => stores[cancelSide].cancel(stored.runId))
          .then(
            (answer) => ({ answer, paid: pay.runs }),
            () => ({}),
          );
      for (const { side, kind, afterMs, forMs } of faults) {
        const { proxy } = stores[side];
        await sleep(afterMs);
        if (kind === "silent") proxy.silence();
        else proxy.set(kind === "restart" ? "cut" : kind);
        if (kind !== "restart") await sleep(forMs);
        proxy.set("open");
      }
      const [{ status }, { answer, paid }] = await Promise.all([ended.promise, cancelling]);
      const seen = await Promise.all([...followers, stores[1].follow(stored.runId).then(drain)]);
      for (const { events, error } of seen) {
        const isLost = events.at(-1)?.error?.code === "run_lost";
        const records = isLost ? events.slice(0, -1) : events;
        expect(records).to.deep.equal(truth.slice(0, records.length));
        // Only an owner that has lost touch with Redis is reported lost, and any other ending is its own.
        if (isLost) expect(errors).to.have.length(1);
        else if (!error) expect(events.at(-1).type).to.equal(status === "completed" ? status : "error");
      }
      if (answer)
        expect([status, pay.runs]).to.satisfy(([ending, runs]) => ending !== "completed" && runs === paid);
      if (answer === false && errors.length === 0) expect(status).to.equal("completed");
    }

    await checkAtOnce(plans, { count: 60, atOnce: 10 }, play);
  }).timeout(900_000);
});
