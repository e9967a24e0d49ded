import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "chai";
import { RESP_TYPES } from "redis";
import { postgresStorage, redisStorage } from "run-output-stream/chat";
import { behavesLikeSqlite } from "../chat/sqlite-suite.js";
import { behavesLikeAStorage, deletesDamagedJournals } from "../chat/storage-suite.js";
import { databases, TABLES, useDatabase } from "../support/databases.js";
import { startLoopbackProxy } from "../support/loopback-proxy.js";
import { compile, sampleWith, scratch } from "../support/manual.js";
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

  it("sends none of the entries around the range that is read", async () => {
    const { storage, counts } = await throughProxy();
    const large = JSON.stringify("x".repeat(1_000_000));
    await storage.append("k", at(0), [large, "1", large], []);
    counts.read = 0;
    expect((await storage.read("k", 1, 2, [])).entries).to.deep.equal(["1"]);
    expect(counts.read).to.be.below(1000);
  });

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

  deletesDamagedJournals(database.connect, {
    "has lost an entry": ({ client }) =>
      client.query("DELETE FROM run_output_chat_entries WHERE position = 1"),
  });

  describe("whose default privileges open each new table to other roles", () => {
    const ROLES = 'anon, authenticated, "Odd Role"';
    beforeEach(async () => {
      const { client } = await database.connect();
      await client.query(`CREATE ROLE anon LOGIN; CREATE ROLE authenticated; CREATE ROLE "Odd Role";
        ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO PUBLIC, ${ROLES}`);
      defer(() =>
        client.query(`ALTER DEFAULT PRIVILEGES REVOKE ALL ON TABLES FROM PUBLIC;
          DROP OWNED BY ${ROLES}; DROP ROLE ${ROLES}`),
      );
    });

    async function expectClosed() {
      const { client } = await database.connect({ user: "anon" });
      for (const table of TABLES) {
        for (const statement of ["SELECT * FROM", "DELETE FROM", "TRUNCATE"]) {
          const error = await rejection(client.query(`${statement} ${table}`));
          expect(error.message).to.include("permission denied");
        }
      }
    }

    it("makes its tables closed to every other role", async () => {
      const { storage, client } = await database.connect();
      await storage.append("k", at(0), ["0"], []);
      await expectClosed();
      const grantees =
        "SELECT DISTINCT grantee FROM information_schema.table_privileges WHERE table_name = ANY($1)";
      expect((await client.query(grantees, [TABLES])).rows).to.deep.equal([{ grantee: "postgres" }]);
    });

    it("leaves the grants of tables that exist, which the manual's step then takes back", async () => {
      const { storage, client } = await database.connect();
      await storage.append("k", at(0), ["0"], []);
      await client.query(`GRANT ALL ON ${TABLES} TO PUBLIC, ${ROLES}; DROP TABLE run_output_chat_tags`);
      await entriesOf(storage);
      const visitor = await database.connect({ user: "anon" });
      expect((await visitor.client.query("SELECT FROM run_output_chat_entries")).rowCount).to.equal(1);
      await client.query(sampleWith("REVOKE ALL ON run_output_chats"));
      await expectClosed();
      expect(await entriesOf(storage)).to.deep.equal(["0"]);
    });
  });

  it("uses tables that a later schema of the search path has, until the first has its own", async () => {
    const shared = await database.connect();
    await shared.storage.append("k", at(0), ["0"], []);
    await shared.client.query("CREATE SCHEMA tenant");
    const connectTenant = async (path) =>
      (await database.connect({ options: `-c search_path=${path}` })).storage;
    expect(await entriesOf(await connectTenant("tenant,public"))).to.deep.equal(["0"]);
    expect(await entriesOf(await connectTenant("tenant"))).to.equal(undefined);
    expect(await entriesOf(await connectTenant("tenant,public"))).to.equal(undefined);
  });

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

  const HASH = "run-output-stream:journal:k";
  const FIELDS = ["1", "tag:t", "incarnation", "length", "appendedAt", "fields"];
  deletesDamagedJournals(database.connect, {
    ...Object.fromEntries(
      FIELDS.map((field) => [`has lost the field ${field}`, ({ client }) => client.hDel(HASH, field)]),
    ),
    "has only one entry left": ({ client }) => client.hDel(HASH, ["0", "2", ...FIELDS.slice(1)]),
    "has words in place of its numbers": ({ client }) =>
      client.hSet(HASH, { length: "x", appendedAt: "x", fields: "x" }),
  });

  it("names the command that an ACL lacks, and works with the rules that the manual gives", async () => {
    const { client } = await startOwn();
    const rules = sampleWith("ACL SETUSER chats").trim().split(" ");
    await client.sendCommand(rules.filter((rule) => rule !== "+time"));
    const user = await database.connect({ username: "chats", password: "secret" }, client.options.socket);
    expect((await rejection(entriesOf(user.storage))).message).to.include("+time");
    await client.sendCommand(rules);
    await user.storage.append("k", at(0), ["0"], [["t", 0]]);
    expect([await entriesOf(user.storage), await user.storage.delete("k", at(1))]).to.deep.equal([
      ["0"],
      true,
    ]);
  });

  it("deletes a damaged chat in a full Redis that has forgotten the script", async () => {
    const { storage, client, rows } = await startOwn();
    await storage.append("k", at(0), ["0", "1"], []);
    await client.hDel(HASH, "0");
    await client.scriptFlush();
    await client.configSet("maxmemory", "1");
    const version = await storage.read("k", 0, 0, []);
    expect([await storage.delete("k", version), await rows()]).to.deep.equal([true, []]);
    expect(await storage.read("k", 0, 0, [])).to.equal(undefined);
  });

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
