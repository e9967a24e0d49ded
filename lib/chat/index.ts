export type { ChatMessage, ChatRequest, ChatTurn, Decision } from "../protocol/requests.js";
export { type BrowserToolOptions, browserTool } from "./browser-tool.js";
export { type ChatRunOptions, type Chats, type ChatsOptions, createChats } from "./chats.js";
export { type PostgresPool, postgresStorage } from "./postgres-storage.js";
export { type RedisChatClient, redisStorage } from "./redis-storage.js";
export type { ChatStorage } from "./saved-chat.js";
export { type SqliteDatabase, sqliteStorage } from "./sqlite-storage.js";
