import { after } from "next/server";
import { createChats, sqliteStorage } from "run-output-stream/chat";
import { agent } from "./agent.js";

// Node has SQLite from 22.13. Without it, the chats last as long as the process.
const sqlite = process.getBuiltinModule("node:sqlite");

/**
 * Returns the chats. Whoever knows a chat's id can use it, and spend your tokens: add your own sign-in, and put the
 * user into the id.
 */
export function getChats() {
  // Next.js can give each route its own copy of this module, and loads it during the build too.
  globalThis.chats ??= createChats({
    agent,
    storage: sqlite ? sqliteStorage(new sqlite.DatabaseSync(process.env.CHATS_DB ?? "chats.db")) : new Map(),
    emitToolCalls: true,
    emitToolOutputs: true,
    emitFiles: true,
    waitUntil: after,
  });
  return globalThis.chats;
}
