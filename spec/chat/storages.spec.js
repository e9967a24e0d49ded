import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { expect } from "chai";
import Keyv from "keyv";
import pg from "pg";
import { createClient } from "redis";
import { postgresStorage, redisStorage, sqliteStorage } from "run-output-stream/chat";
import { mapStorage } from "../../dist/chat/storages/map-storage.js";
import { expectKept } from "../support/database-samples.js";
import { hasNodeSqlite, useDatabase } from "../support/databases.js";
import { runSample, sampleWith, scratch } from "../support/manual.js";
import { defer, tempPath } from "../support/resources.js";
import { makeAgent } from "../support/script.js";
import { behavesLikeSqlite } from "./sqlite-suite.js";
import { behavesLikeAStorage, deletesDamagedJournals, expectHeadless } from "./storage-suite.js";
import { behavesLikeChats } from "./suite.js";

describe("a storage on a Map", () => {
  const map = new Map();
  beforeEach(() => map.clear());
  const connect = () => ({ storage: mapStorage(map), rows: () => [...map] });
  behavesLikeAStorage(connect);
  deletesDamagedJournals(connect, {
    "has lost an entry": () => map.delete("run-output-stream:k/1"),
    "has lost its head": ({ storage }) => {
      map.delete("run-output-stream:k/head");
      return expectHeadless(storage);
    },
    "has a torn head": ({ storage }) => {
      map.set("run-output-stream:k/head", '{"incar');
      return expectHeadless(storage);
    },
  });
});

describe("the manual's storage of your own", () => {
  let sample;
  beforeEach(async () => {
    sample = await runSample("export const journals");
  });
  behavesLikeAStorage(() => ({ ...sample, rows: () => structuredClone([...sample.journals]) }));
});

if (hasNodeSqlite) {
  describe("a storage on node:sqlite", () => behavesLikeSqlite("node:sqlite"));

  describe("chats on node:sqlite", () => {
    const database = useDatabase("node:sqlite");
    behavesLikeChats(async () => ({ storage: (await database.connect()).storage }));

    it("stay in the file of the manual's sample", async () => {
      const { db, chats } = await runSample(
        'db.exec("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL',
        makeAgent([["Hello."]]),
      );
      defer(() => db.close());
      await expectKept(chats, (await database.connect({}, { file: "chats.db" })).storage);
    });

    it("open with the manual's sample while another process that is starting holds the file", async () => {
      const file = tempPath("chats.db");
      const { client: other } = await database.connect({}, { file });
      other.exec("BEGIN EXCLUSIVE");
      // The other connection lets go only once the sample has met its lock.
      const { prototype } = other.constructor;
      const { exec } = prototype;
      defer(() => Object.assign(prototype, { exec }));
      prototype.exec = function (sql) {
        prototype.exec = exec;
        setImmediate(() => other.exec("COMMIT"));
        return this.exec(sql);
      };
      const code = sampleWith("PRAGMA journal_mode = WAL").replace('"chats.db"', JSON.stringify(file));
      const sample = join(scratch(), "sample.js");
      writeFileSync(sample, `const agent = () => {};\n${code}`);
      const { db } = await import(pathToFileURL(sample));
      defer(() => db.close());
      expect(db.prepare("PRAGMA journal_mode").get().journal_mode).to.equal("wal");
    });
  });
}

describe("the storages of databases", () => {
  it("refuse what is not their client, and say what is", () => {
    const others = [
      undefined,
      null,
      "chats.db",
      {},
      new Map(),
      new Keyv(),
      new pg.Client(),
      Promise.resolve(),
    ];
    for (const wrong of [...others, createClient(), { exec() {}, prepare() {} }])
      expect(() => sqliteStorage(wrong)).to.throw(TypeError, /node:sqlite .* or better-sqlite3/);
    for (const wrong of [...others, createClient()])
      expect(() => postgresStorage(wrong)).to.throw(TypeError, "a Pool from pg");
    for (const wrong of [...others, new pg.Pool()])
      expect(() => redisStorage(wrong)).to.throw(TypeError, "node-redis");
  });
});
