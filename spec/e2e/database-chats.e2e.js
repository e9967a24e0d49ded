import { readFileSync } from "node:fs";
import KeyvRedis from "@keyv/redis";
import { expect } from "chai";
import Keyv from "keyv";
import { createRedisRunStore } from "run-output-stream/redis";
import { behavesLikeChats } from "../chat/suite.js";
import { startInstances } from "../support/chat-instances.js";
import { decide, openChats, said, text } from "../support/chats.js";
import { expectKept } from "../support/database-samples.js";
import { databases, useDatabase } from "../support/databases.js";
import { startLoopbackProxy } from "../support/loopback-proxy.js";
import { runSample, sampleWith } from "../support/manual.js";
import { collect, rejection, textOf, until } from "../support/observe.js";
import { defer } from "../support/resources.js";
import { gate, makeAgent, makeTool } from "../support/script.js";

function behavesOnTwoProcesses(name, database, sharesStore) {
  const start = (leaseMs) => startInstances(name, database.server, { leaseMs, sharesStore });
  const pause = async (instance, content) =>
    decide((await instance.call("send", "c", text(content))).records, true);

  it("runs the tool once for ten decisions at once on two processes", async () => {
    const { instances, payments } = await start(15_000);
    const decision = await pause(instances[0], "pay");
    const replies = await Promise.all(
      Array.from({ length: 10 }, (_, index) => instances[index % 2].call("send", "c", decision)),
    );
    expect(textOf(replies[0].records)).to.match(/^Answer to pay/);
    expect(replies).to.deep.equal(Array(10).fill(replies[0]));
    expect(payments()).to.have.length(1);
  });

  it("does not run an approved tool again when its owner is killed in it, and takes a message after a lease", async () => {
    const { instances, payments } = await start(3000);
    const [owner, other] = instances;
    const decision = await pause(owner, "pay for ever");
    (await owner.open("send", "c", decision)).on("error", () => {});
    await until(() => payments().length > 0);
    owner.signal("SIGKILL");
    expect((await other.call("send", "c", decision)).error).to.include({ code: "run_lost" });
    expect(textOf((await other.call("send", "c", text("next"))).records)).to.match(/^Answer to next/);
    expect(said((await other.call("history", "c")).value).join("|")).to.match(
      /^user pay for ever\|assistant Pay\?\|call pay\|result .*may have had its effect.*\|user next\|/,
    );
    const [{ view }] = (await other.call("turns", "c")).value;
    expect([view.parts[1].state, payments().length]).to.deep.equal(["unknown", 1]);
  });
}

for (const name of ["better-sqlite3", "PostgreSQL", "Redis", "a Redis Cluster"]) {
  describe(`chats on ${name}`, () => {
    const database = useDatabase(name);
    behavesLikeChats(async () => ({ storage: (await database.connect()).storage }));
    behavesOnTwoProcesses(name, database);
  });
}

describe("chats on Redis with a shared run store", () => {
  const database = useDatabase("Redis");
  behavesLikeChats(async () => {
    const { storage, client } = await database.connect();
    const store = createRedisRunStore(client);
    defer(() => store.close({ signal: AbortSignal.abort() }));
    return { storage, store };
  });
  behavesOnTwoProcesses("Redis", database, true);
});

describe("chats in a Redis that is full", () => {
  const database = useDatabase("Redis");

  it("are deleted, be they ended, damaged, absent, or running on either instance", async () => {
    const { storage, client, rows } = await database.connect();
    const gates = { here: gate(), elsewhere: gate() };
    const { chats } = openChats([["Hi."], ["Hi."], [gates.here.model]], {}, { storage, leaseMs: 1000 });
    const other = openChats([[gates.elsewhere.model]], {}, { storage, leaseMs: 1000 }).chats;
    await collect(await chats.send("damaged", text("private")));
    await client.hDel((await client.keys("*"))[0], "1");
    await collect(await chats.send("ended", text("private")));
    const running = [
      await chats.send("here", text("private")),
      await other.send("elsewhere", text("private")),
    ];
    await Promise.all([gates.here.reached, gates.elsewhere.reached]);

    await client.configSet("maxmemory", "1");
    defer(() => client.configSet("maxmemory", "0"));
    for (const chatId of ["ended", "damaged", "absent", "here", "elsewhere"]) await chats.delete(chatId);
    expect(await rows()).to.deep.equal([]);

    await client.configSet("maxmemory", "0");
    for (const run of running) expect((await collect(run)).at(-1).type).to.equal("error");
    expect(await rows()).to.deep.equal([]);
  });
});

