import { DatabaseSync } from "node:sqlite";
import Database from "better-sqlite3";
import { createClient, createCluster } from "redis";
import { redisStorage, sqliteStorage } from "../../../dist/chat/index.js";

sqliteStorage(new DatabaseSync("chats.db"));
sqliteStorage(new Database("chats.db"));
redisStorage(createClient());
redisStorage(createCluster({ rootNodes: [] }));
