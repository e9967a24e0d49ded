import { after } from "next/server";
import { createChats } from "run-output-stream/chat";
import { agent } from "./agent.js";

// Next.js can give each route its own copy of this module, and these chats live in memory.
globalThis.chats ??= createChats({
  agent,
  storage: new Map(),
  emitToolCalls: true,
  emitToolOutputs: true,
  waitUntil: after,
});

/** Whoever knows a chat's id can use it, and spend your tokens: add your own sign-in, and put the user into the id. */
export const { chats } = globalThis;
