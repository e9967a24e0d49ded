import { after } from "next/server";
import { createChats, sqliteStorage } from "run-output-stream/chat";
import { agent } from "./agent.js";

/** Frequent heartbeats let the page notice a dead connection within seconds. */
export const HEARTBEAT_MS = 2000;

function openStorage() {
  const sqlite = process.getBuiltinModule("node:sqlite");
  const db = sqlite && new sqlite.DatabaseSync(process.env.CHATS_DB ?? "chats.db");
  // `sqliteStorage` needs the SQLite of Node 22.16. Without it, the chats last as long as the process.
  return db?.isTransaction === undefined ? new Map() : sqliteStorage(db);
}

/**
 * Returns the chats. Whoever knows a chat's id can use it, and spend your tokens: add your own sign-in, and put the
 * user into the id.
 */
export function getChats() {
  // Next.js can give each route its own copy of this module, and loads it during the build too.
  globalThis.chats ??= createChats({
    agent,
    storage: openStorage(),
    emitToolCalls: true,
    emitToolOutputs: true,
    emitFiles: true,
    waitUntil: after,
  });
  return globalThis.chats;
}
