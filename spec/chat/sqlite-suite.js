import { expect } from "chai";
import { useDatabase } from "../support/databases.js";
import { rejection, until } from "../support/observe.js";
import { node } from "../support/process.js";
import { defer } from "../support/resources.js";
import { nextTurn } from "../support/script.js";
import { behavesLikeAStorage, deletesDamagedJournals, expectHeadless } from "./storage-suite.js";

const at = (length) => ({ incarnation: "i", length });
const entriesOf = async (storage) => (await storage.read("k", 0, 9, []))?.entries;

/** Makes each reading of the clock a second later than the last, so that a wait runs out in a few tries. */
function hurryClock() {
  let now = performance.now();
  performance.now = () => {
    now += 1000;
    return now;
  };
  defer(() => delete performance.now);
}

/** What `sqliteStorage` must do with either client. */
export function behavesLikeSqlite(name) {
  const database = useDatabase(name);
  const { connect } = database;
  behavesLikeAStorage(connect);
  deletesDamagedJournals(connect, {
    "has lost an entry": ({ client }) =>
      client.exec("DELETE FROM run_output_chat_entries WHERE position = 1"),
    "has lost its head": ({ client, storage }) => {
      client.exec("DELETE FROM run_output_chats WHERE key = 'k'");
      return expectHeadless(storage);
    },
  });

  it("does not block for the connection's busy_timeout, waits that long itself, and leaves it as it was set", async () => {
    const [{ storage, client }, other] = [await connect(), await connect()];
    await entriesOf(storage);
    // The lock is held in this process, so a call that blocked would use up the whole timeout.
    client.exec("PRAGMA busy_timeout = 40000");
    other.client.exec("BEGIN EXCLUSIVE");
    hurryClock();
    const startedAt = performance.now();
    const appended = storage.append("k", at(0), ["0"], []);
    await until(() => performance.now() - startedAt > 15_000);
    expect(Object.values(client.prepare("PRAGMA busy_timeout").get())).to.deep.equal([40_000]);
    other.client.exec("COMMIT");
    expect(await appended).to.equal(true);
  });

  it("waits for another connection's lock, also to make its tables, without blocking the process", async () => {
    const [{ storage }, { client }] = [await connect(), await connect()];
    for (const length of [0, 1]) {
      client.exec("BEGIN EXCLUSIVE");
      const calls = [storage.append("k", at(length), ["0"], []), storage.read("other", 0, 1, [])];
      await nextTurn().then(() => client.exec("COMMIT"));
      expect(await Promise.all(calls)).to.deep.equal([true, undefined]);
    }
  });

  it("writes once when a reader holds up its commit", async () => {
    const [{ storage }, { client }] = [await connect(), await connect()];
    await storage.append("k", at(0), ["0"], []);
    client.exec("BEGIN; SELECT * FROM run_output_chats");
    const appended = storage.append("k", at(1), ["1"], []);
    await nextTurn().then(() => client.exec("COMMIT"));
    expect([await appended, await entriesOf(storage)]).to.deep.equal([true, ["0", "1"]]);
  });

  it("reads one moment although another connection commits between its statements", async () => {
    const [{ storage, client }, other] = [await connect(), await connect()];
    client.exec("PRAGMA journal_mode = WAL");
    const prepare = client.prepare.bind(client);
    let between;
    client.prepare = (sql) => {
      const statement = prepare(sql);
      const all = statement.all.bind(statement);
      if (sql.startsWith("PRAGMA")) return statement;
      return Object.assign(statement, { all: (...values) => [all(...values), between?.()][0] });
    };
    await storage.append("k", at(0), ["0"], []);
    between = () => other.client.exec("DELETE FROM run_output_chat_entries; DELETE FROM run_output_chats");
    expect([await entriesOf(storage), await entriesOf(storage)]).to.deep.equal([["0"], undefined]);
  });

  it("keeps its writes out of a transaction that the user has open, and leaves that one alone", async () => {
    const { storage, client } = await connect();
    client.exec("CREATE TEMP TABLE mine (n); BEGIN; INSERT INTO mine VALUES (1)");
    const appended = storage.append("k", at(0), ["0"], []);
    await nextTurn();
    expect(client.prepare("SELECT * FROM mine").all()).to.have.length(1);
    client.exec("ROLLBACK");
    expect([await appended, await entriesOf(storage)]).to.deep.equal([true, ["0"]]);
  });

  it("gives up on a lock or a transaction that stays, and works once it has gone", async () => {
    const [{ storage, client }, other] = [await connect(), await connect()];
    hurryClock();
    for (const [holder, message] of [
      [other.client, "database is locked"],
      [client, "a transaction stays open"],
    ]) {
      holder.exec("BEGIN EXCLUSIVE");
      expect((await rejection(storage.append("k", at(0), ["0"], []))).message).to.include(message);
      holder.exec("COMMIT");
    }
    expect(await storage.append("k", at(0), ["0"], [])).to.equal(true);
  });

  it("writes nothing of an append that fails half way, and rejects at once with the cause", async () => {
    const { storage, client } = await connect();
    await storage.append("k", at(0), ["0"], []);
    const failures = {
      "disk is full": "PRAGMA max_page_count = 1",
      "no tags": `PRAGMA max_page_count = 1000000; CREATE TEMP TRIGGER refuse BEFORE INSERT ON run_output_chat_tags
        BEGIN SELECT RAISE(ABORT, 'no tags'); END`,
    };
    for (const [message, sql] of Object.entries(failures)) {
      client.exec(`VACUUM; ${sql}`);
      const failed = rejection(storage.append("k", at(1), ["1", "2".repeat(100_000)], [["t", 1]]));
      expect((await Promise.race([failed, nextTurn()])).message).to.include(message);
      expect(await entriesOf(storage)).to.deep.equal(["0"]);
    }
  });

  it("fails for a chat that has lost an entry", async () => {
    const { storage, client } = await connect();
    await storage.append("k", at(0), ["0", "1"], []);
    client.exec("DELETE FROM run_output_chat_entries WHERE position = 1");
    expect((await rejection(entriesOf(storage))).message).to.include("Part of the chat is missing");
  });

  it("reads through a connection that is read-only, and gives arrays and BigInts", async () => {
    await (await connect()).storage.append("k", at(0), ["0"], [["t", 1]]);
    const only = name === "node:sqlite" ? { readOnly: true } : { readonly: true };
    const { storage, client } = await connect({ ...only, returnArrays: true, readBigInts: true });
    client.defaultSafeIntegers?.();
    expect(await storage.read("k", 0, 1, ["t"])).to.deep.include({ ...at(1), entries: ["0"], tags: [1] });
  });

  for (const mode of ["DELETE", "WAL"]) {
    it(`loses no append of three processes with default settings, in the journal mode ${mode}`, async () => {
      const { storage, client } = await connect();
      client.exec(`PRAGMA journal_mode = ${mode}`);
      const script = `
        import { databases } from "./spec/support/databases.js";
        const { storage } = await databases["${name}"].connect({ file: process.argv[1] });
        for (let wrote = 0; wrote < 100; ) {
          const { length = 0, entries = [] } = (await storage.read("k", 0, 300, [])) ?? {};
          if (entries.length !== length) throw new Error("The read was not of one moment.");
          wrote += await storage.append("k", { incarnation: "i", length }, [String(length)], []);
        }`;
      const args = ["--input-type=module", "-e", script, database.server.address.file];
      for (const { code, stderr } of await Promise.all([node(args), node(args), node(args)]))
        expect(code, stderr).to.equal(0);
      const { entries } = await storage.read("k", 0, 999, []);
      expect(entries).to.deep.equal(Array.from({ length: 300 }, (_, index) => `${index}`));
    }).timeout(120_000);
  }
}
