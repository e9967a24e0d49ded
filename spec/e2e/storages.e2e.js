import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "chai";
import { RESP_TYPES } from "redis";
import { postgresStorage, redisStorage } from "run-output-stream/chat";
import { behavesLikeSqlite } from "../chat/sqlite-suite.js";
import { behavesLikeAStorage } from "../chat/storage-suite.js";
import { databases, TABLES, useDatabase } from "../support/databases.js";
import { startLoopbackProxy } from "../support/loopback-proxy.js";
import { compile, scratch } from "../support/manual.js";
import { rejection, until } from "../support/observe.js";
import { defer, root } from "../support/resources.js";

const at = (length) => ({ incarnation: "i", length });
const entriesOf = async (storage, key = "k") => (await storage.read(key, 0, 9, []))?.entries;

/** What a storage that talks to a server must do besides. */
function behavesOverANetwork(database) {
  async function throughProxy() {
    const proxy = await startLoopbackProxy(database.server.path);
    defer(proxy.stop);
    return { ...proxy, ...(await database.connect({}, proxy.address)) };
  }

  it("takes one round trip a call, and sends an entry once and without escapes", async () => {
    const { storage, counts } = await throughProxy();
    await entriesOf(storage);
    Object.assign(counts, { written: 0, roundTrips: 0 });
    await storage.append("k", at(0), [JSON.stringify(Array(25_000).fill("a"))], [["t", 0]]);
    await storage.append("k", at(1), ["1"], []);
    await storage.read("k", 1, 2, ["t"]);
    await storage.delete("k", at(2));
    expect(counts.roundTrips).to.equal(4);
    expect(counts.written).to.be.within(100_000, 104_000);
  });

  it("rejects when the reply to an append is lost, although the append has landed", async () => {
    const { storage, set } = await throughProxy();
    await entriesOf(storage);
    set("deaf");
    await rejection(storage.append("k", at(0), ["0"], []));
    set("open");
    await until(async () => (await entriesOf(storage))?.length === 1);
  });

  it("goes by the database's clock, whatever this process's says", async () => {
    const [{ storage }, { now }] = [await database.connect(), Date];
    await storage.append("k", at(0), ["0"], []);
    Date.now = () => now() + 3_600_000;
    defer(() => Object.assign(Date, { now }));
    expect((await storage.read("k", 0, 0, [])).ageMs).to.be.below(600_000);
  });
}

describe("a storage on better-sqlite3", () => behavesLikeSqlite("better-sqlite3"));

describe("a storage on PostgreSQL", () => {
  const database = useDatabase("PostgreSQL");
  behavesLikeAStorage(database.connect);
  behavesOverANetwork(database);

  describe("whose transactions are serializable by default", () => {
    behavesLikeAStorage(() => database.connect({ options: "-c default_transaction_isolation=serializable" }));
  });

  it("lets several instances make the tables at the same moment", async () => {
    const all = await Promise.all(Array.from({ length: 8 }, () => database.connect()));
    for (let round = 0; round < 5; round++) {
      await all[0].clear();
      expect(await Promise.all(all.map(({ storage }) => entriesOf(storage)))).to.deep.equal(Array(8).fill());
    }
  });

  it("fails for a role that may not make the tables, and works for it once they exist", async () => {
    const admin = await database.connect();
    await admin.client.query("CREATE ROLE app LOGIN; REVOKE CREATE ON SCHEMA public FROM PUBLIC");
    const { storage } = await database.connect({ user: "app" });
    expect((await rejection(entriesOf(storage))).message).to.include("permission denied for schema");
    await entriesOf(admin.storage);
    await admin.client.query(`GRANT SELECT, INSERT, UPDATE, DELETE ON ${TABLES} TO app`);
    await storage.append("k", at(0), ["0"], [["t", 0]]);
    expect([await entriesOf(storage), await storage.delete("k", at(1))]).to.deep.equal([["0"], true]);
  });

  it("keeps its tables in the first schema of the search path", async () => {
    const { storage, client } = await database.connect({ options: "-c search_path=chats" });
    await client.query("CREATE SCHEMA chats");
    await storage.append("k", at(0), ["0"], []);
    expect((await client.query("SELECT key FROM chats.run_output_chats")).rows).to.deep.equal([{ key: "k" }]);
  });

  it("stops trying when an error that it can mend keeps coming", async () => {
    const { storage, client } = await database.connect();
    await entriesOf(storage);
    await client.query(`CREATE SEQUENCE tries;
      CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS
        $$BEGIN PERFORM nextval('tries'); RAISE USING ERRCODE = NEW.key; END$$;
      CREATE TRIGGER fail BEFORE INSERT ON run_output_chats FOR EACH ROW EXECUTE FUNCTION fail()`);
    for (const [code, count] of Object.entries({ 40001: 20, "42P01": 2, 53100: 1 })) {
      await client.query("ALTER SEQUENCE tries RESTART");
      expect(await rejection(storage.append(code, at(0), ["0"], []))).to.include({ code });
      expect((await client.query("SELECT last_value::int FROM tries")).rows, code).to.deep.equal([
        { last_value: count },
      ]);
    }
  });

  it("gives entries in order, however their rows lie on the disk", async () => {
    const { storage, client } = await database.connect({ options: "-c enable_indexscan=off" });
    await storage.append("k", at(0), ["0", "1"], []);
    await client.query("UPDATE run_output_chat_entries SET entry = entry WHERE position = 0; ANALYZE");
    expect(await entriesOf(storage)).to.deep.equal(["0", "1"]);
  });

  it("fails for a chat whose entries were dropped", async () => {
    const { storage, client } = await database.connect();
    await storage.append("k", at(0), ["0"], []);
    await client.query("DROP TABLE run_output_chat_entries");
    expect((await rejection(entriesOf(storage))).message).to.include("Part of the chat is missing");
  });

  it("has what it acknowledged after the server has crashed", async () => {
    const { storage, client } = await database.connect();
    await storage.append("k", at(0), ["0"], []);
    await database.server.crash();
    await until(() => client.totalCount === 0);
    expect(await entriesOf(postgresStorage(client))).to.deep.equal(["0"]);
  });
});

