import pg from "pg";
import { createClient, createCluster, RESP_TYPES } from "redis";
import { postgresStorage, redisStorage, sqliteStorage } from "run-output-stream/chat";

postgresStorage(new pg.Pool());
redisStorage(createClient());
redisStorage(createClient({ RESP: 3 }).withTypeMapping({ [RESP_TYPES.BLOB_STRING]: Buffer }));
redisStorage(createCluster({ rootNodes: [] }));

// @ts-expect-error A single client may be inside a transaction.
postgresStorage(new pg.Client());
// @ts-expect-error It takes a client, and not a promise of one.
redisStorage(createClient().connect());
// @ts-expect-error It takes a database, and not its path.
sqliteStorage("chats.db");
