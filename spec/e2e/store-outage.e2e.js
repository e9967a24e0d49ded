import { expect } from "chai";
import { createRedisRunStore } from "run-output-stream/redis";
import { openChats, text } from "../support/chats.js";
import { useDatabase } from "../support/databases.js";
import { intercepted, never } from "../support/hard-storage.js";
import { collect, drain, textOf, until } from "../support/observe.js";
import { startProxy, startRedis } from "../support/redis.js";
import { defer } from "../support/resources.js";
import { gate, numbered } from "../support/script.js";

/** Longer than a test may take, so one that passes has waited for no lease. */
const LEASE_MS = 25_000;

describe("chats on PostgreSQL with a shared store in Redis", function () {
  this.timeout(20_000);
  const database = useDatabase("PostgreSQL");

  /** Opens two instances, each with its own way to Redis. Only the owner's agent has scripts. */
  async function open(scripts, storeLeaseMs = LEASE_MS) {
    const server = await startRedis();
    const admin = await server.connect();
    defer(server.stop);
    defer(() => admin.destroy());
    const errors = [];
    async function openInstance(name, ownScripts) {
      const proxy = await startProxy(server, name);
      const client = await proxy.connect();
      const store = createRedisRunStore(client, { leaseMs: storeLeaseMs });
      const storage = intercepted((await database.connect()).storage);
      const options = { storage, store, leaseMs: LEASE_MS, onError: (error) => errors.push(error) };
      defer(async () => {
        await store.close({ signal: AbortSignal.abort() });
        client.destroy();
        proxy.stop();
      });
      return { ...openChats(ownScripts, {}, options), proxy, store };
    }
    const owner = await openInstance("owner", scripts);
    const other = await openInstance("other", []);
    return { server, admin, owner, other, errors };
  }

  const outages = {
    "has stopped": ({ server }) => server.halt(),
    "is frozen": ({ server }) => server.signal("SIGSTOP"),
    "is full": ({ admin }) => admin.configSet("maxmemory", "1"),
    "is flushed": ({ admin }) => admin.flushAll(),
    "is out of the owner's reach": ({ owner }) => owner.proxy.set("cut"),
    "is out of the follower's reach": ({ other }) => other.proxy.set("frozen"),
  };
  for (const [name, outage] of Object.entries(outages)) {
    it(`go on when Redis ${name}, in the middle of a turn and for the next ones`, async () => {
      const gates = [gate(), gate(), gate()];
      const words = numbered(20);
      const setup = await open([
        [...words, gates[0].model, ...words],
        ["Second ", gates[1].model, "answer."],
        [gates[2].model],
      ]);
      const { owner, other, errors } = setup;

      const first = owner.play(text("one"));
      await gates[0].reached;
      await until(async () => (await setup.admin.keys("*:lines")).length === 1);
      let count = 0;
      const followed = await drain(await other.chats.follow("c"), async () => {
        if (++count !== words.length) return;
        await outage(setup);
        gates[0].open();
      });
      expect(followed).to.deep.equal({ events: await first });
      expect([textOf(followed.events), followed.events.at(-1).type]).to.deep.equal([
        words.join("").repeat(2),
        "completed",
      ]);

      const second = owner.play(text("two"));
      await gates[1].reached;
      expect(await drain(await other.chats.follow("c"), gates[1].open)).to.deep.equal({
        events: await second,
      });
      expect(textOf(await second)).to.equal("Second answer.");

      const third = owner.play(text("three"));
      await gates[2].reached;
      expect(await other.chats.cancel("c")).to.equal(true);
      expect((await third).at(-1).error.reason).to.equal("cancel");

      await owner.store.close();
      expect((await other.shown()).map(([, status]) => status)).to.deep.equal([
        "completed",
        "completed",
        "stopped",
      ]);
      expect(errors).to.deep.equal([]);
    });
  }

  it("go on after Redis has given the run up as lost", async () => {
    const held = gate();
    const { owner, other, errors } = await open([["a", held.model, "b"]], 300);
    const stored = await owner.chats.send("c", text("one"));
    await until(async () => (await other.store.status(stored.runId)) === "running");
    const following = collect(await other.chats.follow("c"));
    owner.proxy.set("cut");
    await until(async () => (await other.store.status(stored.runId)) === "ended");
    const late = collect(await other.chats.follow("c"));
    held.open();
    const own = await collect(stored);
    expect([textOf(own), own.at(-1).type, errors]).to.deep.equal(["ab", "completed", []]);
    expect([await following, await late]).to.deep.equal([own, own]);
  });

  it("pass a turn on through Redis alone while that is up", async () => {
    const held = gate();
    const { owner, other } = await open([["a", held.model, "b"]]);
    const stored = await owner.chats.send("c", text("one"));
    await until(async () => (await other.store.status(stored.runId)) === "running");
    const followed = await other.chats.follow("c");
    other.storage.around = never;
    expect((await drain(followed, held.open)).events).to.deep.equal(await collect(stored));
  });
});