describe("a chat of format 1 in a Keyv on Redis", () => {
  const sample = JSON.parse(readFileSync(new URL("../chat/format-1.json", import.meta.url), "utf8"));
  const SHOWN = [
    ["Where is it?", "completed", "look_up_order ok", "Shipped."],
    ["Tell me more.", "failed", "It left"],
    ["Refund it.", "approval_required", "refund awaiting_approval"],
  ];
  const redis = useDatabase("Redis");

  function openKeyv(socket = redis.server.address) {
    const keyv = new Keyv(new KeyvRedis({ socket }));
    defer(() => keyv.store.disconnect(true).catch(() => {}));
    return keyv;
  }
  const oldValues = () => openKeyv().get(Object.keys(sample));
  beforeEach(() => Promise.all(Object.entries(sample).map(([key, value]) => openKeyv().set(key, value))));

  for (const name of ["better-sqlite3", "PostgreSQL", "Redis"]) {
    describe(`moving to ${name}`, () => {
      const database = name === "Redis" ? redis : useDatabase(name);
      async function open(tools, options) {
        const { storage } = await database.connect();
        return openChats([["Refunded."]], { tools }, { storage, migrateFrom: openKeyv(), ...options });
      }

      it("opens whole on two instances at once, and its waiting approval runs once", async () => {
        const refund = makeTool("refund", () => "refunded", { needsApproval: true });
        const both = [await open([refund]), await open([refund])];
        expect(await Promise.all(both.map(({ shown }) => shown()))).to.deep.equal([SHOWN, SHOWN]);
        expect(await oldValues()).to.deep.equal([undefined, undefined]);
        const [{ approvalId }] = (await both[0].chats.turns("c")).at(-1).view.parts;
        const replies = await Promise.all(
          both.map(({ play }) => play({ decisions: [{ approvalId, approved: true }] })),
        );
        expect([...replies.map((records) => textOf(records)), refund.runs]).to.deep.equal([
          "Refunded.",
          "Refunded.",
          1,
        ]);
        expect(said(await both[1].chats.history("c"))).to.deep.equal([
          ...["user Where is it?", "call look_up_order", "result ok", "assistant Shipped."],
          ...["user Tell me more.", "assistant It left"],
          ...["user Refund it.", "call refund", "result refunded", "assistant Refunded."],
        ]);
      });

      it("moves as the manual says", async () => {
        const { openMovedChats } = await runSample("function openMovedChats", makeAgent([]));
        await openMovedChats((await database.connect()).storage, openKeyv()).turns("c", { limit: 1 });
        expect(await (await open([], { migrateFrom: undefined })).shown()).to.deep.equal(SHOWN);
      });

      it("is not taken for a new chat while a Keyv with its default settings cannot reach Redis", async () => {
        const proxy = await startLoopbackProxy(redis.server.path);
        defer(proxy.stop);
        const migrateFrom = openKeyv(proxy.address);
        await migrateFrom.get("connect");
        proxy.set("deaf");
        const { play } = await open([], { migrateFrom, leaseMs: 500 });
        await rejection(play(text("Hello.")));
        expect(await (await open([])).shown()).to.deep.equal(SHOWN);
      });

      it("is gone from both once it is deleted, even as another instance moves it", async () => {
        const [one, other] = [await open([]), await open([])];
        await Promise.all([one.shown(), other.chats.delete("c")]);
        expect([await one.shown(), await oldValues()]).to.deep.equal([[], [undefined, undefined]]);
        expect(JSON.stringify(await (await database.connect()).rows())).not.to.include("Refund");
      });
    });
  }
});

describe("the manual's databases", () => {
  const postgres = useDatabase("PostgreSQL");

  function runWith(variables, text) {
    const before = process.env;
    process.env = { ...before, ...variables };
    defer(() => Object.assign(process, { env: before }));
    return runSample(text, makeAgent([["Hello."]]));
  }

  async function startRedis() {
    const server = await databases.Redis.start({ config: sampleWith("appendfsync always\n") });
    const proxy = await startLoopbackProxy(server.path);
    const connection = await databases.Redis.connect(server.address);
    defer(() => connection.close() ?? proxy.stop());
    defer(server.stop);
    return { ...connection, url: `redis://127.0.0.1:${proxy.address.port}` };
  }

  it("keep a chat in PostgreSQL", async () => {
    const DATABASE_URL = `postgres://postgres@/postgres?host=${postgres.server.host}`;
    const { pool, chats } = await runWith({ DATABASE_URL }, "these two free the pool");
    defer(() => pool.end());
    await expectKept(chats, (await postgres.connect()).storage);
  });

  it("keep a chat in a Redis with the settings given", async () => {
    const { url, storage } = await startRedis();
    const { redis, chats } = await runWith({ REDIS_URL: url }, "storage: redisStorage(redis) }");
    defer(() => redis.destroy());
    await expectKept(chats, storage);
  });

  it("keep a chat in PostgreSQL with a run store in Redis", async () => {
    const [{ client, storage }, redis] = [await postgres.connect(), await startRedis()];
    const { store, chats } = (await runWith({}, "function openSharedChats")).openSharedChats(
      client,
      redis.client,
    );
    defer(() => store.close());
    await expectKept(chats, storage);
    expect(await redis.client.keys("*:lines")).to.have.length(1);
  });
});
