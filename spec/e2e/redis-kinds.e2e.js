import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "chai";
import { createRedisRunStore } from "run-output-stream/redis";
import { behavesLikeAStore } from "../store/suite.js";
import { collect, drain, textOf } from "../support/observe.js";
import { node } from "../support/process.js";
import { startCluster, startRedis, startSentinel } from "../support/redis.js";
import { defer } from "../support/resources.js";
import { gate, numbered, start } from "../support/script.js";

/** Runs the suite of every store on one kind of server, and returns what further tests need. */
function onServer(startServer) {
  const setup = {
    open(options) {
      const stores = [createRedisRunStore(setup.client, options), createRedisRunStore(setup.client, options)];
      defer(() => Promise.all(stores.map((store) => store.close({ signal: AbortSignal.abort() }))));
      return stores;
    },
  };
  before(async () => {
    setup.server = await startServer();
    setup.client = await setup.server.connect();
  });
  beforeEach(() =>
    Promise.all(
      setup.server.nodes?.map(({ send }) => send("FLUSHALL").catch(() => {})) ?? [setup.client.flushAll()],
    ),
  );
  after(async () => {
    await setup.client.destroy();
    await setup.server.stop();
  });
  behavesLikeAStore(setup.open);
  return setup;
}

describe("the Redis store on Valkey", () => {
  onServer(() => startRedis({ program: process.env.VALKEY_SERVER ?? "valkey-server" }));
});

describe("the Redis store on a Cluster of three masters", () => {
  const setup = onServer(startCluster);

  it("wakes a follower that missed a message while the subscriber reconnected", async () => {
    const [[owner, other], held] = [setup.open({ leaseMs: 600_000 }), gate()];
    const { runId } = await owner.start(() => start([["a", held.model, "b"]]));
    const cut = () =>
      sleep(50)
        .then(() =>
          Promise.all(setup.server.nodes.map(({ send }) => send("CLIENT", "KILL", "TYPE", "pubsub"))),
        )
        .then(held.open);
    expect(
      textOf((await drain(await other.follow(runId), ({ delta }) => delta === "a" && cut())).events),
    ).to.equal("ab");
  });

  it("keeps no process alive once the user's client is closed", async () => {
    const script = `
      import { createCluster } from "redis";
      import { createRedisRunStore } from "run-output-stream/redis";
      import { start } from "./spec/support/script.js";
      const cluster = await createCluster({ rootNodes: [{ url: "${setup.server.url}" }] }).connect();
      for await (const { type } of await createRedisRunStore(cluster).start(() => start([["a"]]))) console.log(type);
      await cluster.close();`;
    expect(await node(["--input-type=module", "-e", script])).to.include({
      code: 0,
      stdout: "text_delta\ncompleted\n",
    });
  });
});

describe("the Redis store behind Sentinel", () => {
  const setup = onServer(startSentinel);

  it("loses nothing in a planned failover, of a run that goes on or of those that end during it", async () => {
    const [[owner, other], errors] = [setup.open(), []];
    const begin = (count) =>
      owner.start(() => start([numbered(count).flatMap((delta) => [delta, () => sleep(10)])]), {
        onError: (error) => errors.push(error),
      });
    const counts = [20, 50, 80, 110, 150, 200, 600];
    const runs = await Promise.all(counts.map(begin));
    const live = collect(await other.follow(runs.at(-1).runId));
    await sleep(100).then(setup.server.failOver);
    const own = await Promise.all(runs.map(collect));
    expect([own.map((records) => textOf(records)), await live, errors]).to.deep.equal([
      counts.map((count) => numbered(count).join("")),
      own.at(-1),
      [],
    ]);
    for (const [index, { runId }] of runs.entries())
      expect(await collect(await other.follow(runId))).to.deep.equal(own[index]);
  });
});