for (const name of [
  "Redis with node-redis 5",
  "Valkey",
  "a Redis Cluster",
  "a Redis Cluster with node-redis 5",
])
  describe(`a storage on ${name}`, () => behavesLikeAStorage(useDatabase(name).connect));

describe("a storage on Redis", () => {
  const database = useDatabase("Redis");
  behavesLikeAStorage(database.connect);
  behavesOverANetwork(database);

  describe("through a client that gives Buffers, and numbers as text", () => {
    behavesLikeAStorage(async () => {
      const { client, rows } = await database.connect();
      const mapping = { [RESP_TYPES.BLOB_STRING]: Buffer, [RESP_TYPES.NUMBER]: String };
      return { storage: redisStorage(client.withTypeMapping(mapping)), rows };
    });
  });

  async function startOwn(config) {
    const server = await databases.Redis.start({ config });
    defer(server.stop);
    return { server, ...(await database.connect({}, server.address)) };
  }

  it("fails for a chat that has lost any one field, and does not write over it", async () => {
    const { storage, client } = await database.connect();
    for (const field of ["0", "1", "tag:t", "incarnation", "length", "appendedAt", "fields"]) {
      await storage.append(field, at(0), ["0", "1"], [["t", 0]]);
      expect(await client.hDel(`run-output-stream:journal:${field}`, field)).to.equal(1);
      for (const call of [() => entriesOf(storage, field), () => storage.append(field, at(2), ["2"], [])])
        expect((await rejection(call())).message).to.include("Part of the chat is missing");
    }
  });

  it("never has part of a chat when Redis evicts keys", async () => {
    const { storage } = await startOwn("maxmemory 4mb\nmaxmemory-policy allkeys-random\n");
    const [entry, lengths] = ["1".repeat(20_000), new Set()];
    for (let key = 0; key < 100; key++) await storage.append(`${key}`, at(0), Array(5).fill(entry), []);
    for (let key = 0; key < 100; key++) lengths.add((await entriesOf(storage, `${key}`))?.join("").length);
    expect([...lengths]).to.have.members([undefined, 100_000]);
  });

  it("rejects an append after one try when Redis is full, and still reads and deletes", async () => {
    const { storage, client } = await startOwn("maxmemory-policy volatile-lru\n");
    await storage.append("k", at(0), ["0"], []);
    await client.configSet("maxmemory", "1");
    await client.configResetStat();
    expect((await rejection(storage.append("k", at(1), ["1"], []))).message).to.include("OOM");
    expect((await client.info("commandstats")).match(/eval\w*:calls=\d+/g)).to.deep.equal([
      "evalsha:calls=1",
    ]);
    expect([await entriesOf(storage), await storage.delete("k", at(1))]).to.deep.equal([["0"], true]);
  });

  it("has what it acknowledged after a Redis with an append-only file was killed", async () => {
    const { storage, server, client } = await startOwn("appendonly yes\nappendfsync always\n");
    await storage.append("k", at(0), ["0", "1"], []);
    await server.halt();
    await until(() => !client.isReady);
    await server.launch();
    await until(() => client.ping().catch(() => false));
    expect(await entriesOf(storage)).to.deep.equal(["0", "1"]);
  });
});

describe("the storages' types", () => {
  it("take node:sqlite, better-sqlite3 and node-redis 5 as those declare themselves", async () => {
    const [folder, clients] = [scratch(), join(root, "spec/e2e/clients")];
    writeFileSync(join(folder, "main.ts"), `import ${JSON.stringify(join(clients, "types.js"))};`);
    const typeRoots = [join(clients, "node_modules/@types")];
    await compile(folder, { noEmit: true, skipLibCheck: true, rootDir: root, typeRoots, types: ["node"] });
  });
});
