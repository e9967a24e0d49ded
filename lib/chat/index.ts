export type { Refusal } from "../protocols/refusal.js";
export type {
  ChatMessage,
  ChatRequest,
  ChatTurn,
  Decision,
  PageResult,
  RefusalCode,
} from "../protocols/requests.js";
export type { Chats, TurnsOptions } from "./api.js";
export { type BrowserToolOptions, browserTool } from "./browser-tool.js";
export { createChats } from "./chats.js";
export type { KeyValueStorage } from "./journal/format-1/old-storage.js";
export type { AgentChoice, ChatOutcome, ChatRunOptions, ChatsOptions } from "./options.js";
export { mapStorage } from "./storages/map-storage.js";
export { type PostgresPool, postgresStorage } from "./storages/postgres-storage.js";
export { type RedisChatClient, redisStorage } from "./storages/redis-storage.js";
export { type SqliteDatabase, sqliteStorage } from "./storages/sqlite-storage.js";
export type { ChatStorage, JournalPage, JournalVersion } from "./storages/storage.js";
