import { expect } from "chai";
import Keyv from "keyv";
import pg from "pg";
import { createClient } from "redis";
import { postgresStorage, redisStorage, sqliteStorage } from "run-output-stream/chat";
import { mapStorage } from "../../dist/chat/storages/map-storage.js";
import { expectKept } from "../support/database-samples.js";
import { hasNodeSqlite, useDatabase } from "../support/databases.js";
import { runSample } from "../support/manual.js";
import { defer } from "../support/resources.js";
import { makeAgent } from "../support/script.js";
import { behavesLikeSqlite } from "./sqlite-suite.js";
import { behavesLikeAStorage } from "./storage-suite.js";
import { behavesLikeChats } from "./suite.js";

describe("a storage on a Map", () => {
  const map = new Map();
  beforeEach(() => map.clear());
  behavesLikeAStorage(() => ({ storage: mapStorage(map), rows: () => [...map] }));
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
