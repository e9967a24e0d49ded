export type {
  ChatMessage,
  ChatRequest,
  ChatTurn,
  Decision,
  PageResult,
  Refusal,
  RefusalCode,
} from "../protocols/requests.js";
export { type BrowserToolOptions, browserTool } from "./browser-tool.js";
export { type Chats, createChats, type TurnsOptions } from "./chats.js";
export type { KeyValueStorage } from "./format-1.js";
export { mapStorage } from "./map-storage.js";
export type { AgentChoice, ChatOutcome, ChatRunOptions, ChatsOptions } from "./options.js";
export { type PostgresPool, postgresStorage } from "./postgres-storage.js";
export { type RedisChatClient, redisStorage } from "./redis-storage.js";
export { type SqliteDatabase, sqliteStorage } from "./sqlite-storage.js";
export type { ChatStorage, JournalPage, JournalVersion } from "./storage.js";
